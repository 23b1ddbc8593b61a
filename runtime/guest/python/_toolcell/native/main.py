"""What the jail calls: `prepare` once in the fork server, and `serve` in each session."""

import atexit
import functools
import importlib
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any, NoReturn

from .. import cell, folders, host, startup, streams, values
from . import (
    archives,
    arrays,
    channel,
    clock,
    entropy,
    listings,
    missing,
    paths,
    pools,
    randomness,
    threads,
)
from .inputs import Inputs
from .loop import is_alone

try:
    from . import semaphores
except ImportError:  # Python can be built without them.
    semaphores = None  # type: ignore[assignment]

# The host has the same number.
_DEADLOCK_SIGNAL = 63

# Most scripts import some of these, and each would take a session milliseconds.
_PRELOADED = """
    _strptime collections copy csv dataclasses datetime decimal hashlib io itertools logging math
    pathlib queue random re statistics string textwrap typing uuid zoneinfo
"""

_seeders: list[Callable[[], object]] = []


def prepare(preload: list[str]) -> None:
    """Raises ImportError, naming the module, if one cannot be preloaded."""
    del sys.path[0]
    loops = threads.LoopPerThread()
    startup.install(loops, missing.advice_for)
    paths.install()
    values.simplify = arrays.plain
    streams.restore()
    clock.install()
    entropy.install()
    listings.install()
    archives.install()
    _let_the_host_sleep()
    _ignore_exit_handlers_of_libraries()
    pools.install()
    startup.warm_up()

    for name in (*_PRELOADED.split(), *preload):
        try:
            importlib.import_module(name)
        except BaseException as error:
            raise ImportError(f"cannot preload {name}: {type(error).__name__}: {error}") from None
    _seeders.extend(randomness.find_seeders())
    loops.forget()
    sys.path.insert(0, "")


def serve(descriptor: int) -> NoReturn:
    channel.open(descriptor)
    vars(host).update(write=Inputs(_seeders).write, read=channel.read)
    signal.signal(_DEADLOCK_SIGNAL, threads.raise_deadlock)
    tempfile.tempdir = os.environ["TMPDIR"]
    # Without namespaces, the session's folders have the names that they have in the host.
    if (folder := os.path.dirname(tempfile.tempdir)) != "/":
        paths.hide({folder + "/scratch": ".", folder + "/tmp": "$TMPDIR", folder: ".."})
        folders.root = folder
        if semaphores:
            semaphores.install()
    cell.serve()


def _let_the_host_sleep() -> None:
    """The host refuses at once a sleep that would pass the limit."""
    sleep_here = time.sleep

    @functools.wraps(sleep_here)
    def sleep(seconds: Any, /) -> None:
        is_plain = isinstance(seconds, int | float) and 0 < seconds < 1e9
        if is_plain and channel.is_open() and is_alone() and not _has_children():
            host.request(f"sleep\n{time.monotonic() + float(seconds)!r}")
        else:
            sleep_here(seconds)

    time.sleep = sleep


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _ignore_exit_handlers_of_libraries() -> None:
    """They would run at the end of the cell that imports the library, and later cells need it."""
    register, libraries = atexit.register, (*paths.library_folders(), "<frozen ")

    def register_for_scripts(function: Any, /, *args: Any, **options: Any) -> Any:
        # A script's child does exit, and `multiprocessing` then sends what it has put in queues.
        if channel.is_forked or not sys._getframe(1).f_code.co_filename.startswith(libraries):
            register(function, *args, **options)
        return function

    atexit.register = register_for_scripts
