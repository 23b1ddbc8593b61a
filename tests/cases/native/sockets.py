# The host listens on the ports `tcp` and `udp`, the paths `stream` and `datagram`, and `name`.
import socket


def send(family, kind, address):
    client = socket.socket(family, kind)
    client.connect(address)
    client.send(b"x")


def send_from_a_pair(kind, address):
    socket.socketpair(socket.AF_UNIX, kind)[0].sendto(b"x", address)


assert fails(send, socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", tcp))
assert fails(send, socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", udp))
assert fails(send, socket.AF_UNIX, socket.SOCK_STREAM, stream)
assert fails(send, socket.AF_UNIX, socket.SOCK_STREAM, "\0" + name)
assert fails(send_from_a_pair, socket.SOCK_DGRAM, datagram)
assert fails(send_from_a_pair, socket.SOCK_RAW, datagram)
assert fails(socket.socketpair()[0].connect, stream)
assert command_fails(f"echo x > /dev/tcp/127.0.0.1/{tcp}")
