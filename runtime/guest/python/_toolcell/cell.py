"""Runs cells, one after another, in one namespace."""

import asyncio
import atexit
import contextlib
import errno
import json
import sys
import traceback
import types
from typing import Any, NoReturn

from . import advice, calls, execution, folders, host, loop, rules, source, streams


def serve() -> NoReturn:
    sys.argv[:] = ["cell.py"]
    cell = host.request("ready")
    while True:
        cell = host.request(run(*cell))


def new_namespace() -> None:
    source.cells.clear()
    calls.called.clear()
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(asyncio=asyncio, json=json, __builtins__=sys.modules["builtins"])


def run(code_size: int, convention: str, tools: list[str], tools_changed: bool, number: int) -> str:
    """Returns the request that reports the cell's end. `number` is that of its rules."""
    filename = f"cell_{len(source.cells) + 1}.py" if source.cells else "cell.py"
    source.cells[filename] = host.announced_text(code_size)
    calls.convention, rules.current = convention, number
    if tools_changed:
        calls.keep_only(tools)
    calls.define(tools)
    if convention == "hosted":
        folders.prepare_cell(source.cells[filename])
    streams.restore()

    script = execution.Execution(filename)
    outcome = _outcome_of(script.run)
    cleanup = _outcome_of(loop.loops.end_cell, outcome[0] == 0)
    atexit._run_exitfuncs()
    calls.before_call = None
    streams.flush_files()
    streams.restore()
    return_code, limit = outcome if outcome[0] else cleanup
    return f"done\n{return_code}\n{limit}{script.ending}"


def _outcome_of(function: Any, *args: Any) -> tuple[int, str]:
    try:
        function(*args)
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return (stop.code or 0) & 0xFF, ""
        streams.restore()
        with contextlib.suppress(Exception):
            print(stop.code, file=sys.stderr)
        return 1, ""
    except BaseException as error:
        try:
            streams.restore()
            traceback.print_exception(error, file=sys.stderr)
            advice.give(error)
        except MemoryError:
            return 1, "memory"
        except BaseException:
            print(f"{type(error).__name__}, which cannot be shown", file=sys.stderr)
        return 1, _limit_behind(error)
    return 0, ""


def _limit_behind(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, MemoryError):
        return "memory"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EFBIG):
        return "scratch"
    limit = vars(error).get("limit", vars(type(error)).get("limit"))
    return limit if isinstance(limit, str) and limit.isidentifier() else ""
