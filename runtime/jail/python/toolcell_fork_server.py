"""The program that the host starts. Its name is what `ps` shows for every process of the jail."""

from _jail import server

server.main()
