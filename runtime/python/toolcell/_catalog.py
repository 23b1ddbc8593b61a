"""Tool definitions, with their implementations where they have any."""

from __future__ import annotations

import functools
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Literal, TypeAlias, Union

from . import _functions, _native
from ._callables import definition_of
from ._errors import CatalogError
from ._foreign import NEVER_FOREIGN, ForeignTool, FrameworkTool, is_foreign, members_of, recognise
from ._native import Call, Policy
from ._values import definitions_json, to_json

Convention: TypeAlias = Literal["values", "hosted", "blocking"]
Source: TypeAlias = Union[Callable[..., Any], Mapping[str, Any], "Catalog", FrameworkTool]
Tools: TypeAlias = Source | Iterable[Source]
Ranker: TypeAlias = Callable[[str, list[dict[str, Any]]], Iterable[str]]

# Callers pass the same list to every run. These hold definitions only, never a function.
_parse = functools.lru_cache(maxsize=32)(_native.Catalog)
_parse_one = functools.lru_cache(maxsize=1024)(_native.Catalog)
_merge = functools.lru_cache(maxsize=32)(_native.Catalog.merge)


class Hit(str):
    """The name of a tool that a search found."""

    python_name: str | None
    """What scripts call it, unless they cannot."""
    definition: str
    """Its signature, documentation and examples, to show a model."""

    @property
    def name(self) -> str:
        """The name as a plain `str`."""
        return str(self)


class Catalog:
    """The tools that scripts may call. Build it once, and pass it wherever `tools=` is taken.

    Args:
        tools: Functions, agent frameworks' tools, catalogs, `McpServers`, and definitions in
            Anthropic's, OpenAI's or MCP's shape, in any mix.
        handler: Answers the calls of tools that are only definitions. It may be async, and
            returns a value or a `Reply`.
        convention: How scripts call tools, in the prompt and in sessions.
        policy: Drops the tools that it denies, and puts its limits in the prompt.
        ranker: Replaces BM25. It takes a query and the definitions, and gives names, best first.
        fuse: Merges the ranker's order with BM25's instead.
    """

    # For subclasses that hold their own definitions.
    _convention: Convention | None = None
    _ranker: Ranker | None = None
    _fuse = False
    _is_brief = False
    # The names of the frameworks' tools that may want approval. None if no tool is a framework's.
    _held: list[str] | None = None
    # Set by `Runtime.catalog`.
    _runtime: _native.Runtime | None = None

    def __init__(
        self,
        tools: Tools = (),
        *,
        handler: Callable[[Call], Any] | None = None,
        convention: Convention | None = None,
        policy: Policy | str | os.PathLike[str] | None = None,
        ranker: Ranker | None = None,
        fuse: bool = False,
    ) -> None:
        self._handler = handler
        self._convention = convention
        self._policy = None if policy is None else Policy(policy)
        self._ranker = ranker
        self._fuse = fuse
        self._functions: dict[str, Callable[[Call], Awaitable[Any]]] = {}
        self._children: list[Catalog] = []
        self._parts: list[_native.Catalog | Catalog] = []
        self._add(tools)
        self._inherit()
        self._joined: tuple[tuple[_native.Catalog, ...], _native.Catalog] | None = None
        self._current()

    @staticmethod
    def from_json(text: str | bytes, **options: Any) -> Catalog:
        """Reads an array of definitions or `{"tools": [...]}`. The options are `Catalog`'s."""
        parsed = _native.Catalog(text if isinstance(text, str) else text.decode())
        return Catalog([parsed], **options)  # type: ignore[list-item]

    def _add(self, tools: Any) -> None:
        if type(tools) is list:
            pass
        elif isinstance(tools, Mapping) and tools:
            tools = tools["tools"] if "tools" in tools and "name" not in tools else [tools]
        elif (
            isinstance(tools, Catalog | str | bytes)
            or not isinstance(tools, Iterable)
            or is_foreign(tools)
        ):
            tools = [tools]
        # Definitions load as one list, since one's callers bear on the others'.
        definitions: list[object] = []
        position = 0
        for source in tools:
            if type(source) not in NEVER_FOREIGN and (foreign := recognise(source)):
                self._add_foreign(foreign)
            elif callable(source):
                described = _functions.describe(source)
                self._parts.append(described.catalog)
                self._functions[described.name] = functools.partial(
                    _functions.invoke, source, described
                )
            elif isinstance(source, Catalog):
                self._parts.append(source)
                self._children.append(source)
                if source._held is not None:
                    self._held = [*(self._held or ()), *source._held]
            elif isinstance(source, _native.Catalog):
                self._parts.append(source)
            elif isinstance(source, Mapping):
                position = position if definitions else len(self._parts)
                definitions.append(source)
            elif (members := members_of(source)) is not None:
                self._add(members)
            else:
                raise TypeError(
                    "a tool is a function, a framework's function tool, a dict, a Catalog or "
                    f"McpServers, not {source!r:.80}"
                )
        if definitions:
            self._parts.insert(position, _parse(definitions_json(definitions)))

    def _add_foreign(self, tool: ForeignTool) -> None:
        if tool.is_enabled:
            name = tool.options["name"]
            self._parts.append(_parse_one(to_json([definition_of(tool.options)]).decode()))
            self._functions[name] = tool.invoke
            self._held = self._held or []
            self._held += [name] if tool.may_need_approval else []

    def _inherit(self) -> None:
        """A model may have been given a child's prompt, so its convention must still hold."""
        conventions = {child._convention for child in self._children} - {None}
        if self._convention is None and conventions:
            if len(conventions) > 1:
                raise CatalogError("these catalogs differ in convention: give one as convention=")
            self._convention = conventions.pop()
        for child in self._children:
            if self._ranker is None and len(self._parts) > 1:
                self._ranker, self._fuse = child._ranker, child._fuse

    def _current(self) -> _native.Catalog:
        """The definitions as they are now: those of MCP servers can change."""
        if self._joined is not None and not self._children:
            return self._joined[1]
        parts = tuple([it._current() if isinstance(it, Catalog) else it for it in self._parts])
        if self._joined is None or self._joined[0] != parts:
            self._joined = parts, self._join(parts)
        return self._joined[1]

    def _join(self, parts: tuple[_native.Catalog, ...]) -> _native.Catalog:
        joined = parts[0] if len(parts) == 1 else _merge(parts)
        # Other catalogs share the cached definitions, but must not share their results' shapes.
        if len(parts) > 1 or not self._children:
            joined = (
                joined.with_new_shapes(self._is_brief)
                if self._joined is None
                else joined.with_shapes_of(self._joined[1])
            )
        if self._convention is not None:
            joined = joined.with_convention(self._convention)
        if self._policy is not None:
            joined = joined.with_policy(self._policy)
        if self._runtime is not None:
            joined = self._runtime.catalog(joined)
        if (ranker := self._ranker) is not None:
            tools = joined.tools()
            joined = joined.with_ranker(lambda query: list(ranker(query, tools)), self._fuse)
        return joined

    def _implementation(self, name: str) -> Callable[[Call], Awaitable[Any]] | None:
        if (function := self._functions.get(name)) is not None:
            return function
        for child in self._children:
            if name in child and (function := child._implementation(name)) is not None:
                return function
        if self._handler is not None:
            return functools.partial(_functions.call_back, self._handler)
        return None

    def search(self, query: str, limit: int = 5, *, regex: bool = False) -> list[Hit]:
        """The names of the best tools, deferred or not, for plain words or a regular expression."""
        hits = []
        for name, python_name, definition in self._current().search(query, limit, regex):
            hit = Hit(name)
            hit.python_name, hit.definition = python_name, definition
            hits.append(hit)
        return hits

    def output_schemas(self) -> dict[str, dict[str, Any]]:
        """By name, a JSON Schema of what each tool with no output schema has returned so far."""
        return self._current().output_schemas()

    def prompt(self) -> str:
        """What a model needs to write scripts: the rules and the tools that are not deferred."""
        return self._current().prompt()

    def pyi(self) -> str:
        """The tools as a stub file."""
        return self._current().pyi()

    def code_tool(
        self, api: Literal["anthropic", "openai", "openai-responses"] = "anthropic"
    ) -> Any:
        """The one tool to give a model, as a dict: `run_python(code)`, described by `prompt()`.

        "openai" is the shape for Chat Completions. The type is `Any` so that it passes for each
        SDK's own `TypedDict`.
        """
        definition = self._current().code_tool()
        if api == "anthropic":
            return definition
        definition["parameters"] = definition.pop("input_schema")
        if api == "openai":
            return {"type": "function", "function": definition}
        if api == "openai-responses":
            return {"type": "function", **definition, "strict": False}
        raise ValueError(f'api is "anthropic", "openai" or "openai-responses", not {api!r}')

    @property
    def tools(self) -> list[dict[str, Any]]:
        """A copy of every definition, in Anthropic's shape."""
        return self._current().tools()

    @property
    def warnings(self) -> list[str]:
        """Schemas that are enforced only in part, and why."""
        return self._current().warnings()

    def get(self, name: str) -> dict[str, Any] | None:
        """A copy of one definition, in Anthropic's shape."""
        return self._current().get(name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._current()

    def __len__(self) -> int:
        return len(self._current())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} tools>"


class _OfOneSession(Catalog):
    """Tools that were given as a list, so what is learnt about them ends with the session."""

    _is_brief = True


_EMPTY = Catalog()


def as_catalog(tools: Tools | None) -> Catalog:
    if tools is None:
        return _EMPTY
    return tools if isinstance(tools, Catalog) else _OfOneSession(tools)
