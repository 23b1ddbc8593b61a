"""Runs cells, one after another, in one namespace."""

import asyncio
import atexit
import contextlib
import errno
import inspect
import json
import sys
import types
from typing import Any, NoReturn

from . import calls, host, loop, source, streams, tracebacks, values

_count = 0


def serve() -> NoReturn:
    sys.argv[:] = ["cell.py"]
    cell = host.request("ready")
    while True:
        return_code, limit = run(*cell)
        cell = host.request(f"done\n{return_code}\n{limit}")


def new_namespace() -> None:
    global _count
    _count = 0
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(asyncio=asyncio, json=json, __builtins__=sys.modules["builtins"])


def run(code_size: int, convention: str, tools: list[str], tools_changed: bool) -> tuple[int, str]:
    """Returns the return code, and the limit that the script failed on or ""."""
    global _count
    _count += 1
    code = host.announced_text(code_size)
    calls.convention = convention
    if tools_changed:
        calls.keep_only(tools)
    calls.define(tools)
    streams.restore()

    outcome = _outcome_of(_execute, code, "cell.py" if _count == 1 else f"cell_{_count}.py")
    cleanup = _outcome_of(loop.loops.end_cell, outcome[0] == 0)
    atexit._run_exitfuncs()
    streams.flush_files()
    streams.restore()
    return outcome if outcome[0] else cleanup


def _execute(text: str, filename: str) -> None:
    code = source.compile_cell(text, filename)
    scope = vars(sys.modules["__main__"])
    scope["__file__"] = filename
    returns = source.RETURNED in code.co_names
    if returns:
        scope[source.RETURNED] = None
    if code.co_flags & inspect.CO_COROUTINE:
        loop.loops.current().run_until_complete(eval(code, scope))
    else:
        exec(code, scope)
    if returns and (returned := scope.pop(source.RETURNED)):
        print(values.encode(returned[0], spaced=True))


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
            tracebacks.report(error)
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
