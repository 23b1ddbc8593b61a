"""Runs a coroutine from code that is not async."""

import asyncio
import contextlib
import os
import selectors
import threading
import weakref
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

# How long an interrupted run may take to clean up.
_GRACE_SECONDS = 2


class _Runner:
    """A loop that lasts from call to call, since async clients stay tied to their first one."""

    def __init__(self) -> None:
        # Unlike epoll, poll keeps no state that a forked child would share with its parent.
        self.loop = asyncio.SelectorEventLoop(selectors.PollSelector())
        weakref.finalize(self, _close, self.loop)


def _close(loop: asyncio.AbstractEventLoop) -> None:
    if not loop.is_running():
        loop.close()


_local = threading.local()


def _forget_runner() -> None:
    _local.runner = None


# The child must not read wake-ups that are meant for its parent.
os.register_at_fork(after_in_child=_forget_runner)


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs to the end. An exception such as Ctrl-C's cancels the coroutine first."""
    runner: _Runner | None = getattr(_local, "runner", None)
    if runner is None:
        runner = _local.runner = _Runner()
    elif runner.loop.is_running():
        # A tool runs a script of its own, or an interrupted one is still stuck.
        runner = _Runner()
    task = runner.loop.create_task(coroutine)
    if asyncio._get_running_loop() is None:
        _run_here(runner, task)
    else:
        _run_aside(runner, task)
    return task.result()


def _run_here(runner: _Runner, task: asyncio.Task[Any]) -> None:
    try:
        runner.loop.run_until_complete(task)
    finally:
        if task.cancel():
            runner.loop.run_until_complete(asyncio.wait([task], timeout=_GRACE_SECONDS))


def _run_aside(runner: _Runner, task: asyncio.Task[Any]) -> None:
    """For a thread that already runs a loop, as a notebook's does."""
    finished = threading.Event()

    def work() -> None:
        # The task keeps its exception for the caller.
        with contextlib.suppress(BaseException):
            _run_here(runner, task)
        finished.set()

    threading.Thread(target=work, name="toolcell-run", daemon=True).start()
    try:
        finished.wait()
    except BaseException:
        runner.loop.call_soon_threadsafe(task.cancel)
        finished.wait(_GRACE_SECONDS)
        raise
