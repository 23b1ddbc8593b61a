"""OpenTelemetry spans for cells and their calls, in a program that has set up a tracer provider.

The native module says what a span holds. This says when it starts and ends, and under what.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import TYPE_CHECKING, Any

from . import _native
from ._native import Call, CellResult, Reply, Step

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

_SCRIPT_TOOL = "run_python"
_COMMAND_TOOL = "bash"


def session_spans() -> SessionSpans | None:
    """None without a tracer provider. A program that has one has imported the API already."""
    trace: Any = sys.modules.get("opentelemetry.trace")
    # Another thread may be in the middle of importing it.
    if trace is None or not hasattr(trace, "get_tracer_provider"):
        return None
    provider = trace.get_tracer_provider()
    if type(provider) in (trace.ProxyTracerProvider, trace.NoOpTracerProvider):
        return None
    return SessionSpans(provider.get_tracer("toolcell", _native.VERSION))


class SessionSpans:
    """Follows one session from cell to cell."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._cell: _Cell | None = None

    async def start(
        self, stepping: Awaitable[Step], code: str, id: str | None, is_command: bool
    ) -> Step:
        """Awaits a cell's first step, in a new span under the current one."""
        describe, before = _native.SpanFormat(), self._cell
        start = describe.cell(_COMMAND_TOOL if is_command else _SCRIPT_TOOL, id, code, is_command)
        cell = self._cell = _Cell(self._tracer, describe, start)
        try:
            step = await stepping
        except Exception as error:
            # It did not start, perhaps because the cell before is still open.
            cell.abort(error)
            if self._cell is cell:
                self._cell = before
            raise
        if before is not None:
            before.abort(None)  # it was cancelled, and nobody asked for its result
        cell.follow(step)
        return step

    def restore(self, step: Step) -> None:
        """Gives a cell that was paused in a checkpoint a new span, under the current one."""
        if step.result is None:
            describe = _native.SpanFormat()
            id = next((call.caller.tool_id for call in step.pending), None)
            self._cell = _Cell(self._tracer, describe, describe.restored_cell(_SCRIPT_TOOL, id))
            self._cell.follow(step)

    async def resume(self, stepping: Awaitable[Step], replies: Iterable[Reply]) -> Step:
        if (cell := self._cell) is None:
            return await stepping
        for reply in replies:
            cell.end_call(reply.id, reply)
        step = await stepping
        cell.follow(step)
        return step

    def serve(
        self, serve: Callable[[Call, bool], Awaitable[Reply | None]], call: Call, must_ask: bool
    ) -> Coroutine[None, None, object]:
        """Starts the call's span, and gives the work that asks about it and runs it in that."""
        if (cell := self._cell) is not None:
            cell.start_call(call)

        async def serve_in_span() -> None:
            reply = None
            try:
                with self.in_span(call):
                    reply = await serve(call, must_ask) or call.refuse()
            finally:
                if cell is not None:
                    cell.end_call(call.id, reply)

        return serve_in_span()

    def in_span(self, call: Call) -> contextlib.AbstractContextManager[object]:
        from opentelemetry.trace import use_span

        if self._cell is None or (entry := self._cell.calls.get(call.id)) is None:
            return contextlib.nullcontext()
        # An exception's message and traceback are content.
        return use_span(entry[1], record_exception=False, set_status_on_exception=False)

    def tool_raised(self, call: Call, error: Exception) -> None:
        if self._cell is not None and call.id in self._cell.calls:
            self._cell.raised[call.id] = _name_of(error)

    def end(self, result: CellResult) -> None:
        if self._cell is not None:
            self._cell.end(result)

    def abort(self, error: BaseException) -> None:
        """Ends a cell that will have no result."""
        if self._cell is not None:
            self._cell.abort(error)

    def close(self, is_paused: bool) -> None:
        """A paused cell has not failed by this, since a checkpoint may carry it on."""
        if self._cell is None:
            return
        if is_paused:
            self._cell.leave()
        else:
            self._cell.abort(None)


class _Cell:
    """The spans of one cell. Once it has ended, its methods do nothing."""

    def __init__(
        self, tracer: Tracer, describe: _native.SpanFormat, start: _native.SpanStart
    ) -> None:
        from opentelemetry.trace import set_span_in_context

        self._tracer, self._describe = tracer, describe
        self._span = tracer.start_span(start["name"], attributes=start["attributes"])
        self._context = set_span_in_context(self._span)
        self._has_ended = False
        # By the call's id: its open span, and the class of the exception that its tool raised.
        self.calls: dict[str, tuple[Call, Span]] = {}
        self.raised: dict[str, str] = {}

    def follow(self, step: Step) -> None:
        if (result := step.result) is not None:
            self.end(result)
            return
        for call in step.cancelled:
            self.end_call(call.id, None)
        # The first step of a restored cell has calls that are pending but not new.
        for call in step.calls if self.calls else step.pending:
            self.start_call(call)

    def start_call(self, call: Call) -> None:
        if not self._has_ended and call.id not in self.calls:
            start = self._describe.call(call)
            span = self._tracer.start_span(
                start["name"], self._context, attributes=start["attributes"]
            )
            self.calls[call.id] = call, span

    def end_call(self, id: str, reply: Reply | None) -> None:
        if (entry := self.calls.pop(id, None)) is not None:
            call, span = entry
            end = self._describe.call_end(call, reply)
            if (name := self.raised.pop(id, None)) is not None:
                end["attributes"]["error.type"] = name
            _end(span, end)

    def end(self, result: CellResult) -> None:
        self._end(self._describe.cell_end(result))

    def abort(self, error: BaseException | None) -> None:
        if isinstance(error, Exception):
            self._end(self._describe.failure(_name_of(error), str(error)))
        else:
            self._end(self._describe.failure("cancelled", ""))

    def leave(self) -> None:
        calls, self.calls = self.calls, {}
        for _, span in calls.values():
            span.end()
        self._end({"attributes": {}, "error": None})

    def _end(self, end: _native.SpanEnd) -> None:
        if not self._has_ended:
            self._has_ended = True
            for id in [*self.calls]:
                self.end_call(id, None)
            _end(self._span, end)


def _end(span: Span, end: _native.SpanEnd) -> None:
    from opentelemetry.trace import Status, StatusCode

    span.set_attributes(end["attributes"])
    if end["error"] is not None:
        span.set_status(Status(StatusCode.ERROR, end["error"] or None))
    span.end()


def _name_of(error: BaseException) -> str:
    kind = type(error)
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
