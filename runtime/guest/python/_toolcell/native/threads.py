"""Gives each thread a loop, and settles what becomes of threads when a cell ends."""

import asyncio
import os
import threading
import weakref
from types import FrameType
from typing import Any, NoReturn

from .. import errors, runner
from . import pools
from .loop import NativeLoop, all_loops, every_loop, is_alone, mailbox

_ENDLESS = "deadlock: nothing can end this wait, because every thread and process is waiting"


class _OwnLoop:
    """Closes a thread's loop when the thread ends."""

    def __init__(self) -> None:
        self.loop = NativeLoop(is_shared=True)
        runner.watch_generators(self.loop)

    def __del__(self) -> None:
        self.loop.discard()


class _PerThread(threading.local):
    own: _OwnLoop | None = None
    # By `asyncio.set_event_loop`.
    chosen: NativeLoop | None = None


class LoopPerThread:
    def __init__(self) -> None:
        self._here = _PerThread()
        self._left_behind: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
        self._inherited: list[object] = []
        os.register_at_fork(after_in_child=self._disown)

    def current(self) -> NativeLoop:
        running, here = asyncio._get_running_loop(), self._here
        if isinstance(running, NativeLoop):
            return running
        if here.chosen is not None and not here.chosen.is_closed():
            return here.chosen
        if here.own is None:
            here.own = _OwnLoop()
        return here.own.loop

    def new(self) -> NativeLoop:
        """A loop of its own, since it may be meant for another thread."""
        return NativeLoop(is_shared=False)

    def set(self, loop: Any) -> None:
        self._here.chosen = loop if isinstance(loop, NativeLoop) else None

    def forget(self) -> None:
        """Closes this thread's loop, so that no two sessions share its descriptors."""
        self._here.own = None

    def _disown(self) -> None:
        """Closing them in a fork would take the parent's descriptors out of their selectors."""
        self._inherited += [self._here.own, *every_loop()]
        self._here = _PerThread()
        all_loops.clear()

    def end_cell(self, succeeded: bool) -> None:
        here = self._here
        loops = [
            it for it in (here.chosen, here.own and here.own.loop) if it and not it.is_closed()
        ]
        here.chosen = None
        try:
            for loop in loops:
                if not loop.is_running():
                    loop.end_cell(succeeded)
                    loop.end_executor()
            self._join_threads()
        finally:
            mailbox.clear()
            for loop in every_loop():
                if loop.unanswered:
                    loop.fail_calls("the script ended before the tool answered")

    def _join_threads(self) -> None:
        """As Python does before it exits. Pools stay, for later cells to use."""
        while not is_alone() and (threads := [*filter(self._is_awaited, threading.enumerate())]):
            self._left_behind.update(threads)
            for thread in threads:
                thread.join()

    def _is_awaited(self, thread: threading.Thread) -> bool:
        return thread.is_alive() and not (
            thread.daemon
            or thread is threading.current_thread()
            or thread in self._left_behind
            or pools.owns(thread)
        )


def raise_deadlock(number: int, frame: FrameType | None) -> NoReturn:
    """Handles the signal that the host sends when nothing in the session can ever run again."""
    running = asyncio._get_running_loop()
    if isinstance(running, NativeLoop) and running.is_polling:
        raise running.deadlock()
    raise errors.DeadlockError(_ENDLESS)
