"""Keeps the places where the host has its Python out of tracebacks and warnings."""

import os
import re
import site
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from typing import Any

# Longest first, each with what is shown in its place.
_shown: dict[str, str] = {}


def library_folders() -> dict[str, str]:
    folders = {
        sys.base_prefix: "/python",
        sys.prefix: "/python",
        os.path.dirname(os.__file__): "/python",
    }
    for folder in (*site.getsitepackages(), site.USER_SITE or ""):
        folders[folder] = "/python/site-packages"
    # `/usr` holds much else, and says nothing about the host.
    return {it: shown for it, shown in folders.items() if it not in ("", "/", "/usr", "/usr/local")}


def hide(folders: dict[str, str]) -> None:
    merged = {**_shown, **folders}
    _shown.clear()
    _shown.update(sorted(merged.items(), key=lambda item: -len(item[0])))


def _anonymous(text: str) -> str:
    pattern = "|".join(re.escape(folder) for folder in _shown)
    return re.sub(rf"(?<![\w/.])(?:{pattern})(?![\w.-])", lambda found: _shown[found[0]], text)


def install() -> None:
    hide(library_folders())
    format_exception, format_warning = traceback.TracebackException.format, warnings.formatwarning
    format_stack = traceback.StackSummary.format

    def exception_lines(*args: Any, **options: Any) -> Iterator[str]:
        return map(_anonymous, format_exception(*args, **options))

    def stack_lines(*args: Any, **options: Any) -> list[str]:
        return [_anonymous(line) for line in format_stack(*args, **options)]

    def warning_text(*args: Any, **options: Any) -> str:
        return _anonymous(format_warning(*args, **options))

    traceback.TracebackException.format = exception_lines  # type: ignore[assignment, method-assign]
    traceback.StackSummary.format = stack_lines  # type: ignore[method-assign]
    warnings.formatwarning = warning_text
    # The interpreter's own hooks are written in C, and would go round `traceback`.
    threading.excepthook = _report_thread
    sys.unraisablehook = _report_unraisable


def _report_thread(failure: Any) -> None:
    if failure.exc_type is not SystemExit:
        print(f"Exception in thread {getattr(failure.thread, 'name', '')}:", file=sys.stderr)
        traceback.print_exception(failure.exc_value)


def _report_unraisable(failure: Any) -> None:
    subject = "" if failure.object is None else f": {failure.object!r}"
    print(f"{failure.err_msg or 'Exception ignored in'}{subject}", file=sys.stderr)
    traceback.print_exception(failure.exc_type, failure.exc_value, failure.exc_traceback)
