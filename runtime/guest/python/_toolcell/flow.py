"""Where the variables of a script get their values, as far as its syntax tree tells."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

# A place inside a value: the keys and positions that lead there, where `...` is any of them.
Path = tuple[object, ...]
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

_ADD_ONE = frozenset(["add", "append", "appendleft", "insert", "put", "put_nowait", "setdefault"])
_ADD_MANY = frozenset(["extend", "update"])


class Source(NamedTuple):
    """What is at `taken` in the expression's value goes to `put` in the variable's."""

    value: ast.expr
    taken: Path = ()
    put: Path = ()


class _Scope:
    def __init__(self, outer: "_Scope | None", function: Function | None) -> None:
        self.outer, self.function = outer, function
        self.names: set[str] = set()
        self.outer_names: set[str] = set()

    def owner(self, name: str) -> "_Scope":
        scope = self
        while scope.outer and (name not in scope.names or name in scope.outer_names):
            scope = scope.outer
        return scope


class Flow:
    """It ignores the order of statements, and takes all attributes of one name for one variable."""

    def __init__(self, tree: ast.Module) -> None:
        self._module = _Scope(None, None)
        self._scopes: dict[ast.AST, _Scope] = {}
        self._sources: dict[tuple[_Scope, str], list[Source]] = defaultdict(list)
        self._results: dict[Function | None, list[Source]] = defaultdict(list)
        self._functions: dict[str, list[Function]] = defaultdict(list)
        self._find_scopes(tree)
        for node in self._scopes:
            self._link(node)

    def sources(self, variable: ast.Name | ast.Attribute) -> list[Source]:
        return self._sources.get(self._key(variable), [])

    def global_sources(self, name: str) -> list[Source]:
        defined = [
            it for function in self._functions.get(name, []) for it in self.results(function)
        ]
        return self._sources.get((self._module, name), []) + defined

    def is_global(self, name: ast.Name) -> bool:
        return self._key(name)[0] is self._module

    def functions(self, callee: ast.expr) -> list[Function]:
        """The script's own functions that calling this may run."""
        match callee:
            case ast.Lambda():
                return [callee]
            case ast.Name(name) | ast.Attribute(_, name):
                is_method = isinstance(callee, ast.Attribute)
                return [it for it in self._functions.get(name, []) if _is_method(it) == is_method]
        return []

    def results(self, function: Function) -> list[Source]:
        if isinstance(function, ast.Lambda):
            return [Source(function.body)]
        return self._results.get(function, [])

    def _key(self, variable: ast.Name | ast.Attribute) -> tuple[_Scope, str]:
        if isinstance(variable, ast.Attribute):
            return self._module, f".{variable.attr}"
        return self._scopes[variable].owner(variable.id), variable.id

    def _find_scopes(self, tree: ast.Module) -> None:
        pending: list[tuple[ast.AST, _Scope]] = [(tree, self._module)]
        while pending:
            node, scope = pending.pop()
            if isinstance(node, Function):
                scope = _Scope(scope, node)
            elif isinstance(node, Comprehension):
                scope = _Scope(scope, scope.function)
            match node:
                case ast.Name(name, ast.Store()) | ast.arg(name):
                    scope.names.add(name)
                case ast.Global(names) | ast.Nonlocal(names):
                    scope.outer_names.update(names)
                case ast.NamedExpr(ast.Name(name)) if scope.outer:
                    if scope.function is scope.outer.function:
                        scope.outer_names.add(name)
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                    self._functions[name].append(node)
                case ast.Assign([ast.Name(name)], ast.Lambda() as function):
                    self._functions[name].append(function)
            self._scopes[node] = scope
            pending += [(child, scope) for child in ast.iter_child_nodes(node)]

    def _link(self, node: ast.AST) -> None:
        match node:
            case ast.Assign(targets, value):
                for target in targets:
                    self._assign(target, Source(value))
            case (
                ast.AnnAssign(target, _, ast.expr() as value)
                | ast.AugAssign(target, _, value)
                | ast.NamedExpr(target, value)
                | ast.withitem(value, ast.expr() as target)
            ):
                self._assign(target, Source(value))
            case ast.For(target, value) | ast.AsyncFor(target, value):
                self._assign(target, Source(value, (...,)))
            case ast.comprehension(target, value):
                self._assign(target, Source(value, (...,)))
            case ast.Return(ast.expr() as value) | ast.YieldFrom(value):
                self._results[self._scopes[node].function].append(Source(value))
            case ast.Yield(ast.expr() as value):
                self._results[self._scopes[node].function].append(Source(value, put=(...,)))
            case ast.Call(ast.Attribute(receiver, method), [*_, value]) if method in _ADD_ONE:
                self._assign(receiver, Source(value, put=(...,)))
            case ast.Call(ast.Attribute(receiver, method), [value]) if method in _ADD_MANY:
                self._assign(receiver, Source(value))
        if isinstance(node, ast.Call):
            for function in self.functions(node.func):
                for name, passed in _passed(node, function):
                    self._sources[self._scopes[function], name].append(passed)

    def _assign(self, target: ast.expr, source: Source) -> None:
        match target:
            case ast.Name() | ast.Attribute():
                self._sources[self._key(target)].append(source)
            case ast.Subscript(container, key):
                self._assign(container, source._replace(put=(step_of(key), *source.put)))
            case ast.Call(ast.Attribute(container, "setdefault")):
                self._assign(container, source._replace(put=(..., *source.put)))
            case ast.Tuple(parts) | ast.List(parts):
                for step, part in positions(parts):
                    self._assign(part, source._replace(taken=(*source.taken, step)))
            case ast.Starred(rest):
                self._assign(rest, source._replace(put=(...,)))


def step_of(key: ast.expr | None) -> object:
    return key.value if isinstance(key, ast.Constant) else ...


def positions(parts: list[ast.expr]) -> Iterator[tuple[object, ast.expr]]:
    is_fixed = not any(isinstance(part, ast.Starred) for part in parts)
    return ((index if is_fixed else ..., part) for index, part in enumerate(parts))


def _is_method(function: Function) -> bool:
    return any(first.arg in ("self", "cls") for first in function.args.args[:1])


def _passed(call: ast.Call, function: Function) -> Iterator[tuple[str, Source]]:
    parameters = function.args
    names = [it.arg for it in (*parameters.posonlyargs, *parameters.args)][_is_method(function) :]
    for index, argument in enumerate(call.args):
        if index < len(names):
            yield names[index], Source(argument)
        elif parameters.vararg:
            yield parameters.vararg.arg, Source(argument, put=(...,))
    for keyword in call.keywords:
        if keyword.arg:
            yield keyword.arg, Source(keyword.value)
