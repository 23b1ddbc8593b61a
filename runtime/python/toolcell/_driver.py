"""Drives the pull API with Python tools, those of each batch running concurrently."""

import asyncio
import contextlib
import logging
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import TypeAlias

from ._catalog import Catalog
from ._errors import Busy
from ._functions import call_back
from ._native import Call, CellResult, Reply, Step

Approver: TypeAlias = Callable[[Call], bool | Awaitable[bool]]

# How long cancelled tools may take to clean up before the result is given without them.
_GRACE_SECONDS = 1
_BUSY_RETRY_SECONDS = 0.01
# How long a run of instant calls may keep the loop to itself.
_TURN_SECONDS = 0.001

_log = logging.getLogger("toolcell")


class Driver:
    """Answers the calls of one cell. Each tool is a task on the caller's loop."""

    def __init__(self, tools: Catalog, approve: Approver | None, call_seconds: float) -> None:
        self.tools = tools
        self._approve = approve
        self._call_seconds = call_seconds
        self._loop = asyncio.get_running_loop()
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._replies: list[Reply] = []
        self._failure: Exception | None = None
        self._has_news = False
        self._woken: asyncio.Future[None] | None = None

    async def finish(
        self, step: Step, resume: Callable[[list[Reply]], Awaitable[Step]]
    ) -> CellResult:
        calls, turn_ends = step.pending, time.monotonic() + _TURN_SECONDS
        while (result := step.result) is None:
            for call in step.cancelled:
                if (task := self._tasks.get(call.id)) is not None:
                    task.cancel()
            for call in calls:
                if not (task := self._spawn(self._serve(call))).done():
                    self._tasks[call.id] = task
            if self._tasks or time.monotonic() > turn_ends:
                # Tools that do not wait are done after this, with no timer set.
                await asyncio.sleep(0)
                turn_ends = time.monotonic() + _TURN_SECONDS
            if not self._has_news:
                await self._wait(step.timeout)
            if self._failure is not None:
                raise self._failure
            replies, self._replies, self._has_news = self._replies, [], False
            try:
                step = await resume(replies)
            except Busy:
                step = await self._resume_when_there_is_room(resume)
            calls = step.calls
        return result

    def _spawn(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """Where it can, starts the task now rather than on the loop's next turn."""
        if sys.version_info >= (3, 12) and self._loop.get_task_factory() is None:
            return asyncio.Task(work, loop=self._loop, eager_start=True)
        return self._loop.create_task(work)

    async def stop_tools(self) -> None:
        if tasks := [task for task in self._tasks.values() if task.cancel()]:
            await asyncio.wait(tasks, timeout=_GRACE_SECONDS)

    def interrupt(self) -> None:
        """Makes the driver resume now. Any thread may call it."""
        with contextlib.suppress(RuntimeError):  # the loop is closed
            self._loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        self._has_news = True
        if self._woken is not None and not self._woken.done():
            self._woken.set_result(None)

    async def _wait(self, timeout: float | None) -> None:
        self._woken = self._loop.create_future()
        timer = None if timeout is None else self._loop.call_later(timeout, self._wake)
        try:
            await self._woken
        finally:
            if timer is not None:
                timer.cancel()

    async def _resume_when_there_is_room(
        self, resume: Callable[[list[Reply]], Awaitable[Step]]
    ) -> Step:
        """Tools have already run for this cell, so it waits rather than fail half-done."""
        deadline = time.monotonic() + self._call_seconds
        while True:
            await asyncio.sleep(_BUSY_RETRY_SECONDS)
            try:
                return await resume([])  # the session has kept the replies
            except Busy:
                if time.monotonic() > deadline:
                    raise

    async def _serve(self, call: Call) -> None:
        try:
            reply = await (self._call_if_approved if call.needs_approval else self._call)(call)
        except Exception as error:
            # Tools' exceptions never get here. An approver's is the host's to see.
            self._failure = error
            reply = call.refuse()
        except BaseException as error:
            # If the driver cancelled this, the session ignores the reply. If not, it needs one.
            reply = call.fail(f"{call.name} was stopped by {type(error).__name__}")
            self._answer(call, reply)
            raise
        self._answer(call, reply)

    def _answer(self, call: Call, reply: Reply) -> None:
        self._tasks.pop(call.id, None)
        self._replies.append(reply)
        self._wake()

    async def _call_if_approved(self, call: Call) -> Reply:
        if self._approve is None or not await call_back(self._approve, call):
            return call.refuse()
        # The session does not time such a call, since it cannot know when the approval came.
        try:
            return await asyncio.wait_for(self._call(call), self._call_seconds)
        except asyncio.TimeoutError:
            return call.time_out()

    async def _call(self, call: Call) -> Reply:
        implementation = self.tools._implementation(call.name)
        if implementation is None:
            return call.fail(f"the host has no implementation of {call.name}")
        try:
            value = await implementation(call)
        except Exception as error:
            _log.debug("tool %s failed", call.name, exc_info=True)
            return call.fail(_message(error))
        return value if isinstance(value, Reply) else call.reply(value)


def _message(error: Exception) -> str:
    """A traceback would show the script the host's files, so it gets only this."""
    name, text = type(error).__name__, str(error)
    # A KeyError's text is just the key.
    return f"{name}: {text}" if isinstance(error, KeyError) else text or name
