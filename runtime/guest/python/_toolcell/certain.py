"""Finds a line of the running cell that is sure to be reached, and sure to fail.

It follows the statements that are yet to run, and skips all that depends on data. An exception
on the way changes nothing, since the cell then fails too.
"""

import ast
import builtins
import importlib.util
import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from . import advice, calls, closing, errors, host, source
from .flow import Comprehension
from .hazards import Definition, Hazards, is_generator, own_nodes

_TOP = "<module>"
_NO_DICT = ast.Constant | ast.JoinedStr | ast.List | ast.ListComp


class Failure(NamedTuple):
    error: Exception
    # The function and line of each frame, outermost first.
    places: list[tuple[str, int]]


class _Halt(Exception):
    """The walk is over, with a failure or because nothing further is certain."""

    def __init__(self, failure: Failure | None = None) -> None:
        self.failure = failure


class _Frame(NamedTuple):
    function: str
    local_names: frozenset[str]
    # The line that it has reached, or 0.
    line: int
    callers: list[tuple[str, int]]


def first_failure(filename: str, scope: dict[str, Any], lines: dict[str, int]) -> Failure | None:
    """`lines` has the line that each running function has reached."""
    tree = source.parse_again(filename)
    if tree is None or (hazards := Hazards(tree, filename, scope)).is_opaque:
        return None
    try:
        _Walk(tree, hazards, scope, lines).run()
    except _Halt as halt:
        return halt.failure
    return None


def missing_module(name: str) -> str | None:
    """The first part of a dotted name that cannot be imported, as far as no import is needed."""
    parts = name.split(".")
    for count in range(1, len(parts) + 1):
        module = ".".join(parts[:count])
        if module and module not in sys.modules:
            try:
                return None if importlib.util.find_spec(module) else module
            except ModuleNotFoundError:
                return module
    return None


class _Walk:
    def __init__(
        self, tree: ast.Module, hazards: Hazards, scope: dict[str, Any], lines: dict[str, int]
    ) -> None:
        self._tree, self._hazards, self._scope, self._lines = tree, hazards, scope, lines
        self._binders: dict[str, list[ast.AST]] = defaultdict(list)
        nodes = list(ast.walk(tree))
        # `total += 1` needs a value to begin with.
        self._updates = {it.target for it in nodes if isinstance(it, ast.AugAssign)}
        for name, node in _bindings(own_nodes(tree.body)):
            self._binders[name].append(node)
        # These may be bound or unbound at any time.
        self._unsettled = {name for it in nodes if isinstance(it, ast.Global) for name in it.names}
        self._unsettled |= {
            it.name for it in nodes if isinstance(it, ast.ExceptHandler) and it.name
        }
        self._unsettled |= {
            it.id for it in nodes if isinstance(it, ast.Name) and isinstance(it.ctx, ast.Del)
        }
        self._assigned = {
            it.targets[0].id: it.value
            for it in nodes
            if isinstance(it, ast.Assign) and len(it.targets) == 1
            if isinstance(it.targets[0], ast.Name)
        }
        self._guarded_call = closing.guarded_call(tree)
        self._entered: set[str] = set()
        self._asked: set[str] = set()
        # The last line of the top-level statement that is being followed.
        self._reached = 0

    def run(self) -> None:
        frame = _Frame(_TOP, frozenset(), self._lines.get(_TOP, 0), [])
        for statement in self._tree.body:
            self._reached = statement.end_lineno or 0
            if not self._block([statement], frame):
                return

    def _block(self, block: list[ast.stmt], frame: _Frame) -> bool:
        """False if the statements after it may not run."""
        for statement in block:
            if (statement.end_lineno or 0) < frame.line:
                continue
            self._statement(statement, frame)
            if statement in self._hazards.exits or isinstance(statement, ast.Raise):
                raise _Halt
            if _may_jump(statement):
                return False
        return True

    def _statement(self, statement: ast.stmt, frame: _Frame) -> None:
        exits = self._hazards.exits
        match statement:
            case ast.Import(aliases):
                for alias in aliases:
                    self._import(alias.name, statement, frame)
            case ast.ImportFrom(str(module), _, 0):
                self._import(module, statement, frame)
            case ast.Expr(value):
                self._expression(value, frame, is_awaited=self._is_closing(statement))
            case ast.If(test, body, rest) | ast.While(test, body, rest) if test not in exits:
                self._expression(test, frame)
                is_true = isinstance(test, ast.Constant) and test.value
                is_guard = closing.is_main_guard(test) and self._value_of("__name__") == "__main__"
                self._branch(test, [body, rest], body if is_true or is_guard else [], frame)
            case ast.For(_, items, body, rest) | ast.AsyncFor(_, items, body, rest):
                self._expression(items, frame)
                if items not in exits:
                    sure = body if self._has_an_item(items, frame) else []
                    self._branch(items, [body, rest], sure, frame)
            case ast.With([item, *others], body) | ast.AsyncWith([item, *others], body):
                self._expression(item.context_expr, frame)
                if not others and item not in exits and self._lets_failures_out(item, frame):
                    self._block(body, frame)
            case ast.Try(body, [], [], final) if statement not in exits:
                if not any(map(_may_jump, final)):
                    self._block(body, frame)
                    self._block(final, frame)
            case _:
                parts = _evaluated_parts(statement)
                for part in parts[:1] if statement in exits else parts:
                    self._expression(part, frame)

    def _branch(
        self, head: ast.expr, blocks: list[list[ast.stmt]], sure: list[ast.stmt], frame: _Frame
    ) -> None:
        """Follows the block that is running, or else the one that is `sure` to."""
        if frame.line > (head.end_lineno or 0):
            running = [it for it in blocks if it and it[0].lineno <= frame.line]
            sure = running[-1] if running else []
        self._block(sure, frame)

    def _import(self, name: str, statement: ast.stmt, frame: _Frame) -> None:
        if missing := missing_module(name):
            if self._hazards.may_create(missing):
                raise _Halt
            error = ModuleNotFoundError(f"No module named {missing!r}", name=missing)
            raise _halt_with(error, statement, frame)
        if name not in sys.modules and name.partition(".")[0] not in sys.stdlib_module_names:
            raise _Halt  # Its code may do anything.

    def _expression(self, node: ast.expr, frame: _Frame, is_awaited: bool = False) -> None:
        if node in self._hazards.exits and not isinstance(node, ast.Await | ast.Call):
            raise _Halt
        match node:
            case ast.Name(name):
                self._name(name, node, frame)
            case ast.Await(value):
                self._expression(value, frame, is_awaited=True)
            case ast.Call():
                self._call(node, frame, is_awaited)
            case _:
                for part in _evaluated_parts(node):
                    self._expression(part, frame)

    def _name(self, name: str, node: ast.expr, frame: _Frame) -> None:
        known = (frame.local_names, self._scope, vars(builtins), self._unsettled)
        if any(name in names for names in known):
            return
        binders = [it for it in self._binders.get(name, []) if it not in self._updates]
        if any(_line_of(binder) <= self._reached for binder in binders):
            return
        others = [it for names in (*known, self._binders) for it in names if it != name]
        error = NameError(f"name {name!r} is not defined", name=name)
        if binders:
            error.args = (f"{error}. It is defined later, on line {min(map(_line_of, binders))}",)
        elif meant := advice.near_miss(name, others):
            error.args = (f"{error}. Did you mean: {meant!r}?",)
        raise _halt_with(error, node, frame)

    def _call(self, call: ast.Call, frame: _Frame, is_awaited: bool) -> None:
        exits = self._hazards.exits
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        # As in `sys.exit(main())`. With more parts, the order in which they run would matter.
        if len(arguments) > 1 and any(argument in exits for argument in arguments):
            raise _Halt
        if call.func in exits:
            if not _is_dotted_name(call.func):
                raise _Halt
        elif not self._may_be_withheld(call.func):
            self._expression(call.func, frame)
        awaited = self._awaited_by(call, frame, is_awaited)
        for argument in arguments:
            self._expression(argument, frame, is_awaited=argument in awaited)
        if any(argument in exits for argument in arguments):
            raise _Halt
        if call.lineno <= frame.line <= (call.end_lineno or 0):
            for argument in awaited:
                self._enter_gathered(argument, frame)
        if tool := self._tool(call.func, frame, is_awaited):
            self._ask_whether_it_fits(tool, call, frame)
        elif isinstance(call.func, ast.Name) and call.func.id not in frame.local_names:
            self._enter(call.func.id, call, frame, is_awaited)

    def _enter_gathered(self, argument: ast.expr, frame: _Frame) -> None:
        """Follows `f` in `gather(*[f(it) for it in items])`, if a call of it is under way."""
        if not isinstance(argument, ast.Starred):
            return
        items, mentions = argument.value, self._hazards.mentions
        if isinstance(items, ast.Name) and len(mentions[items.id]) == 2:
            items = self._assigned.get(items.id, items)
        match items:
            case ast.ListComp(ast.Call(ast.Name(name)) as call) | ast.GeneratorExp(
                ast.Call(ast.Name(name)) as call
            ):
                if name in self._lines and len(mentions[name]) == 1:
                    self._enter(name, call, frame._replace(line=call.lineno), is_awaited=True)

    def _may_be_withheld(self, callee: ast.expr) -> bool:
        """Whether it looks like a server's tool that is turned off. The others must still work."""
        match callee:
            case ast.Name(name) if "__" in name.strip("_") and name not in self._scope:
                return not host.request(f"meant\n{name:.200}")
        return False

    def _awaited_by(self, call: ast.Call, frame: _Frame, is_awaited: bool) -> list[ast.expr]:
        """The arguments that this call runs, and whose failure it passes on."""
        match call.func:
            case ast.Attribute(ast.Name("asyncio"), name) if self._is_module("asyncio", frame):
                if name == "run" or (is_awaited and name == "wait_for"):
                    return call.args[:1]
                if is_awaited and name == "gather" and not call.keywords:
                    return call.args
            case ast.Attribute(_, "run_until_complete"):
                return call.args[:1]
        return []

    def _tool(self, callee: ast.expr, frame: _Frame, is_awaited: bool) -> str | None:
        if calls.convention != "blocking" and not is_awaited:
            return None
        match callee:
            case ast.Name(name) if name not in frame.local_names:
                value = self._value_of(name)
                if calls.convention != "blocking":
                    value = calls.namesakes.get(id(value), value)
                return name if isinstance(value, calls.Tool) and value.__name__ == name else None
            case ast.Attribute(ast.Name("tools"), name) if self._is_module("tools", frame):
                return None if name in vars(calls.MODULE) else name
        return None

    def _ask_whether_it_fits(self, tool: str, call: ast.Call, frame: _Frame) -> None:
        keywords = {keyword.arg: 0 for keyword in call.keywords}
        if None in keywords or any(isinstance(argument, ast.Starred) for argument in call.args):
            return
        request = f"misfit\n{tool}\n{json.dumps([[_stand_in(it) for it in call.args], keywords])}"
        if request not in self._asked and isinstance(message := host.request(request), str):
            raise _halt_with(errors.ToolArgumentError(message), call, frame)
        self._asked.add(request)

    def _enter(self, name: str, call: ast.Call, frame: _Frame, is_awaited: bool) -> None:
        """Follows a call into a function that the cell defines once, at its top level."""
        match self._binders.get(name):
            case [ast.FunctionDef() | ast.AsyncFunctionDef() as function]:
                pass
            case _:
                return
        if (
            name in self._unsettled
            or name in self._entered
            or function not in self._tree.body
            or function.lineno > self._reached
            or function.decorator_list
            or is_generator(function)
            or not (is_awaited or isinstance(function, ast.FunctionDef))
        ):
            return
        self._entered.add(name)
        local_names = frozenset(name for name, _ in _bindings(ast.walk(function), function))
        # If this is its only call, and the caller is at it, then this call is the one under way.
        is_under_way = len(self._hazards.mentions[name]) == 1 and _line_of(call) <= frame.line
        line = self._lines.get(name, 0) if is_under_way else 0
        callers = [*frame.callers, (frame.function, call.lineno)]
        self._block(function.body, _Frame(name, local_names, line, callers))

    def _value_of(self, name: str) -> Any:
        """Of a global that the cell leaves as it is."""
        binders = self._binders.get(name, [])
        if name in self._unsettled or not all(_binds_the_same(it, name) for it in binders):
            return None
        return self._scope.get(name, vars(builtins).get(name))

    def _is_module(self, name: str, frame: _Frame) -> bool:
        return name not in frame.local_names and self._value_of(name) is sys.modules[name]

    def _is_builtin(self, name: str, frame: _Frame) -> bool:
        return name not in frame.local_names and self._value_of(name) is getattr(builtins, name)

    def _has_an_item(self, items: ast.expr, frame: _Frame) -> bool:
        match items:
            case ast.List(parts) | ast.Tuple(parts):
                return not all(isinstance(part, ast.Starred) for part in parts)
            case ast.Call(ast.Name("range"), [ast.Constant(int(count))]):
                return count > 0 and self._is_builtin("range", frame)
        return False

    def _lets_failures_out(self, item: ast.withitem, frame: _Frame) -> bool:
        """Other context managers may swallow an exception."""
        match item.context_expr:
            case ast.Call(ast.Name("open")):
                return self._is_builtin("open", frame)
            case ast.Call(ast.Attribute(ast.Name("asyncio"), "TaskGroup" | "timeout")):
                return self._is_module("asyncio", frame)
        return False

    def _is_closing(self, statement: ast.stmt) -> bool:
        return statement is self._tree.body[-1] or statement is self._guarded_call


def _halt_with(error: Exception, node: ast.AST, frame: _Frame) -> _Halt:
    return _Halt(Failure(error, [*frame.callers, (frame.function, _line_of(node))]))


def _line_of(node: ast.AST) -> int:
    return getattr(node, "lineno", 0)


def _is_dotted_name(node: ast.expr) -> bool:
    return isinstance(node.value if isinstance(node, ast.Attribute) else node, ast.Name)


def _evaluated_parts(node: ast.AST) -> list[ast.expr]:
    """The expressions in it that are evaluated whenever it is, the first of them first."""
    match node:
        case ast.BoolOp(_, [first, *_]) | ast.IfExp(first) | ast.Assert(first) | ast.Match(first):
            return [first]
        case ast.Compare(left, _, [right, *_]):
            return [left, right]
        case ast.Assign(targets, value):
            return [value, *(it for it in targets if isinstance(it, ast.Attribute | ast.Subscript))]
        case ast.AugAssign(target, _, value):
            return [target, value]
        case ast.AnnAssign(_, _, ast.expr() as value) | ast.NamedExpr(_, value):
            return [value]
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return [*node.decorator_list, *node.args.defaults]
        case ast.ClassDef() if not getattr(node, "type_params", None):
            return [*node.decorator_list, *node.bases]
        case _ if isinstance(node, Comprehension):
            return [node.generators[0].iter]
        case ast.Lambda():
            return []
        case ast.expr() | ast.Return() | ast.Raise():
            return [it for it in ast.iter_child_nodes(node) if isinstance(it, ast.expr)]
    return []


def _may_jump(node: ast.AST, in_loop: bool = False) -> bool:
    """Whether it may leave the block that it is in, other than by an exception."""
    if isinstance(node, Definition | ast.expr):
        return False
    if isinstance(node, ast.Return | ast.Break | ast.Continue):
        return isinstance(node, ast.Return) or not in_loop
    body = set(node.body) if isinstance(node, ast.For | ast.AsyncFor | ast.While) else ()
    return any(_may_jump(it, in_loop or it in body) for it in ast.iter_child_nodes(node))


def _bindings(
    nodes: Iterable[ast.AST], but: ast.AST | None = None
) -> Iterator[tuple[str, ast.AST]]:
    """Each name that may get a value, and what gives it."""
    for node in nodes:
        match node:
            case ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name):
                yield name, node
            case ast.Import(aliases) | ast.ImportFrom(_, aliases):
                yield from ((it.asname or it.name.partition(".")[0], node) for it in aliases)
            case ast.MatchMapping(rest=str(name)):
                yield name, node
            case ast.alias():
                pass
            # A function, a class, a handler, a pattern or a type parameter.
            case object(name=str(name)) if node is not but:
                yield name, node


def _binds_the_same(binder: ast.AST, name: str) -> bool:
    """Whether it is an import of what scripts are given anyway."""
    match binder:
        case ast.Import(aliases) | ast.ImportFrom("tools", aliases):
            is_given = isinstance(binder, ast.ImportFrom) or name in ("asyncio", "tools")
            return is_given and not any(alias.asname == name for alias in aliases)
    return False


def _stand_in(argument: ast.expr) -> object:
    """As `Stub::misfit` in the host reads it."""
    if isinstance(argument, ast.Dict):
        keys = [key.value if isinstance(key, ast.Constant) else None for key in argument.keys]
        return dict.fromkeys(keys, 0) if all(isinstance(key, str) for key in keys) else None
    return 0 if isinstance(argument, _NO_DICT) else None
