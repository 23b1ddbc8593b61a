"""What the sandbox lacks says so and names what to use. The host enforces; this only explains."""

import asyncio
import concurrent.futures
import os
import socket
import subprocess
import sys
import threading
import urllib.request
from collections.abc import Callable
from typing import Any, NoReturn

from .. import advice, errors

_PROCESSES = "The sandbox cannot start processes. Use Python's standard library or the tools."
_THREADS = "The sandbox has no threads. Use asyncio.gather to run tool calls concurrently."
_PACKAGES = "The sandbox has only the standard library, and packages cannot be installed."
_LEFT_OUT = "The sandbox lacks this part of the standard library. Use other modules or the tools."

_MODULE_ADVICE = {
    name: hint
    for names, hint in {
        "multiprocessing _multiprocessing pty": _PROCESSES,
        "pandas polars": f"{_PACKAGES} Use lists of dicts, csv, collections or sqlite3.",
        "numpy scipy sklearn": f"{_PACKAGES} Use math, statistics and lists.",
        "pytz dateutil": f"{_PACKAGES} Use datetime and zoneinfo.",
        "bs4 lxml": f"{_PACKAGES} Use html.parser or xml.etree.",
        "pydantic attrs": f"{_PACKAGES} Use dataclasses.",
        "ctypes _ctypes cffi": "The sandbox cannot load C code. Use struct, array or the tools.",
        "_bz2 _lzma _zstd": "This format is missing. The sandbox has zlib, gzip and zipfile.",
    }.items()
    for name in names.split()
}


def advice_for(error: BaseException) -> str | None:
    if isinstance(error, ModuleNotFoundError):
        package = (error.name or "").partition(".")[0]
        if package in sys.stdlib_module_names and package == error.name:
            return _MODULE_ADVICE.get(package, _LEFT_OUT)
        return _MODULE_ADVICE.get(package, f"{_PACKAGES} Tools are already globals.")
    if isinstance(error, AttributeError) and error.name == "HTTPSConnection":
        return advice.NETWORK
    if isinstance(error, OverflowError) and "ssize_t" in str(error):
        return "This Python is 32-bit: integers have no limit, but lengths end at 2**31 - 1."
    return None


def _refusal(error: Callable[[str], Exception], message: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise error(message)

    return refuse


def _submit_inline(pool: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if pool._shutdown:
        raise RuntimeError("cannot schedule new futures after shutdown")
    if pool._initializer_pending:
        pool._initializer_pending = False
        pool._create_worker_context().initialize()
    future: concurrent.futures.Future[Any] = concurrent.futures.Future()
    try:
        future.set_result(function(*args, **kwargs))
    except Exception as error:
        future.set_exception(error)
    return future


_timed_wait = threading.Condition.wait


def _wait_unless_endless(condition: threading.Condition, timeout: float | None = None) -> bool:
    if timeout is None:
        raise errors.DeadlockError(f"deadlock: nothing can end this wait. {_THREADS}")
    return _timed_wait(condition, timeout)


def install() -> None:
    no_network, no_processes = _refusal(OSError, advice.NETWORK), _refusal(OSError, _PROCESSES)
    pool = concurrent.futures.ThreadPoolExecutor
    replacements: list[tuple[object, str, object]] = [
        (socket.socket, "__init__", no_network),
        (socket, "getaddrinfo gethostbyname gethostbyname_ex gethostbyaddr socketpair", no_network),
        (urllib.request.HTTPHandler, "http_open", no_network),
        (urllib.request.UnknownHandler, "unknown_open", no_network),
        (subprocess.Popen, "__init__", no_processes),
        (os, "system popen fork execv execvp", no_processes),
        (asyncio.BaseEventLoop, "subprocess_shell subprocess_exec", no_processes),
        (concurrent.futures, "ProcessPoolExecutor", no_processes),
        (threading.Thread, "start", _refusal(RuntimeError, _THREADS)),
        (threading.Condition, "wait", _wait_unless_endless),
        (pool, "submit", _submit_inline),
        (pool, "_initializer_pending", True),
    ]
    for owner, names, replacement in replacements:
        for name in names.split():
            setattr(owner, name, replacement)
