"""Finds the calls whose results a script awaits, at once or by way of variables and asyncio."""

import ast
import asyncio
from collections.abc import Iterator
from typing import Any

from .flow import Flow, Path, Source, positions, step_of

Place = tuple[ast.expr, Path]

_DEEPEST = 5
# These are asyncio's whatever they are called on, as on a loop or a task group.
_METHODS = frozenset(["create_task", "ensure_future", "run_until_complete"])
_TAKE_ONE = _METHODS | {"run", "run_coroutine_threadsafe", "shield", "wait_for"}
_TAKE_MANY = frozenset(["as_completed", "wait"])
_COPIES = frozenset(["deque", "dict", "frozenset", "iter", "list", "reversed", "set", "tuple"])


def awaited_calls(tree: ast.Module, scope: dict[str, Any]) -> tuple[set[ast.Call], set[ast.Call]]:
    """Those calls, and the calls of `map` whose function's results are awaited."""
    flow, pending = Flow(tree), list(_awaited_places(tree, scope))
    seen: set[Place] = set()
    calls, maps = set(), set()
    while pending:
        place = pending.pop()
        if place in seen or len(place[1]) > _DEEPEST:
            continue
        seen.add(place)
        match place:
            case ast.Call() as call, ():
                calls.add(call)
            case ast.Call(ast.Name("map"), [_, *_]) as call, (_,):
                maps.add(call)
        pending += _origins(*place, flow)
    return calls, maps


def _awaited_places(tree: ast.Module, scope: dict[str, Any]) -> Iterator[Place]:
    nodes = list(ast.walk(tree))
    modules = {"asyncio", *(name for name, value in scope.items() if value is asyncio)}
    functions = {name: name for name in asyncio.__all__ if scope.get(name) is vars(asyncio)[name]}
    for node in nodes:
        match node:
            case ast.alias("asyncio", str(name)):
                modules.add(name)
            case ast.withitem(ast.Call(ast.Attribute(_, "Runner")), ast.Name(name)):
                modules.add(name)
            case ast.ImportFrom("asyncio", aliases):
                functions |= {alias.asname or alias.name: alias.name for alias in aliases}
    for node in nodes:
        match node:
            case ast.Await(value):
                yield value, ()
            case ast.Call(ast.Name(name), [_, *_]) if name in functions or "*" in functions:
                yield from _awaited_by(functions.get(name, name), node.args)
            case ast.Call(ast.Attribute(owner, name), [_, *_]):
                owner_name = owner.id if isinstance(owner, ast.Name) else None
                if owner_name in modules or (name in _METHODS and owner_name != "tools"):
                    yield from _awaited_by(name, node.args)


def _awaited_by(function: str, arguments: list[ast.expr]) -> Iterator[Place]:
    if function == "gather":
        yield from ((argument, ()) for argument in arguments)
    elif function in _TAKE_ONE:
        yield arguments[0], ()
    elif function in _TAKE_MANY:
        yield arguments[0], (...,)


def _origins(node: ast.expr, path: Path, flow: Flow) -> Iterator[Place]:
    """Where the thing at `path` in the value of `node` may have come from."""
    sources: list[Source] = []
    match node:
        case ast.Name() | ast.Attribute():
            sources = flow.sources(node)
        case ast.NamedExpr(_, value) | ast.Subscript(value, ast.Slice()):
            sources = [Source(value)]
        case ast.IfExp(_, left, right) | ast.BinOp(left, ast.Add() | ast.BitOr(), right):
            sources = [Source(left), Source(right)]
        case ast.BoolOp(_, choices):
            sources = [Source(choice) for choice in choices]
        case ast.Starred(value):
            sources = [Source(value, (...,))]
        case ast.Subscript(value, key):
            sources = [Source(value, (step_of(key),))]
        case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
            sources = [Source(part, put=(step,)) for step, part in positions(parts)]
        case ast.Dict(keys, parts):
            sources = [Source(it, put=(step_of(key),)) for key, it in zip(keys, parts, strict=True)]
        case ast.ListComp(it) | ast.SetComp(it) | ast.GeneratorExp(it) | ast.DictComp(_, it):
            sources = [Source(it, put=(...,))]
        case ast.Await(ast.Call(callee)):
            sources = _results(callee, flow, is_async=True)
        case ast.Call(callee):
            sources = _results(callee, flow, is_async=False) + _passed_through(node, flow)
    for value, taken, put in sources:
        if len(put) <= len(path) and all(map(_may_be_same, put, path)):
            yield value, taken + path[len(put) :]


def _may_be_same(one: object, other: object) -> bool:
    return one is ... or other is ... or one == other


def _results(callee: ast.expr, flow: Flow, is_async: bool) -> list[Source]:
    """A decorator may have made the function into anything."""
    return [
        result
        for function in flow.functions(callee)
        if isinstance(function, ast.AsyncFunctionDef) == is_async
        and not getattr(function, "decorator_list", None)
        for result in flow.results(function)
    ]


def _passed_through(call: ast.Call, flow: Flow) -> list[Source]:
    match call:
        case ast.Call(ast.Name(name), [value]) if name in _COPIES:
            return [Source(value, (...,), (...,))]
        case ast.Call(ast.Name("zip"), columns):
            return [Source(column, (...,), (..., step)) for step, column in positions(columns)]
        case ast.Call(ast.Name("enumerate"), [value, *_]):
            return [Source(value, (...,), (..., 1))]
        case ast.Call(ast.Attribute(value, "items"), []):
            return [Source(value, (...,), (..., 1))]
        case ast.Call(ast.Attribute(value, "values" | "copy"), []):
            return [Source(value, (...,), (...,))]
        case ast.Call(ast.Attribute(value, "get" | "pop" | "popleft")):
            return [Source(value, (...,))]
        case ast.Call(ast.Name("next"), [value, *_]):
            return [Source(value, (...,))]
        case ast.Call(ast.Name("map"), [function, *_]):
            results = _results(function, flow, is_async=False)
            return [result._replace(put=(..., *result.put)) for result in results]
    return []
