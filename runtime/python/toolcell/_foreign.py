"""Agent frameworks' tools, in one form. A framework is imported only when its tool is seen."""

import asyncio
import contextlib
import contextvars
import functools
import importlib
import types
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

from ._callables import Options
from ._errors import CatalogError
from ._native import Call, Reply

# By the package and name of a base class, the module of `integrations` whose `convert` takes it.
_CONVERTERS = {
    ("agents", "FunctionTool"): "_openai_agents_tools",
    ("langchain_core", "BaseTool"): "_langchain_tools",
    ("pydantic_ai", "AbstractToolset"): "_pydantic_ai_tools",
    ("pydantic_ai", "Tool"): "_pydantic_ai_tools",
    ("smolagents", "MultiStepAgent"): "_smolagents_tools",
    ("smolagents", "Tool"): "_smolagents_tools",
}

# By the same key, how to list the tools of a collection.
_COLLECTIONS: dict[tuple[str, str], Callable[[Any], Iterable[object]]] = {
    ("langchain_core", "BaseToolkit"): lambda toolkit: toolkit.get_tools(),
    ("smolagents", "ToolCollection"): lambda collection: collection.tools,
}

# Callers test for these first, so that ordinary tools pay for no search.
NEVER_FOREIGN = frozenset([types.FunctionType, types.MethodType, functools.partial, dict])


class FrameworkTool(Protocol):
    """A tool of LangChain, pydantic-ai, the OpenAI Agents SDK or smolagents."""

    @property
    def name(self) -> str: ...
    @property
    def description(self) -> str | None: ...


class Held(Exception):
    """The call has not run, and must wait for a yes."""


# Takes a call and whether it has been approved. It may raise `Held`.
Answer: TypeAlias = Callable[[Call, bool], Awaitable[Reply]]


@dataclass(frozen=True)
class ForeignTool:
    options: Options
    answer: Answer
    may_need_approval: bool = False
    is_enabled: bool = True
    is_sequential: bool = False

    async def invoke(self, call: Call) -> Reply:
        cell = current_cell.get(None) or Cell(_refuse)
        # A call that the policy held has had its yes from the same approver.
        with contextlib.suppress(Held):
            return await self._take_turn(cell, call, call.needs_approval)
        with contextlib.suppress(Held):
            if not call.needs_approval and await cell.ask(call):
                return await self._take_turn(cell, call, True)
        return call.refuse()

    async def _take_turn(self, cell: "Cell", call: Call, approved: bool) -> Reply:
        async with cell.turn if self.is_sequential else contextlib.nullcontext():
            return await self.answer(call, approved)


@dataclass(frozen=True)
class Cell:
    """What the foreign tools of a running cell share."""

    ask: Callable[[Call], Awaitable[bool]]
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


current_cell: contextvars.ContextVar[Cell] = contextvars.ContextVar("toolcell.current_cell")


async def _refuse(call: Call) -> bool:
    return False


def recognise(source: Any) -> ForeignTool | None:
    """None unless it is a framework's tool."""
    if isinstance(source, ForeignTool):
        return source
    if (module := _CONVERTERS.get(_base_of(type(source)))) is None:  # type: ignore[arg-type]
        return None
    converter = importlib.import_module(f"{__package__}.integrations.{module}")
    tool: ForeignTool = converter.convert(source)
    return tool


def members_of(source: object) -> list[object] | None:
    """None unless it is a framework's collection of tools."""
    members = _COLLECTIONS.get(_base_of(type(source)))  # type: ignore[arg-type]
    return None if members is None else [*members(source)]


def is_foreign(source: object) -> bool:
    return _base_of(type(source)) is not None  # type: ignore[arg-type]


@functools.lru_cache(maxsize=256)
def _base_of(kind: type) -> tuple[str, str] | None:
    keys = ((str(base.__module__).partition(".")[0], base.__name__) for base in kind.__mro__)
    return next((key for key in keys if key in _CONVERTERS or key in _COLLECTIONS), None)


def needs_context(name: str, reason: str, adapter: str) -> CatalogError:
    return CatalogError(
        f"{name} needs its framework's run context, since {reason}: "
        f"use it through toolcell.integrations.{adapter}"
    )
