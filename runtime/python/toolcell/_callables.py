"""What a callable says of itself, and the options that `tool` can add."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict


class Options(TypedDict, total=False):
    name: str
    description: str
    input_schema: Mapping[str, Any]
    output_schema: Mapping[str, Any]
    examples: Iterable[Mapping[str, Any]]
    allowed_callers: Iterable[str]
    defer_loading: bool
    read_only: bool
    destructive: bool


def name_of(function: Callable[..., Any]) -> str:
    if isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        return name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
