"""The fork server, and the processes that it starts. The rules come from the host."""
