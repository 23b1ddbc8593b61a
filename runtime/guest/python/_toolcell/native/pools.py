"""Makes the pools of threads and processes that scripts use work in a session."""

import concurrent.futures.process
import concurrent.futures.thread
import functools
import multiprocessing
import multiprocessing.context
import multiprocessing.util
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

# Those that have asked Python to stop their threads when it exits, as joblib's does too.
_modules = {concurrent.futures.process.__name__, concurrent.futures.thread.__name__}


def install() -> None:
    register = vars(threading)["_register_atexit"]

    def note_module(function: Callable[..., object], /, *args: Any, **options: Any) -> None:
        if isinstance(function, FunctionType):
            _modules.add(function.__module__)
        register(function, *args, **options)

    vars(threading)["_register_atexit"] = note_module
    _always_fork()


def owns(thread: threading.Thread) -> bool:
    """Whether the thread waits for work until Python exits, so that joining it would never end."""
    target = getattr(thread, "_target", None) or type(thread)
    return getattr(target, "__module__", None) in _modules


def _always_fork() -> None:
    """The other methods import the script from its file, which it does not have."""
    contexts = vars(multiprocessing.context)["_concrete_contexts"]
    contexts.update(spawn=contexts["fork"], forkserver=contexts["fork"])
    multiprocessing.set_start_method("fork")
    vars(multiprocessing)["set_start_method"] = functools.partial(
        multiprocessing.set_start_method, force=True
    )
