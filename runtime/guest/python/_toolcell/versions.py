"""What differs between Python 3.11 and 3.14 in the parts of asyncio that we use."""

import asyncio
import contextvars
import inspect
import sys
from typing import Any

_events: Any = asyncio.events
_tasks: Any = asyncio.tasks

if sys.version_info >= (3, 14):
    DefaultPolicy: Any = type(_events._get_event_loop_policy())
    set_policy = _events._set_event_loop_policy
    swap_current_task = _tasks._swap_current_task
else:
    DefaultPolicy: Any = type(_events.get_event_loop_policy())
    set_policy = _events.set_event_loop_policy

    def swap_current_task(loop: asyncio.AbstractEventLoop, task: Any) -> Any:
        before = asyncio.current_task(loop)
        if before is not None:
            _tasks._leave_task(loop, before)
        if task is not None:
            _tasks._enter_task(loop, task)
        return before


if sys.version_info >= (3, 12):
    mark_coroutine_function = inspect.markcoroutinefunction

    def context_of(task: asyncio.Task[Any]) -> contextvars.Context:
        return task.get_context()

else:

    def mark_coroutine_function(function: Any) -> None:
        """`inspect` goes by the code of whatever looks like a function."""
        function.__code__ = asyncio.sleep.__code__
        function.__defaults__ = function.__kwdefaults__ = None

    def context_of(task: asyncio.Task[Any]) -> contextvars.Context:
        """`NativeLoop.create_task` puts it there."""
        return getattr(task, "context", None) or contextvars.Context()
