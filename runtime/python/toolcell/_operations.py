"""Awaits the native module's operations on any asyncio loop."""

import asyncio
import weakref
from collections.abc import Awaitable, Callable, Generator
from typing import TypeVar

from . import _native

T = TypeVar("T")


class _Doorbell:
    """Wakes one loop's waiting operations."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop  # so that its id is not reused while this is listed under it
        self.native = _native.Doorbell()
        self.waiting: dict[int, asyncio.Future[None]] = {}
        loop.add_reader(self.native.fileno(), self._answer)

    def _answer(self) -> None:
        for token in self.native.take():
            if (woken := self.waiting.get(token)) is not None and not woken.done():
                woken.set_result(None)


# Only a loop's reader keeps its doorbell alive, so closing the loop closes the sockets.
_doorbells: weakref.WeakValueDictionary[int, _Doorbell] = weakref.WeakValueDictionary()


async def complete(
    operation: _native.Operation[T], after_poll: Callable[[], Awaitable[None]] | None = None
) -> T:
    """Polls until the operation has finished, which most do at once."""
    loop = asyncio.get_running_loop()
    if (doorbell := _doorbells.get(id(loop))) is None:
        doorbell = _doorbells[id(loop)] = _Doorbell(loop)
    token = id(operation)
    try:
        while not operation.poll(doorbell.native, token):
            woken = doorbell.waiting[token] = loop.create_future()
            if after_poll is not None:
                await after_poll()
            await woken
        if after_poll is not None:
            await after_poll()
        return operation.result()
    finally:
        doorbell.waiting.pop(token, None)
        operation.abandon()


class Done:
    """What a method that has already taken effect returns, so that it may be awaited or not."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()
