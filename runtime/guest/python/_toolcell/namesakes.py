"""Lets a tool and a builtin share a name, such as `sum`.

The name stays the builtin, so `key=max` and `isinstance(x, list)` work. Calls that may mean the
tool are rewritten to look it up first, by the function's identity, which also follows aliases.
"""

import ast
import builtins
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from . import awaiting, calls, errors, values

_LOOK_UP = "__tool_or_builtin__"


def install() -> None:
    setattr(builtins, _LOOK_UP, _look_up)


def rewrite(tree: ast.Module) -> None:
    if calls.convention == "blocking":
        chosen = {node for node in ast.walk(tree) if isinstance(node, ast.Call)}
        maps = {it for it in chosen if isinstance(it.func, ast.Name) and it.func.id == "map"}
    else:
        chosen, maps = awaiting.awaited_calls(tree, vars(sys.modules["__main__"]))
    for call in maps:
        if call.args and not isinstance(call.args[0], ast.Starred):
            call.args[0] = _looked_up(call.args[0])
    for call in chosen:
        call.func = _looked_up(call.func)
    if any(_is_from_tools(node) for node in ast.walk(tree)):
        _Imports().visit(tree)


class _Imports(ast.NodeTransformer):
    """Makes `from tools import sum` bind what the global is, so that it means the same."""

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.ImportFrom]:
        if not _is_from_tools(node):
            return [node]
        names = {tool.__name__ for tool in calls.namesakes.values()}
        shared = [it for it in node.names if it.name in names and not it.asname]
        others = [it for it in node.names if it not in shared]
        return [
            ast.copy_location(ast.ImportFrom(module, aliases, 0), node)
            for module, aliases in (("tools", others), ("builtins", shared))
            if aliases
        ]


def _is_from_tools(node: ast.AST) -> bool:
    return isinstance(node, ast.ImportFrom) and (node.module, node.level) == ("tools", 0)


def _looked_up(function: ast.expr) -> ast.expr:
    name = ast.copy_location(ast.Name(_LOOK_UP, ast.Load()), function)
    return ast.copy_location(ast.Call(name, [function], []), function)


def _look_up(function: Any) -> Any:
    if type(function) is functools.partial and id(function.func) in calls.namesakes:
        return functools.partial(_look_up(function.func), *function.args, **function.keywords)
    tool = calls.namesakes.get(id(function))
    if tool is None:
        return function
    if calls.convention == "blocking":
        return functools.partial(_call_whichever_fits, tool, function)
    return tool


def _call_whichever_fits(
    tool: calls.Tool, builtin: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """Without `await`, only the arguments tell the two apart. The tool goes first."""
    if len(args) > _most_arguments(tool) or not _can_be_sent((args, kwargs)):
        return builtin(*args, **kwargs)
    try:
        return tool(*args, **kwargs)
    except errors.ToolArgumentError as error:
        misfit = error
    try:
        return builtin(*args, **kwargs)
    except TypeError:
        raise misfit from None


@functools.cache
def _most_arguments(tool: calls.Tool) -> int:
    return max(len(inspect.signature(tool).parameters), 1)


def _can_be_sent(arguments: Any) -> bool:
    try:
        values.encode(arguments)
    except (TypeError, ValueError):
        return False
    return True
