"""Compiles a script as models write it: fenced, indented, or with a top-level return."""

import ast
import contextlib
import keyword
import linecache
import re
import warnings
from types import CodeType
from typing import Any

_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([\w+-]*)\s*")
_PYTHON_FENCES = {"", "py", "python", "python3", "ipython"}

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_NOT_NAMES = frozenset([*keyword.kwlist, "__debug__"])
_LONGEST_SCANNED = 20_000

# The global that a top-level `return` sets, to a tuple of its value or an empty one.
RETURNED = "__returned__"

# The text of each cell of the session, by its file's name.
cells: dict[str, str] = {}


def normalized(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def compile_cell(text: str, filename: str) -> CodeType:
    text = normalized(text)
    try:
        return compile_text(remember(text, filename), filename)
    except SyntaxError:
        pass  # Valid scripts never pay for the repairs, and are never changed by them.
    return compile_code(_with_returns_as_breaks(parse(text, filename)), filename)


def compile_text(text: str, filename: str) -> CodeType:
    return compile_code(text + _global_declarations(text), filename)


def compile_tree(tree: ast.Module, text: str, filename: str) -> CodeType:
    body = _with_returns_as_breaks(tree).body
    declarations = ast.parse(_global_declarations(text)).body
    try:
        return compile_code(ast.Module(body + declarations, []), filename)
    except SyntaxError:
        pass  # The declarations may be at fault.
    return compile_code(tree, filename)


def parse(text: str, filename: str) -> ast.Module:
    lines = _without_fences(text.split("\n"))
    first = next((line for line in lines if line.strip() and not line.lstrip().startswith("#")), "")
    margin = first[: len(first) - len(first.lstrip())]
    if all(
        line.startswith(margin) or not line.strip() or line.lstrip().startswith("#")
        for line in lines
    ):
        return ast.parse(
            remember("\n".join(line.removeprefix(margin) for line in lines), filename), filename
        )
    return _parse_indented(remember("\n".join(lines), filename), filename)


def parse_again(filename: str) -> ast.Module | None:
    """A cell that has been compiled, or has failed to be. Its warnings have been given."""
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(SyntaxError):
        return parse(normalized(cells[filename]), filename)
    return None


def _global_declarations(text: str) -> str:
    """Dead code that makes loops at the top level a third faster.

    CPython caches the lookup of a name there only if some function declares it global.
    """
    if len(text) > _LONGEST_SCANNED or not ("for " in text or "while " in text):
        return ""
    names = {"_", *_NAME.findall(text)} - _NOT_NAMES
    return f"\n\nif 0:\n def _():\n  global {', '.join(names)}\n"


def compile_code(
    source: str | ast.Module | ast.Expression, filename: str, mode: str = "exec"
) -> CodeType:
    code: CodeType = compile(
        source, filename, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True
    )
    return code


def _parse_indented(text: str, filename: str) -> ast.Module:
    """For indented code whose multi-line strings reach the left edge, and must keep their text."""
    try:
        tree = ast.increment_lineno(ast.parse("if 1:\n" + text, filename), -1)
    except SyntaxError as error:
        error.lineno = error.end_lineno = max((error.lineno or 1) - 1, 1)
        raise
    block = tree.body[0]
    assert isinstance(block, ast.If)
    tree.body[:1] = block.body
    return tree


def remember(text: str, filename: str) -> str:
    """Lets tracebacks and `inspect` show the source."""
    linecache.cache[filename] = (
        len(text),
        None,
        [line + "\n" for line in text.split("\n")],
        filename,
    )
    return text


def _without_fences(lines: list[str]) -> list[str]:
    """Blanks the fences and what is outside them, which keeps the line numbers."""
    fences = [
        (number, match) for number, line in enumerate(lines) if (match := _FENCE.fullmatch(line))
    ]
    if not fences:
        return lines
    start, end = fences[0][0], fences[-1][0]
    if start == end:
        # A lone fence opens the code, or closes it when nothing follows.
        start, end = (start, len(lines)) if "".join(lines[start + 1 :]).strip() else (-1, end)
    outermost = [line if start < number < end else "" for number, line in enumerate(lines)]
    if len(fences) <= 2:
        return lines if _parses(lines) else outermost
    if _parses(lines):
        return lines
    if _parses(outermost):
        return outermost

    kept = [""] * len(lines)
    for (opening, match), (closing, _) in zip(fences[::2], fences[1::2], strict=False):
        if match[2].lower() in _PYTHON_FENCES:
            kept[opening + 1 : closing] = lines[opening + 1 : closing]
    return kept


def _parses(lines: list[str]) -> bool:
    """Whether this is Python already, so that any fences in it are inside strings."""
    text = "\n".join(lines)
    for attempt in (text, "if 1:\n" + text):
        try:
            ast.parse(attempt, "<fences>")
        except SyntaxError:
            continue
        return True
    return False


def _with_returns_as_breaks(tree: ast.Module) -> ast.Module:
    """An exception would be seen by `except` and `with` blocks on its way out; `break` is not."""
    futures = [
        i
        for i, node in enumerate(tree.body)
        if isinstance(node, ast.ImportFrom) and node.module == "__future__"
    ]
    start = futures[-1] + 1 if futures else 0
    returns = _Returns()
    body = returns.visit(ast.Module(tree.body[start:], [])).body
    if returns.count:
        tree.body[start:] = [ast.While(ast.Constant(True), [*body, ast.Break()], [])]
        ast.fix_missing_locations(tree)
    return tree


class _Returns(ast.NodeTransformer):
    count = 0

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.expr():
                return node
            case ast.Return(value):
                self.count += 1
                returned = ast.Tuple([value] if value else [], ast.Load())
                statements = [ast.Assign([ast.Name(RETURNED, ast.Store())], returned), ast.Break()]
                return [ast.copy_location(statement, node) for statement in statements]
            case ast.For() | ast.AsyncFor() | ast.While():
                before = self.count
                self.generic_visit(node)
                if self.count == before:
                    return node
                returning = ast.Compare(
                    ast.Name(RETURNED, ast.Load()), [ast.IsNot()], [ast.Constant(None)]
                )
                return [node, ast.copy_location(ast.If(returning, [ast.Break()], []), node)]
        return self.generic_visit(node)
