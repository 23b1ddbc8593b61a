"""One interpreter, and the pull API."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import inspect
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Literal, NamedTuple, TypeAlias

from . import _blocking, _native
from ._approvers import Approver, decide
from ._catalog import Catalog, Tools, as_catalog
from ._driver import Driver
from ._errors import SessionError
from ._foreign import Cell, current_cell
from ._native import Call, CellResult, Reply, Step
from ._operations import Done, complete
from ._telemetry import SessionSpans, session_spans
from ._values import to_json

OnOutput: TypeAlias = Callable[[Literal["stdout", "stderr"], str], object]


class FileInfo(NamedTuple):
    """A scratch file: its path from the script's working folder, and its size in bytes."""

    path: str
    size: int


class Session:
    """One interpreter, whose variables and scratch files last from cell to cell.

    Get one from `Runtime.session` or `Runtime.restore`. `run` calls the tools for you; with
    `start` and `resume` you answer the calls yourself.
    """

    # For an adapter that stops `run` while a call waits, and later calls `finish`.
    _outlives_driver = False

    def __init__(self, native: _native.Session, tools: Catalog, on_output: OnOutput | None) -> None:
        self._native = native
        self._tools = tools
        self._on_output = on_output
        self._driver: Driver | None = None
        self._unsent: list[Reply] = []
        self._spans: SessionSpans | None = None
        if on_output is not None:
            native.collect_output()

    async def start(self, code: str, *, id: str | None = None) -> Step:
        """Runs `code` until it waits for tools or ends. `id` becomes its calls' `caller.tool_id`.

        If the awaiting task is cancelled, the script goes on and `resume` reports on it.
        """
        self._native.set_tools(self._tools._current())
        held = None if self._driver else self._tools._held
        try:
            operation = self._native.start(code, id, held)
        except UnicodeEncodeError:
            # A model can write half a surrogate pair. In a literal, its escape means the same.
            code = code.encode(errors="backslashreplace").decode()
            operation = self._native.start(code, id, held)
        return await self._first_step(operation, code, id, False)

    async def resume(self, replies: Iterable[Reply] = ()) -> Step:
        """Delivers any of the replies, and runs the script until it waits again or ends.

        While calls are pending this never sleeps: with no replies it only fires timers that are
        due. A late reply only sets its call's outcome, and a repeated one is ignored. After the
        cell's end it repeats the result.
        """
        # A short step never suspends, so a loop of them would starve every other task. The replies
        # wait here meanwhile, where a cancellation cannot lose them.
        for reply in replies:
            if not isinstance(reply, Reply):
                raise TypeError(f"resume() takes what call.reply(...) returns, not {reply!r:.80}")
            self._unsent.append(reply)
        await asyncio.sleep(0)
        unsent, self._unsent = self._unsent, []
        held = None if self._driver else self._tools._held
        stepping = self._step(self._native.resume(unsent, held))
        return await (stepping if self._spans is None else self._spans.resume(stepping, unsent))

    def in_span(self, call: Call) -> contextlib.AbstractContextManager[object]:
        """Makes a pending call's OpenTelemetry span the current one, while you run its tool."""
        return contextlib.nullcontext() if self._spans is None else self._spans.in_span(call)

    def _first_step(
        self, operation: _native.Operation[Step], code: str, id: str | None, is_command: bool
    ) -> Awaitable[Step]:
        spans = self._spans = self._spans or session_spans()
        stepping = self._step(operation)
        return stepping if spans is None else spans.start(stepping, code, id, is_command)

    def _restored(self, step: Step) -> Session:
        if spans := session_spans():
            self._spans = spans
            spans.restore(step)
        return self

    def _step(self, operation: _native.Operation[Step]) -> Awaitable[Step]:
        return complete(operation, None if self._on_output is None else self._pass_output)

    async def _pass_output(self) -> None:
        assert self._on_output is not None
        for stream, text in self._native.take_output():
            if inspect.isawaitable(outcome := self._on_output(stream, text)):
                await outcome

    async def run(
        self,
        code: str,
        tools: Tools | None = None,
        *,
        approve: Approver | None = None,
        id: str | None = None,
    ) -> CellResult:
        """Runs a cell to its end, calling the tools. `tools` replaces the session's from now on.

        Cancelling the awaiting task stops the cell and its tools. The session goes on.
        """
        return await self._drive(lambda: self.start(code, id=id), tools, approve)

    def run_sync(
        self,
        code: str,
        tools: Tools | None = None,
        *,
        approve: Approver | None = None,
        id: str | None = None,
    ) -> CellResult:
        """As `run`, for code that is not async. Ctrl-C stops the cell and its tools."""
        return _blocking.run(self.run(code, tools, approve=approve, id=id))

    async def bash(self, command: str) -> CellResult:
        """Runs a command in the scripts' jail and folder, under their limits. Native engine only.

        Cancelling the awaiting task stops the command.
        """
        text = command.encode(errors="backslashreplace").decode()
        return await self._drive(
            lambda: self._first_step(self._native.bash(text), text, None, True), None, None
        )

    async def finish(self, *, approve: Approver | None = None) -> CellResult:
        """As `run`, for the cell that is paused, such as after a restore."""
        return await self._drive(self.resume, None, approve)

    async def _drive(
        self, begin: Callable[[], Awaitable[Step]], tools: Tools | None, approve: Approver | None
    ) -> CellResult:
        if self._driver is not None:
            raise SessionError("a cell is still running: wait for it or cancel it first")
        if tools is not None:
            self.set_tools(tools)
        driver = self._driver = Driver(self._native, self._tools, approve)
        pass_output = None if self._on_output is None else self._pass_output
        shared = None
        if self._tools._held is not None:
            shared = current_cell.set(Cell(functools.partial(self._ask, approve)))
        try:
            step = await begin()
            return await driver.finish(self._native, step, pass_output, self._spans)
        except SessionError:
            # A cell that is in the way is someone else's.
            raise
        except BaseException as error:
            if not self._outlives_driver:
                self._native.cancel()
                if self._spans is not None:
                    self._spans.abort(error)
            raise
        finally:
            self._driver = None
            if shared is not None:
                current_cell.reset(shared)
            await driver.stop_tools()

    async def _ask(self, approve: Approver | None, call: Call) -> bool:
        """For a framework's tool that wants approval itself."""
        decision = await decide(approve, call)
        self._native.record_approval(call, bool(decision), decision.by)
        return bool(decision)

    def set_tools(self, tools: Tools) -> Done:
        """Replaces the tools for calls made from now on. Awaiting the result is optional."""
        self._tools = as_catalog(tools)
        if (driver := self._driver) is not None:
            driver.tools = self._tools
        self._native.set_tools(self._tools._current())
        return Done()

    def cancel(self) -> Done:
        """Stops the running or paused cell, from any thread. Awaiting the result is optional.

        The waiting or next `run`, `start` or `resume` gives a result whose limit is "cancelled",
        and the session goes on from its state before that cell.
        """
        self._native.cancel()
        return self._interrupt()

    def close(self) -> Done:
        """Stops the script and frees everything. Awaiting the result is optional."""
        self._native.close()
        if self._spans is not None:
            self._spans.close(is_paused=self._driver is None)
        return self._interrupt()

    def _interrupt(self) -> Done:
        if (driver := self._driver) is not None:
            driver.interrupt()
        return Done()

    async def set_variables(self, variables: Mapping[str, object]) -> None:
        """Gives scripts these global variables, between cells. Values cross as tools' results do.

        Raises `ValueError`, and sets none, if a name or a value is unusable or they are too large.
        """
        await complete(self._native.set_variables(to_json(variables).decode()))

    async def write_file(self, path: str | os.PathLike[str], contents: bytes | str) -> None:
        """Puts a file in the script's working folder, between cells. Text is written as UTF-8."""
        data = contents.encode() if isinstance(contents, str) else contents
        await complete(self._native.write_file(os.fspath(path), data))

    async def read_file(self, path: str | os.PathLike[str]) -> bytes:
        """Reads a file of the script's working folder."""
        return await complete(self._native.read_file(os.fspath(path)))

    async def list_files(self) -> list[FileInfo]:
        """The files in the script's working folder and below it."""
        return [FileInfo(*file) for file in await complete(self._native.list_files())]

    async def checkpoint(self) -> bytes:
        """Saves the session, at a pause or between cells, for `Runtime.restore`.

        The bytes hold the code and every tool result, unencrypted. They grant no access to tools.
        """
        return await complete(self._native.checkpoint(False))

    async def checkpoint_increment(self) -> bytes:
        """What has changed since the last increment. Increments joined are a checkpoint."""
        return await complete(self._native.checkpoint(True))

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Session:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()
