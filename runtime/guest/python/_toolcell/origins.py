"""Traces a failure back to the tools whose results the failing code used."""

import ast
import sys
import traceback
from collections import deque
from collections.abc import Iterator

from . import calls, source
from .flow import Flow

_MOST_TOOLS = 8
_MOST_PARSED = 200_000
# No result's shape explains these.
_UNRELATED = (NameError, ImportError, SyntaxError, MemoryError, RecursionError)
_INDIRECT = frozenset(["eval", "getattr", "globals"])


def tools_behind(error: BaseException) -> list[str]:
    """Their Python names, nearest to the failure first."""
    if not calls.called or isinstance(error, _UNRELATED):
        return []
    try:
        return _Trace().follow(error)
    except Exception:
        return []


class _Trace:
    def __init__(self) -> None:
        self._parsed: dict[str, tuple[ast.Module, Flow]] = {}
        self._allowance = _MOST_PARSED
        self._pending: deque[tuple[ast.AST, Flow]] = deque()
        self._found: dict[str, None] = {}

    def follow(self, error: BaseException) -> list[str]:
        for filename, line in dict.fromkeys(_lines(error, set())):
            if parsed := self._parse(filename):
                self._pending += ((part, parsed[1]) for part in _run_at(line, parsed[0]))
        seen = set()
        while self._pending:
            node, flow = self._pending.popleft()
            if node not in seen:
                seen.add(node)
                self._visit(node, flow)
        return list(self._found)[:_MOST_TOOLS]

    def _visit(self, node: ast.AST, flow: Flow) -> None:
        if isinstance(node, ast.Call) and (tool := tool_named_by(node.func)):
            self._found[tool] = None
            return  # Its result is not made of its arguments.
        earlier = []
        if isinstance(node, ast.Name | ast.Attribute):
            if tool := tool_named_by(node):
                self._found[tool] = None
            results = [it for function in flow.functions(node) for it in flow.results(function)]
            earlier = flow.sources(node) + results
            # The latest assignment above a use is the likeliest.
            earlier.sort(key=lambda it: (it.value.lineno > node.lineno, -it.value.lineno))
        if isinstance(node, ast.Name) and flow.is_global(node):
            if node.id in _INDIRECT:
                self._found |= calls.called
            elif not earlier and node.id in vars(sys.modules["__main__"]):
                self._visit_other_cells(node.id, flow)
        self._pending += ((it.value, flow) for it in earlier)
        self._pending += ((child, flow) for child in ast.iter_child_nodes(node))

    def _visit_other_cells(self, name: str, visited: Flow) -> None:
        for filename, text in reversed(source.cells.items()):
            parsed = self._parse(filename) if name in text else None
            if parsed and parsed[1] is not visited and (found := parsed[1].global_sources(name)):
                self._pending += ((it.value, parsed[1]) for it in found)
                return

    def _parse(self, filename: str) -> tuple[ast.Module, Flow] | None:
        text = source.cells.get(filename)
        if filename not in self._parsed and text and len(text) <= self._allowance:
            self._allowance -= len(text)
            if tree := source.parse_again(filename):
                self._parsed[filename] = tree, Flow(tree)
        return self._parsed.get(filename)


def tool_named_by(node: ast.expr) -> str | None:
    match node:
        case ast.Name(name):
            value = vars(sys.modules["__main__"]).get(name)
            tool = calls.namesakes.get(id(value), value)
            name = tool.__name__ if isinstance(tool, calls.Tool) else ""
        case ast.Attribute(ast.Name("tools"), name):
            pass
        case _:
            return None
    return name if name in calls.called else None


def _lines(error: BaseException | None, seen: set[int]) -> Iterator[tuple[str, int]]:
    """Innermost first."""
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    for inner in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
        yield from _lines(inner, seen)
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        yield frame.f_code.co_filename, line or 0
    yield from _lines(error.__cause__ or error.__context__, seen)


def _run_at(line: int, node: ast.AST) -> Iterator[ast.AST]:
    """The whole expressions on this line, and the arguments of any that is a call."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _run_at(line, child)
        elif child.lineno <= line <= (child.end_lineno or line):
            is_target = isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store)
            if not is_target or isinstance(node, ast.AugAssign):
                yield child
                for call in ast.walk(child):
                    if isinstance(call, ast.Call):
                        yield from (*call.args, *call.keywords)
