"""Compiles a cell's last expression apart from the rest, so that its value can be had."""

import ast
import re
from collections.abc import Callable
from types import CodeType
from typing import NamedTuple

from . import source

# Everything before the last line that starts at the margin with more than a comment or a bracket.
_BEFORE_LAST = re.compile(r".*\n(?=[^\s#)\]}])", re.DOTALL)
_STATEMENT = re.compile(
    r"""(?: assert | async | class | def | del | elif | else | except | finally | for | from | if
          | import | pass | raise | try | while | with )\b
        | [\w.,\ ]+ [-+*/|&]? = (?!=)""",
    re.VERBOSE,
)
_RUNS_A_LOOP = re.compile(r" +(?:await |asyncio\.)")
_MAIN_GUARDS = ("__name__ == '__main__'", "'__main__' == __name__")
_NOTHING = source.compile_code("", "<nothing>")

Rewrite = Callable[[ast.Module], None]


class Compiled(NamedTuple):
    body: CodeType
    closing: CodeType | None = None


def compile_cell(text: str, filename: str, rewrite: Rewrite | None) -> Compiled:
    """A syntax tree costs more than most scripts take to run, so the text decides where it can."""
    text = source.normalized(text)
    try:
        if rewrite is None and (compiled := _from_text(text, filename)):
            return compiled
        return _from_tree(text, filename, rewrite)
    except RecursionError:  # The compiler takes deeper nesting as text than as a tree.
        return Compiled(source.compile_cell(text, filename))


def is_main_guard(test: ast.expr) -> bool:
    return isinstance(test, ast.Compare) and ast.unparse(test) in _MAIN_GUARDS


def guarded_call(tree: ast.Module) -> ast.Expr | None:
    """A call of an async function that ends the cell under `if __name__ == "__main__"`."""
    match tree.body[-1:]:
        case [ast.If(test, [*_, ast.Expr(ast.Call(ast.Name(name))) as call], [])]:
            names = [it.name for it in tree.body if isinstance(it, ast.AsyncFunctionDef)]
            return call if name in names and is_main_guard(test) else None
    return None


def _from_text(text: str, filename: str) -> Compiled | None:
    split = found.end() if "\n" in text and (found := _BEFORE_LAST.match(text)) else 0
    head, tail = text[:split], text[split:]
    if "\r" in text or head.endswith("\\\n"):
        return None
    source.remember(text, filename)
    try:
        if _has_no_value(head, tail):
            return Compiled(source.compile_text(text, filename))
        # If both parts compile, the split is between two statements.
        closing = source.compile_code("\n" * head.count("\n") + tail, filename, "eval")
        return Compiled(source.compile_text(head, filename) if head else _NOTHING, closing)
    except SyntaxError:
        return None


def _has_no_value(head: str, tail: str) -> bool:
    if tail.startswith("print("):
        is_plain = " else " not in tail and " or " not in tail
    elif tail.startswith("if __name__"):
        last_line = tail.rstrip().rpartition("\n")[2]
        is_plain = "async def" not in head or bool(_RUNS_A_LOOP.match(last_line))
    else:
        is_plain = bool(_STATEMENT.match(tail))
    # The line may be inside a string or brackets, or have another statement after it.
    count = tail.count
    return (
        is_plain
        and not (";" in tail or '"""' in tail or "'''" in tail)
        and count("(") + count("[") + count("{") == count(")") + count("]") + count("}")
    )


def _from_tree(text: str, filename: str, rewrite: Rewrite | None) -> Compiled:
    tree = source.parse(text, filename)
    if rewrite:
        rewrite(tree)
    last, closing = tree.body[-1] if tree.body else None, None
    if isinstance(last, ast.Expr):
        tree.body.pop()
        closing = last.value
    elif isinstance(last, ast.If) and (call := guarded_call(tree)):
        last.body[-1] = ast.copy_location(ast.Pass(), call)
        nothing = ast.copy_location(ast.Constant(None), call)
        closing = ast.copy_location(ast.IfExp(last.test, call.value, nothing), call)
    return Compiled(
        source.compile_tree(tree, text, filename),
        source.compile_code(ast.Expression(closing), filename, "eval") if closing else None,
    )
