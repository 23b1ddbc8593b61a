"""Threads for blocking tools.

`ThreadPoolExecutor` will not do: the interpreter waits for its threads at exit, so a stuck tool
would outlast Ctrl-C, and a forked child inherits a count of idle threads that it does not have.
"""

import asyncio
import contextlib
import contextvars
import functools
import os
import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

# Four full batches under the default policy. Further jobs queue.
_MAX_THREADS = 1024
_IDLE_SECONDS = 30


class _Pool:
    """A job does its work, and returns a callback that delivers the outcome."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._counting = threading.Lock()
        self._jobs: queue.SimpleQueue[Callable[[], Callable[[], object]]] = queue.SimpleQueue()
        self._threads = 0
        self._unfinished = 0

    def submit(self, job: Callable[[], Callable[[], object]]) -> None:
        with self._counting:
            if self._threads <= min(self._unfinished, _MAX_THREADS - 1):
                threading.Thread(target=self._work, name="toolcell-tool", daemon=True).start()
                self._threads += 1
            self._unfinished += 1
        self._jobs.put(job)

    def _work(self) -> None:
        while True:
            try:
                tell = self._jobs.get(timeout=_IDLE_SECONDS)()
            except queue.Empty:
                with self._counting:
                    if self._threads > self._unfinished:
                        self._threads -= 1
                        return
                continue
            # First, so that the caller's next job finds this thread free.
            with self._counting:
                self._unfinished -= 1
            with contextlib.suppress(RuntimeError):  # the loop is closed
                tell()
            del tell  # an idle thread must not keep a result alive


_pool = _Pool()
os.register_at_fork(after_in_child=_pool.reset)


def in_thread(function: Callable[[], T]) -> asyncio.Future[T]:
    """Calls `function` on a thread of its own, with the caller's context variables."""
    outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    _pool.submit(functools.partial(contextvars.copy_context().run, _run, outcome, function))
    return outcome


def _run(outcome: asyncio.Future[T], function: Callable[[], T]) -> Callable[[], object]:
    if outcome.cancelled():
        return lambda: None
    soon: Callable[..., object] = outcome.get_loop().call_soon_threadsafe
    tell = functools.partial(soon, _settle, outcome)
    try:
        return functools.partial(tell, outcome.set_result, function())
    except StopIteration:
        # An asyncio future cannot hold this one.
        stopped = RuntimeError("the function raised StopIteration")
        return functools.partial(tell, outcome.set_exception, stopped)
    except BaseException as error:
        return functools.partial(tell, outcome.set_exception, error)


def _settle(outcome: asyncio.Future[T], setter: Callable[[Any], None], value: object) -> None:
    if not outcome.done():
        setter(value)
