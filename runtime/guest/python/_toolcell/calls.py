"""Tools as Python sees them. The host binds and checks the arguments; a stub holds only a name."""

import builtins
import inspect
import json
import sys
import types
from asyncio import Future
from collections.abc import Callable
from typing import Any

from . import errors, host, loop, rules, source, values, versions

convention = "values"
# Sees the name of each tool before a call of it is made, and may raise.
before_call: Callable[[str], None] | None = None
# The tools that the session has called.
called: dict[str, None] = {}
# The tools that are named like a builtin, by the builtin's `id`.
namesakes: dict[int, "Tool"] = {}

_BUILTINS = frozenset(name for name, value in vars(builtins).items() if callable(value))


def _request(verb: str, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        accepted, answer = host.request(f"{verb}\n{name}\n{values.encode((args, kwargs))}")
    except (TypeError, ValueError) as error:
        raise errors.ToolArgumentError(_explain_unsendable(name, args, kwargs, error)) from None
    if accepted is not True:
        raise errors.from_host(accepted, answer)
    return answer


def _explain_unsendable(
    name: str, args: tuple[Any, ...], kwargs: dict[str, Any], error: Exception
) -> str:
    lone_dict = args[0] if len(args) == 1 and isinstance(args[0], dict) else None
    culprit = "an argument"
    for key, value in ((lone_dict or dict(enumerate(args, 1))) | kwargs).items():
        try:
            values.encode(value).encode()
        except (TypeError, ValueError):
            culprit = f"argument {key!r} ({value!r:.80})"
            break
    reason = "it holds half of a surrogate pair" if isinstance(error, UnicodeError) else error
    return (
        f"{name}: {culprit} cannot be sent: {reason}\n{_describe(name).get('usage', '')}".rstrip()
    )


async def _call(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if before_call:
        before_call(name)
    number = _request("call", name, args, kwargs)
    called[name] = None
    running = loop.loops.current()
    if running.has_only_the_caller():
        [(_, kind, size)] = host.request("wait\n")
        kind, body = host.announced_reply(kind, size)
    else:
        reply = running.unanswered[number] = Future(loop=running)
        try:
            kind, body = await reply
        finally:
            if running.unanswered.pop(number, None) is not None:
                host.request(f"cancel\n{number}")
    if kind == "json":
        return values.DECODERS[convention](body)
    if kind in ("value", "text"):
        return body
    raise errors.from_host(kind, body)


def _in_convention(name: str, call: Any) -> Any:
    if convention == "blocking":
        return loop.loops.current().run_until_complete(call)
    call.__qualname__ = name  # For the warning that it was never awaited.
    return call


def _describe(name: str) -> dict[str, Any]:
    return host.request(f"describe\n{name}") or {}


class Tool:
    def __init__(self, name: str) -> None:
        self.__name__ = self.__qualname__ = name
        if convention != "blocking":
            versions.mark_coroutine_function(self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _in_convention(self.__name__, _call(self.__name__, args, kwargs))

    def __repr__(self) -> str:
        return f"<tool {self.__name__}>"

    @property
    def __doc__(self) -> str | None:  # type: ignore[override]
        return _describe(self.__name__).get("definition")

    @property
    def __signature__(self) -> inspect.Signature:
        kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
        parameters = _describe(self.__name__).get("parameters", [])
        return inspect.Signature(
            [
                inspect.Parameter(name, kind, default=empty if required else ...)
                for name, required in parameters
            ]
        )


def search_tools(query: Any = None, limit: int = 5, regex: bool = False) -> Any:
    """Finds tools. Returns a list of {"name", "definition"}, best first."""
    if isinstance(query, dict):
        return search_tools(**query)

    async def search() -> Any:
        hits = _request("search", "search_tools", (query, limit, bool(regex)), {})
        define([hit["name"] for hit in hits])
        return (
            json.dumps(hits)
            if convention == "hosted"
            else values.DECODERS[convention](json.dumps(hits))
        )

    return _in_convention("search_tools", search())


class _ToolsModule(types.ModuleType):
    """Asks the host for what it lacks, so that a large catalog costs nothing until it is used."""

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [it for it in host.request("names") if not _leaves_a_builtin(it)]
        if name.startswith("__") or not _describe(name):
            if name == "search_tools":
                return search_tools
            raise AttributeError(f"there is no tool named {name!r}", name=name, obj=self)
        return _stubs.get(name) or Tool(name)

    def __dir__(self) -> list[str]:
        return [*host.request("names"), "ToolError"]


MODULE = _ToolsModule("tools", "The tools that this script can call.")
vars(MODULE)["ToolError"] = errors.ToolError

_stubs: dict[str, Tool] = {}


def define(names: list[str]) -> None:
    """Makes tools globals of the script, without replacing what it has bound to their names."""
    scope = vars(sys.modules["__main__"])
    for name in names:
        if name not in _stubs:
            _stubs[name] = Tool(name)
        if _leaves_a_builtin(name):
            _share(name, scope)
        else:
            scope.setdefault(name, _stubs[name])


def _leaves_a_builtin(name: str) -> bool:
    return name in _BUILTINS and rules.current >= rules.FORGIVING


def _share(name: str, scope: dict[str, Any]) -> None:
    """Binds the name to the builtin. `namesakes.py` gives the tool to the calls that mean it."""
    builtin = getattr(builtins, name, None)
    is_new = id(builtin) not in namesakes
    namesakes[id(builtin)] = _stubs[name]
    if is_new and scope.get(name) is _stubs[name]:
        # A cell under the first rules bound it to the tool, which that cell's functions may need.
        earlier = [text for text in list(source.cells.values())[:-1] if name in text]
        if not any("def " in text or "lambda" in text for text in earlier):
            del scope[name]
    scope.setdefault(name, builtin)


def keep_only(names: list[str]) -> None:
    scope = vars(sys.modules["__main__"])
    for name in _stubs.keys() - names:
        if name in _BUILTINS:
            namesakes.pop(id(getattr(builtins, name, None)), None)
        if scope.get(name) is _stubs.pop(name):
            del scope[name]
