"""What only the native engine needs: a socket to the host, real threads and processes."""
