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


def definition_of(options: Options) -> dict[str, Any]:
    return {
        "name": options["name"],
        "description": options["description"],
        "input_schema": options["input_schema"],
        "output_schema": options.get("output_schema") or None,
        "input_examples": options.get("examples"),
        "allowed_callers": options.get("allowed_callers"),
        "defer_loading": options.get("defer_loading"),
        "annotations": {
            "readOnlyHint": options.get("read_only"),
            "destructiveHint": options.get("destructive"),
        },
    }


def name_of(function: Callable[..., Any]) -> str:
    if isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        return name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
