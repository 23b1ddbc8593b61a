"""Threads for blocking tools.

`ThreadPoolExecutor` will not do: the interpreter waits for its threads at exit, so a stuck tool
would outlast Ctrl-C, and a forked child inherits a count of idle threads that it does not have.
"""

import asyncio
import collections
import contextvars
import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

# Four full batches under the default policy. Further jobs queue.
_MAX_THREADS = 1024
_IDLE_SECONDS = 30


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._jobs: collections.deque[Callable[[], None]] = collections.deque()
        self._threads = 0
        self._idle = 0

    def submit(self, job: Callable[[], None]) -> None:
        with self._changed:
            if len(self._jobs) >= self._idle and self._threads < _MAX_THREADS:
                threading.Thread(target=self._work, name="toolcell-tool", daemon=True).start()
                self._threads += 1
                self._idle += 1
            self._jobs.append(job)
            self._changed.notify()

    def _work(self) -> None:
        while job := self._next_job():
            job()
            del job  # an idle thread must not keep a result alive
            with self._changed:
                self._idle += 1

    def _next_job(self) -> Callable[[], None] | None:
        with self._changed:
            has_job = self._changed.wait_for(lambda: self._jobs, _IDLE_SECONDS)
            self._idle -= 1
            if has_job:
                return self._jobs.popleft()
            self._threads -= 1
            return None


_pool = _Pool()
os.register_at_fork(after_in_child=_pool.reset)


def in_thread(function: Callable[[], T]) -> asyncio.Future[T]:
    """Calls `function` on a thread of its own, with the caller's context variables."""
    outcome: Future[T] = Future()
    _pool.submit(functools.partial(contextvars.copy_context().run, _settle, outcome, function))
    return asyncio.wrap_future(outcome)


def _settle(outcome: Future[T], function: Callable[[], T]) -> None:
    if not outcome.set_running_or_notify_cancel():
        return
    try:
        outcome.set_result(function())
    except StopIteration:
        # An asyncio future cannot hold this one.
        outcome.set_exception(RuntimeError("the function raised StopIteration"))
    except BaseException as error:
        outcome.set_exception(error)
