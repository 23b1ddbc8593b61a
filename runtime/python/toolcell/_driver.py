"""Runs the library's driver with Python tools, each call as a task on the caller's loop."""

import asyncio
import contextlib
import contextvars
import functools
import logging
import time
from collections.abc import Awaitable, Callable

from . import _native
from ._approvers import Approver, decide
from ._catalog import Catalog
from ._errors import Error
from ._native import Call, CellResult, Reply, Step
from ._operations import wakeups_of
from ._tasks import starter
from ._telemetry import SessionSpans

# How long cancelled tools may take to clean up before the result is given without them.
_GRACE_SECONDS = 1
# How long a run of instant calls may keep the loop to itself.
_YIELD_SECONDS = 0.001

_log = logging.getLogger("toolcell")
_current: contextvars.ContextVar[Call] = contextvars.ContextVar("toolcell.current_call")


def current_call() -> Call:
    """Inside a tool function, async or not: its call, whose `id` is an idempotency key."""
    if (call := _current.get(None)) is None:
        raise Error("current_call() works only inside a tool that a script has called")
    return call


class Driver:
    """Answers the calls of one cell."""

    def __init__(self, session: _native.Session, tools: Catalog, approve: Approver | None) -> None:
        self.tools = tools
        self._approve = approve
        self._native = _native.Driver(session)
        self._loop = asyncio.get_running_loop()
        self._tasks: dict[str, asyncio.Task[object]] = {}
        self._spans: SessionSpans | None = None
        self._failure: Exception | None = None
        self._has_news = False
        self._woken: asyncio.Future[None] | None = None

    async def finish(
        self,
        session: _native.Session,
        step: Step,
        pass_output: Callable[[], Awaitable[None]] | None,
        spans: SessionSpans | None,
    ) -> CellResult:
        if (result := step.result) is not None:
            return result
        self._spans = spans
        serve = self._serve if spans is None else functools.partial(spans.serve, self._serve)
        spawn = starter(self._loop)
        wakeups, token = wakeups_of(self._loop), id(self)
        yield_at = time.monotonic() + _YIELD_SECONDS
        self._native.begin(step)
        wakeups.callbacks[token] = self._notify
        try:
            while self._failure is None:
                self._has_news = False
                try:
                    actions, timeout, result = self._native.advance(session, wakeups.native, token)
                finally:
                    if pass_output is not None:
                        await pass_output()
                if result is not None:
                    if spans is not None:
                        spans.end(result)
                    return result  # `stop_tools` stops what still runs
                for action, call in actions:
                    if action == "stop":
                        if (task := self._tasks.get(call.id)) is not None:
                            task.cancel()
                    elif not (task := spawn(serve(call, action == "ask"))).done():
                        self._tasks[call.id] = task
                if actions and (self._tasks or time.monotonic() > yield_at):
                    # Tools that do not wait are done after this, with no timer set.
                    await asyncio.sleep(0)
                    yield_at = time.monotonic() + _YIELD_SECONDS
                if not self._has_news:
                    await self._wait(timeout)
            raise self._failure
        finally:
            del wakeups.callbacks[token]
            self._native.abandon()

    async def stop_tools(self) -> None:
        if tasks := [task for task in self._tasks.values() if task.cancel()]:
            await asyncio.wait(tasks, timeout=_GRACE_SECONDS)

    def interrupt(self) -> None:
        """Makes the driver resume the session now. Any thread may call it."""
        with contextlib.suppress(RuntimeError):  # the loop is closed
            self._loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        self._native.wake()
        self._notify()

    def _notify(self) -> None:
        """Makes `finish` advance the native driver again."""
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

    async def _serve(self, call: Call, must_ask: bool) -> Reply | None:
        """Gives the tool's reply, or None if the tool did not run."""
        reply = None
        try:
            if permitted := await self._ask(call) if must_ask else call:
                self._native.reply(reply := await self._call(permitted))
        except Exception as error:
            # Tools' exceptions never get here. An approver's is the host's to see.
            self._failure = error
        except BaseException as error:
            # If the driver cancelled this, it ignores the reply. If not, it needs one.
            # These last words make the call's outcome unknown.
            message = f"{call.name} was stopped by {type(error).__name__} before it answered"
            self._native.reply(call.fail(message))
            raise
        finally:
            self._tasks.pop(call.id, None)
            self._notify()
        return reply

    async def _ask(self, call: Call) -> Call | None:
        decision = await decide(self._approve, call)
        self._notify()  # a yes gives the call an expiry to wait for
        return self._native.decide(call, decision.approved, decision.by)

    async def _call(self, call: Call) -> Reply:
        implementation = self.tools._implementation(call.name)
        if implementation is None:
            return call.fail(f"the host has no implementation of {call.name}")
        _current.set(call)  # each call has a task, and so a context, of its own
        try:
            value = await implementation(call)
        except Exception as error:
            _log.debug("tool %s failed", call.name, exc_info=True)
            if self._spans is not None:
                self._spans.tool_raised(call, error)
            return call.fail(_message(error))
        return value if isinstance(value, Reply) else call.reply(value)


def _message(error: Exception) -> str:
    """A traceback would show the script the host's files, so it gets only this."""
    name, text = type(error).__name__, str(error)
    # A KeyError's text is just the key.
    return f"{name}: {text}" if isinstance(error, KeyError) else text or name
