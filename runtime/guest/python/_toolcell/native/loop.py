"""Event loops beside threads and subprocesses.

The host ends a wait only for a reply or a deadline. That is enough while nothing else can wake the
loop. Otherwise the loop waits on its own descriptors, and visits the host with short deadlines.
"""

import _thread
import asyncio
import contextvars
import selectors
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

from .. import host
from ..loop import Loop
from . import channel

# Calls that threads make this close together leave as one batch.
_GATHER_SECONDS = 0.005
# A visit to the host lasts twice as long each time that nothing happens.
_SHORTEST_VISIT = 0.01
_LONGEST_VISIT = 1.0
_LONGEST_POLL = 24 * 3600.0

all_loops: weakref.WeakValueDictionary[int, "NativeLoop"] = weakref.WeakValueDictionary()
# One loop at a time fetches the replies of all, and leaves them here by the call's number.
mailbox: dict[int, tuple[str, Any]] = {}
_fetching = threading.Lock()


def is_alone() -> bool:
    """Whether no other thread and no alarm can make anything happen in this process."""
    return not _thread._count() and not signal.getitimer(signal.ITIMER_REAL)[0]


def every_loop() -> list["NativeLoop"]:
    loops = (reference() for reference in all_loops.valuerefs())
    return [loop for loop in loops if loop is not None]


class NativeLoop(Loop, asyncio.SelectorEventLoop):
    _selector: selectors.BaseSelector
    _signal_handlers: dict[int, Any]
    _default_executor: Any
    _process_events: Callable[[Any], None]
    _write_to_self: Callable[[], None]

    def __init__(self, is_shared: bool) -> None:
        self._is_shared = is_shared
        self._visit = _SHORTEST_VISIT
        self.is_polling = False
        super().__init__()
        all_loops[id(self)] = self

    def _has_other_sources(self) -> bool:
        """The selector always has the socket through which threads wake the loop."""
        return len(self._selector.get_map()) > 1 or bool(self._signal_handlers)

    def has_only_the_caller(self) -> bool:
        return (
            len(all_loops) == 1
            and is_alone()
            and not self._has_other_sources()
            and super().has_only_the_caller()
        )

    def _one_pass(self) -> None:
        if self._ready and self._has_other_sources():
            self._poll(0)
        super()._one_pass()

    def _idle(self, until: float | None) -> None:
        can_ask_host = channel.is_open() or bool(self.unanswered)
        # A thread may have left something for us just before it ended.
        if can_ask_host and is_alone() and not self._has_other_sources() and not self._ready:
            return super()._idle(until)
        left = None if until is None else max(until - time.monotonic(), 0)
        if self._collect() or self._ready:
            return
        if not self.unanswered or _fetching.locked():
            self._poll(left)
            return

        calls = sum(len(loop.unanswered) for loop in every_loop())
        if self._poll(_GATHER_SECONDS if left is None else min(left, _GATHER_SECONDS)):
            self._visit = _SHORTEST_VISIT
        elif calls == sum(len(loop.unanswered) for loop in every_loop()):
            end = time.monotonic() + self._visit
            self._visit = min(2 * self._visit, _LONGEST_VISIT)
            self._wait(repr(end if until is None else min(end, until)))

    def _poll(self, seconds: float | None) -> bool:
        """Whether anything happened before the time was up."""
        self.is_polling = True
        try:
            events = self._selector.select(seconds and min(seconds, _LONGEST_POLL))
        finally:
            self.is_polling = False
        self._process_events(events)
        return bool(events)

    def _wait(self, until: str) -> None:
        self._busy_passes = 0
        if not _fetching.acquire(blocking=False):
            self._collect()
            return
        try:
            if not self._collect():
                for number, kind, size in host.request("wait\n" + until):
                    mailbox[number] = host.announced_reply(kind, size)
                self._collect()
        finally:
            _fetching.release()
            # They have replies to collect, or one of them must fetch next.
            for other in every_loop():
                if other is not self and other.unanswered:
                    other._write_to_self()

    def _collect(self) -> bool:
        numbers = [number for number in list(mailbox) if number in self.unanswered]
        for number in numbers:
            self._visit = _SHORTEST_VISIT
            self._deliver(number, mailbox.pop(number))
        return bool(numbers)

    if sys.version_info < (3, 12):

        def create_task(self, coro: Any, *, context: Any = None, **options: Any) -> Any:
            context = contextvars.copy_context() if context is None else context
            task = super().create_task(coro, context=context, **options)
            task.context = context
            return task

    def fail_calls(self, reason: str) -> None:
        """From any thread."""
        mailbox.update(dict.fromkeys(list(self.unanswered), ("failed", reason)))
        self._write_to_self()

    def end_executor(self) -> None:
        """Its idle threads would keep every later wait from going straight to the host."""
        executor, self._default_executor = self._default_executor, None
        if executor is not None:
            executor.shutdown()

    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        """That is left to the cell's end."""

    def close(self) -> None:
        if not self._is_shared:
            self.discard()

    def discard(self) -> None:
        if not self.is_running():
            all_loops.pop(id(self), None)
            asyncio.SelectorEventLoop.close(self)

    def __del__(self) -> None:
        self.discard()
