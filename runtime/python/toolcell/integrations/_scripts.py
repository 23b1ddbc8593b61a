"""Runs scripts for a framework whose run may end, and later go on, while a call waits."""

import asyncio
import base64
import collections
import contextlib
import functools
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NamedTuple, TypeAlias, TypedDict

from .. import _approvers
from .._approvers import Approver, Decision
from .._catalog import Catalog
from .._errors import CheckpointError
from .._foreign import Answer, Held
from .._native import Call, CellResult, Reply
from .._runtime import Runtime
from .._session import Session

# Says of a pending call: here is its reply, it is approved (True) or refused (False), or nothing.
Decide: TypeAlias = Callable[[Call], Reply | bool | None]

_MOST_SESSIONS = 256
LOST = (
    "The paused script could not be brought back. It may have made calls already, "
    "so check before you repeat any."
)


class Saved(TypedDict):
    """A session, as JSON data for the framework to keep."""

    token: str
    """Finds it once in this process's memory."""
    checkpoint: str | None


class Progress(NamedTuple):
    """Where a script stands. It has ended if no call is held."""

    saved: Saved | None
    held: list[Call]
    text: str = ""
    has_failed: bool = False


class _Kept(NamedTuple):
    session: Session
    pending: list[Call]
    since: float


class Scripts:
    def __init__(
        self,
        framework: str,
        runtime: Runtime | None,
        approve: Approver | None,
        *,
        saves_between_cells: bool = False,
        fatal: tuple[type[Exception], ...] = (),
    ) -> None:
        """An exception in `fatal` stops the script and reaches the framework."""
        self._framework = framework
        self._runtime = runtime or Runtime()
        self._approve = approve
        self._saves_between_cells = saves_between_cells
        self._fatal = fatal
        self._kept: collections.OrderedDict[str, _Kept] = collections.OrderedDict()

    def code_tool(self, definitions: list[dict[str, Any]]) -> dict[str, Any]:
        """The definition of `run_python`."""
        definition: dict[str, Any] = self._runtime.catalog(definitions).code_tool()
        return definition

    async def start(
        self, saved: Saved | None, code: str, definitions: list[dict[str, Any]], answer: Answer
    ) -> Progress:
        """Runs a script with the variables of `saved`, if those can be had."""
        cell = _Cell(definitions, answer, self._approve, self._fatal)
        kept = await self._open(saved, cell.tools)
        session = kept.session if kept else self._runtime.session()
        return await self._save(session, await cell.run(session, code))

    async def resume(
        self, saved: Saved | None, decide: Decide, definitions: list[dict[str, Any]], answer: Answer
    ) -> Progress:
        """Goes on with the script that `saved` has paused."""
        cell = _Cell(definitions, answer, self._approve, self._fatal)
        if (kept := await self._open(saved, cell.tools)) is None:
            return Progress(None, [], LOST, True)
        replies, approved = self._decide(kept.pending, decide)
        cell.approved = dict.fromkeys(approved, Decision(True, self._framework))
        await kept.session.resume(replies)
        return await self._save(kept.session, await cell.run(kept.session, None))

    async def stop(
        self, saved: Saved | None, decide: Decide, definitions: list[dict[str, Any]]
    ) -> Progress:
        """Cancels the script that `saved` has paused. Its text says which writes it made."""
        if (kept := await self._open(saved, Catalog(definitions))) is None:
            return Progress(None, [], LOST, True)
        kept.session.cancel()
        replies, _ = self._decide(kept.pending, decide)
        step = await kept.session.resume(replies)
        assert step.result is not None
        return await self._save(kept.session, _Stop([], [], step.result))

    def _decide(self, pending: list[Call], decide: Decide) -> tuple[list[Reply], list[str]]:
        replies, approved = [], []
        for call in pending:
            decision = decide(call)
            if isinstance(decision, bool):
                self._runtime.record_approval(call, decision, self._framework)
            if decision is True:
                approved.append(call.id)
            elif decision is not None:
                replies.append(call.refuse() if decision is False else decision)
        return replies, approved

    async def _open(self, saved: Saved | None, tools: Catalog) -> _Kept | None:
        if saved is None:
            return None
        # Taking it out means that a run which starts from the same state cannot share it.
        kept = self._kept.pop(saved["token"], None)
        if saved["checkpoint"] is None:
            return kept
        # The time of a pending call runs on in memory, and a restore starts it again.
        longest_pause = self._runtime.policy.limits["call_seconds"] / 10
        if kept and not (kept.pending and time.monotonic() - kept.since > longest_pause):
            return kept
        try:
            checkpoint = base64.b64decode(saved["checkpoint"])
            session, step = await self._runtime.restore(checkpoint, tools)
        except CheckpointError:
            return None
        return _Kept(session, step.pending, time.monotonic())

    async def _save(self, session: Session, stop: "_Stop") -> Progress:
        saved = Saved(token=secrets.token_hex(16), checkpoint=None)
        if stop.result is None or self._saves_between_cells:
            # A session that has outgrown its journal goes on from memory.
            with contextlib.suppress(CheckpointError):
                saved["checkpoint"] = base64.b64encode(await session.checkpoint()).decode()
        self._kept[saved["token"]] = _Kept(session, stop.pending, time.monotonic())
        if len(self._kept) > _MOST_SESSIONS:
            self._kept.popitem(last=False)
        if stop.result is None:
            return Progress(saved, stop.held)
        return Progress(saved, [], stop.result.text, stop.result.return_code != 0)


class _Stop(NamedTuple):
    held: list[Call]
    pending: list[Call]
    result: CellResult | None


class _Cell:
    """Drives a cell until it ends, or until a call is held and no tool is running."""

    def __init__(
        self,
        definitions: list[dict[str, Any]],
        answer: Answer,
        approve: Approver | None,
        fatal: tuple[type[Exception], ...],
    ) -> None:
        self.tools = Catalog(definitions, handler=self._handle)
        self.approved: dict[str, Decision] = {}
        self._answer, self._approve, self._fatal = answer, approve, fatal
        self._failure: Exception | None = None
        self._held: dict[str, Call] = {}
        self._replies: list[Reply] = []
        self._running = 0
        self._is_stopping = False
        self._changed = asyncio.Event()

    async def run(self, session: Session, code: str | None) -> _Stop:
        """With no code, it goes on with the paused cell."""
        session.set_tools(self.tools)
        try:
            while (stop := await self._drive(session, code)) is None:
                code = None
            return stop
        except BaseException:
            session.close()
            raise
        finally:
            # The session is kept with these tools, and must not keep the framework's run alive.
            del self._answer

    async def _drive(self, session: Session, code: str | None) -> _Stop | None:
        self._is_stopping, self._held = False, {}
        session._outlives_driver = True
        work = session.finish if code is None else functools.partial(session.run, code)
        driver = asyncio.ensure_future(work(approve=self._ask))
        driver.add_done_callback(lambda _: self._changed.set())
        try:
            while not (driver.done() or self._failure or (self._held and not self._running)):
                self._changed.clear()
                await self._changed.wait()
        finally:
            self._is_stopping = True
            with _keeping_spans_open(session):
                if driver.cancel():
                    await asyncio.wait([driver])
        if self._failure:
            raise self._failure
        result = None if driver.cancelled() else driver.result()
        if result is not None and not self._held:
            return _Stop([], [], result)

        # The driver may not have delivered the last replies. Those that it did are ignored.
        step = await session.resume(self._replies)
        self._replies = []
        if step.result is not None:
            step = await session.resume(call.refuse() for call in self._held.values())
            return _Stop([], [], step.result)
        held = [call for call in step.pending if call.id in self._held]
        return _Stop(held, step.pending, None) if held else None

    @contextlib.contextmanager
    def _at_work(self) -> Iterator[None]:
        self._running += 1
        try:
            yield
        finally:
            self._running -= 1
            self._changed.set()

    async def _ask(self, call: Call) -> Decision:
        """For the calls that the policy holds."""
        # The framework is asked only about calls that have passed here.
        if call.id in self.approved:
            return self.approved[call.id]
        if self._is_stopping:
            await _forever()
        with self._at_work():
            decision = await _approvers.decide(self._approve, call)
        if not decision:
            self._replies.append(call.refuse())
        return decision

    async def _handle(self, call: Call) -> Reply:
        if not self._is_stopping:
            try:
                with self._at_work():
                    reply = await self._answer(call, call.id in self.approved)
            except Held:
                self._held[call.id] = call
            except self._fatal as error:
                self._failure = error
            except Exception as error:
                self._replies.append(call.fail(error))
                raise
            else:
                self._replies.append(reply)
                return reply
        return await _forever()


@contextlib.contextmanager
def _keeping_spans_open(session: Session) -> Iterator[None]:
    """The span of a call would end in an error with its task, though the call only waits."""
    if session._spans is None or (spans := session._spans._cell) is None:
        yield
        return
    calls, spans.calls = spans.calls, {}
    try:
        yield
    finally:
        spans.calls = calls


def _forever() -> Awaitable[Reply]:
    """Until the driver cancels the task."""
    return asyncio.get_running_loop().create_future()
