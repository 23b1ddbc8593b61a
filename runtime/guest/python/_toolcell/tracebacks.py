"""Tracebacks with the script's frames and not ours, and advice on what is missing."""

import ast
import asyncio
import linecache
import os
import selectors
import sys
import traceback
from collections.abc import Iterable
from typing import Any

from . import advice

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


def report(error: BaseException) -> None:
    traceback.print_exception(error, file=sys.stderr)
    if hint := advice.for_error(error):
        print(hint, file=sys.stderr)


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
