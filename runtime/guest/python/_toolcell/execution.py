"""Runs one cell's code under its rules, and keeps what the host is told besides the output."""

import ast
import asyncio
import inspect
import sys
from types import CodeType
from typing import Any

from . import calls, closing, last_value, loop, namesakes, origins, rules, source, streams, values
from .check import Check
from .closing import Compiled

_GATHERING = vars(asyncio.tasks)["_GatheringFuture"]


class Execution:
    def __init__(self, filename: str) -> None:
        self._filename = filename
        self._scope = vars(sys.modules["__main__"])
        # The last fields of the `done` request, as `Ending` in `machine/protocol.rs` reads them.
        self.ending = ""

    def run(self) -> None:
        try:
            self._run()
        except Exception as error:
            if used := origins.tools_behind(error):
                self.ending = f"\n{' '.join(used)}\n\n\n"
            raise

    def _run(self) -> None:
        text, filename = source.cells[self._filename], self._filename
        if rules.current < rules.FORGIVING:
            self._evaluate(Compiled(source.compile_cell(text, filename)))
            return
        compiled = closing.compile_cell(
            text, filename, namesakes.rewrite if calls.namesakes else None
        )
        check = Check(compiled, filename)
        try:
            value, is_printed = self._evaluate(compiled)
        except BaseException:
            if check.failure is None:
                calls.before_call = None
                raise
        if check.failure:
            streams.restore()
            check.report()
            raise SystemExit(1)
        calls.before_call = None
        if value is not None:
            is_shown = not is_printed and calls.convention != "hosted"
            origin = "tool" if is_shown and self._closes_on_a_tool(compiled) else ""
            self.ending = "\n".join(["\n", origin, *last_value.render(value, is_shown)])

    def _evaluate(self, compiled: Compiled) -> tuple[Any, bool]:
        """The cell's value, and whether a top-level `return` has printed it."""
        body, last = compiled
        scope = self._scope
        scope["__file__"] = self._filename
        returns = source.RETURNED in body.co_names
        if returns:
            scope[source.RETURNED] = None
        value = None
        if last and (_awaits(body) or _awaits(last)):
            value = loop.loops.current().run_until_complete(self._await_both(body, last, returns))
        elif _awaits(body):
            loop.loops.current().run_until_complete(eval(body, scope))
        else:
            exec(body, scope)
            if last and not (returns and scope[source.RETURNED] is not None):
                value = eval(last, scope)
                if _is_meant_to_run(value):
                    value = loop.loops.current().run_until_complete(value)
        if returns and (returned := scope.pop(source.RETURNED)):
            print(values.encode(returned[0], spaced=True))
            return returned[0], True
        return value, False

    async def _await_both(self, body: CodeType, last: CodeType, returns: bool) -> Any:
        """In one task, as if the cell had been compiled whole."""
        scope = self._scope
        if _awaits(body):
            await eval(body, scope)
        else:
            exec(body, scope)
        if returns and scope[source.RETURNED] is not None:
            return None
        value = await eval(last, scope) if _awaits(last) else eval(last, scope)
        return await value if _is_meant_to_run(value) else value

    def _closes_on_a_tool(self, compiled: Compiled) -> bool:
        if not compiled.closing or calls.called.keys().isdisjoint(compiled.closing.co_names):
            return False
        tree = source.parse_again(self._filename)
        match tree and tree.body[-1]:
            case ast.Expr(ast.Await(ast.Call(callee))):
                return origins.tool_named_by(callee) is not None
            case ast.Expr(ast.Call(callee)):
                is_builtin = (
                    isinstance(callee, ast.Name)
                    and id(self._scope.get(callee.id)) in calls.namesakes
                )
                return not is_builtin and origins.tool_named_by(callee) is not None
        return False


def _awaits(code: CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_COROUTINE)


def _is_meant_to_run(value: Any) -> bool:
    """A task is not: it may have been left in the background on purpose."""
    if inspect.iscoroutine(value):
        return inspect.getcoroutinestate(value) == inspect.CORO_CREATED
    return isinstance(value, _GATHERING)
