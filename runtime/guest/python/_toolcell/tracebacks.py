"""Tracebacks with the script's frames and not ours."""

import ast
import asyncio
import linecache
import os
import re
import selectors
import traceback
import warnings
from collections.abc import Iterable
from typing import Any

_HIDDEN = (
    __file__.removesuffix("_toolcell/tracebacks.py"),
    os.path.dirname(asyncio.__file__) + "/",
    ast.__file__,
    selectors.__file__,
    "<frozen importlib",
)


def install() -> None:
    """Filters where `traceback` collects frames, which also covers `print_exc` and logging."""
    extract = traceback.StackSummary._extract_from_extended_frame_gen  # type: ignore[attr-defined]

    def extract_visible(frames: Iterable[Any], **options: Any) -> Any:
        return extract(
            (item for item in frames if not item[0].f_code.co_filename.startswith(_HIDDEN)),
            **options,
        )

    traceback.StackSummary._extract_from_extended_frame_gen = staticmethod(extract_visible)  # type: ignore[attr-defined]
    _hide_places_in_asyncio()
    _hide_places_in_warnings()


def _hide_places_in_asyncio() -> None:
    """The `repr` of a task says where its coroutine and its callbacks are defined."""
    coroutines, helpers = vars(asyncio.coroutines), vars(vars(asyncio)["format_helpers"])
    describe, locate = coroutines["_format_coroutine"], helpers["_get_function_source"]
    place = rf"(?:, defined)? at (?:{'|'.join(map(re.escape, _HIDDEN))}).*"

    def locate_visible(function: Any) -> Any:
        found = locate(function)
        return None if found and found[0].startswith(_HIDDEN) else found

    coroutines["_format_coroutine"] = lambda coroutine: re.sub(place, "", describe(coroutine))
    helpers["_get_function_source"] = locate_visible


def _hide_places_in_warnings() -> None:
    format_warning = warnings.formatwarning

    def format_visible(
        message: Any, category: type[Warning], filename: str, lineno: int, line: str | None = None
    ) -> str:
        if filename.startswith(_HIDDEN):
            return f"{category.__name__}: {message}\n"
        return format_warning(message, category, filename, lineno, line)

    warnings.formatwarning = format_visible


def describe_deadlock(tasks: Iterable[asyncio.Task[Any]]) -> str:
    places = set()
    for task in tasks:
        waiting: Any = task.get_coro()
        while frame := getattr(waiting, "cr_frame", None):
            if not frame.f_code.co_filename.startswith(_HIDDEN):
                places.add((frame.f_code.co_filename, frame.f_lineno))
            waiting = waiting.cr_await
    lines = [
        f'\n  waiting in "{name}", line {line}: {linecache.getline(name, line).strip()}'
        for name, line in sorted(places)[:10]
    ]
    return (
        "deadlock: every task is waiting, and no tool call or timer is left to wake one"
        + "".join(lines)
    )
