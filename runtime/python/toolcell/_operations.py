"""Awaits the native module's operations on any asyncio loop."""

import asyncio
import functools
import weakref
from collections.abc import Awaitable, Callable, Generator
from typing import TypeVar

from . import _native

T = TypeVar("T")


class Wakeups:
    """Tells the waiters on one loop when the native module has something for them."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop  # so that its id is not reused while this is listed under it
        self.native = _native.Wakeups()
        self.callbacks: dict[int, Callable[[], None]] = {}
        loop.add_reader(self.native.fileno(), self._dispatch)

    def _dispatch(self) -> None:
        for token in self.native.take():
            if (callback := self.callbacks.get(token)) is not None:
                callback()


# Only a loop's reader keeps its entry alive, so closing the loop closes the sockets.
_by_loop: weakref.WeakValueDictionary[int, Wakeups] = weakref.WeakValueDictionary()


def wakeups_of(loop: asyncio.AbstractEventLoop) -> Wakeups:
    if (wakeups := _by_loop.get(id(loop))) is None:
        wakeups = _by_loop[id(loop)] = Wakeups(loop)
    return wakeups


async def complete(
    operation: _native.Operation[T], after_poll: Callable[[], Awaitable[None]] | None = None
) -> T:
    """Polls until the operation has finished, which most do at once."""
    loop = asyncio.get_running_loop()
    wakeups, token = wakeups_of(loop), id(operation)
    try:
        while not operation.poll(wakeups.native, token):
            woken = loop.create_future()
            wakeups.callbacks[token] = functools.partial(_resolve, woken)
            if after_poll is not None:
                await after_poll()
            await woken
        if after_poll is not None:
            await after_poll()
        return operation.result()
    finally:
        wakeups.callbacks.pop(token, None)
        operation.abandon()


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


class Done:
    """What a method that has already taken effect returns, so that it may be awaited or not."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()
