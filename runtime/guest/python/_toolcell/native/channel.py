"""The channel as a socket, which threads take turns to use. `native/channel.rs` is the other end.

A request is its length and its bytes. An answer is its length, then parts in the same form.
"""

import os
import threading
import time
from _signal import ITIMER_REAL, setitimer  # type: ignore[import-not-found]
from collections import deque

from .. import errors

_LENGTH_BYTES = 8
_FIRST_READ = 4096
_SOONEST = 1e-6

_socket = -1
turn = threading.RLock()
# Whether a script has forked this process.
is_forked = False


class _Unread(threading.local):
    def __init__(self) -> None:
        self.parts: deque[bytes] = deque()


_unread = _Unread()


def open(descriptor: int) -> None:
    global _socket
    _socket = descriptor
    os.register_at_fork(after_in_child=_close)


def _close() -> None:
    global _socket, is_forked
    if is_open():
        os.close(_socket)
    _socket, is_forked = -1, True


def is_open() -> bool:
    """False in a process that the script has forked."""
    return _socket >= 0


def write(channel: int, request: bytes) -> int:
    """Returns the size of the answer's first part."""
    if not is_open():
        if request.startswith(b"done\n"):
            os._exit(int(request.split()[1]))
        raise errors.ToolError("tools can be called from threads, but not from other processes")
    # An exception from an alarm's handler would leave an answer half read.
    alarm, interval = setitimer(ITIMER_REAL, 0)
    began = time.monotonic() if alarm else 0.0
    try:
        with turn:
            _send(len(request).to_bytes(_LENGTH_BYTES, "little") + request)
            parts = _unread.parts = _receive()
    finally:
        if alarm and not request.startswith(b"done\n"):
            setitimer(ITIMER_REAL, max(began + alarm - time.monotonic(), _SOONEST), interval)
    return len(parts[0]) if parts else 0


def read(channel: int, size: int) -> bytes:
    return _unread.parts.popleft()


def unread() -> deque[bytes]:
    """The rest of this thread's last answer."""
    return _unread.parts


def _send(data: bytes) -> None:
    sent = os.write(_socket, data)
    while sent < len(data):
        sent += os.write(_socket, memoryview(data)[sent:])


def _receive() -> deque[bytes]:
    data = _read_more(os.read(_socket, _FIRST_READ), _LENGTH_BYTES)
    end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
    view = memoryview(_read_more(data, end))
    parts: deque[bytes] = deque()
    start = _LENGTH_BYTES
    while start < end:
        size = int.from_bytes(view[start : start + _LENGTH_BYTES], "little")
        start += _LENGTH_BYTES + size
        parts.append(view[start - size : start].tobytes())
    return parts


def _read_more(data: bytes | bytearray, size: int) -> bytes | bytearray:
    if len(data) >= size:
        return data
    whole, filled = bytearray(size), len(data)
    whole[:filled] = data
    while filled < size:
        count = os.readv(_socket, [memoryview(whole)[filled:]])
        if not count:
            os._exit(1)  # The host has gone.
        filled += count
    return whole
