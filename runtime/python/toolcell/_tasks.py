"""Starts a task at once, so that a tool that does not wait costs no turn of the event loop."""

import asyncio
import sys
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, TypeAlias

Work: TypeAlias = Coroutine[None, None, object]


def starter(loop: asyncio.AbstractEventLoop) -> Callable[[Work], asyncio.Task[object]]:
    """For use in the current task. On a loop that may not allow it, tasks start as usual."""
    if loop.get_task_factory() is not None:
        return loop.create_task
    if sys.version_info >= (3, 12):
        return lambda work: asyncio.Task(work, loop=loop, eager_start=True)
    if type(loop) is not asyncio.SelectorEventLoop:
        return loop.create_task

    # Python 3.10 and 3.11 lack `eager_start`, and their private names will not change any more.
    tasks: Any = asyncio.tasks
    ready: deque[Any] = vars(loop)["_ready"]
    outer = asyncio.current_task()

    def start(work: Work) -> asyncio.Task[object]:
        task = asyncio.Task(work, loop=loop)
        queued = ready[-1]
        first_step, context = queued._callback, queued._context
        # It is not, if another thread has just queued something.
        is_ours = getattr(first_step, "__self__", None) is task
        if is_ours:
            queued.cancel()
            tasks._leave_task(loop, outer)
            try:
                context.run(first_step)
            finally:
                tasks._enter_task(loop, outer)
        return task

    return start
