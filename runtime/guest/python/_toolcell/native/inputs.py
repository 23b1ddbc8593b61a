"""Takes this engine's own part out of the host's answers. `native/inputs.rs` is the other end.

Each answer that starts a cell or ends a wait has a first part that sets the clock and the seed.
"""

import json
import random
from collections.abc import Callable

from .. import host
from . import channel, clock, entropy, variables
from .commands import Shell

_WAITS = (b"wait\n", b"sleep\n", b"done\n", b"ready")
_READINGS_PER_REQUEST = 1000


class Inputs:
    def __init__(self, seeders: list[Callable[[], object]]) -> None:
        self._seeders = [random.seed, *seeders]
        self._shell = Shell()

    def write(self, number: int, request: bytes) -> int:
        """As `channel.write`."""
        if not (request.startswith(_WAITS) and channel.is_open()):
            return channel.write(number, request)
        if request == b"ready":
            clock.readings.clear()  # They are the fork server's.
        digest = variables.digest() if request.startswith(b"done\n") else None
        # A script's threads cannot call tools during a command, just as between cells.
        with channel.turn:
            while self._wait(number, request, digest):
                header, *command = channel.unread()
                convention = host.scan(header.decode(), 0)[0][1]
                return_code, limit = self._shell.run(b"".join(command), convention)
                request, digest = f"done\n{return_code}\n{limit}".encode(), None
        parts = channel.unread()
        return len(parts[0]) if parts else 0

    def _wait(self, number: int, request: bytes, digest: int | None) -> bool:
        """Returns whether the answer is a command."""
        unreported = max(len(clock.readings), digest is not None)
        for _ in range(0, unreported, _READINGS_PER_REQUEST):
            batch = clock.readings[:_READINGS_PER_REQUEST]
            del clock.readings[: len(batch)]
            channel.write(number, b"report\n" + json.dumps([batch, digest]).encode())
        head = channel.read(number, channel.write(number, request))
        cell, offset, (now, zero, expected) = host.scan(head.decode(), 0)[0]
        clock.wake(offset, now, zero, expected, starts_cell=cell is not None)
        if cell is None:
            return False
        seed, is_command = cell
        entropy.seed(bytes(seed))
        while self._seeders:
            self._seeders.pop(0)()
        return bool(is_command)
