"""Gives `multiprocessing` its locks and shared values where a session has no `/dev/shm`.

Its processes are always forks, so they can inherit what they would otherwise find by name.
"""

import ctypes
import mmap
import multiprocessing.heap
import multiprocessing.synchronize
import types
from typing import Any

_REAL: Any = vars(multiprocessing.synchronize)["_multiprocessing"].SemLock
_LIBC = ctypes.CDLL(None)
_BETWEEN_PROCESSES = 1


class _Unnamed(_REAL):  # type: ignore[misc]
    memory: mmap.mmap

    def __new__(cls, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> "_Unnamed":
        memory = mmap.mmap(-1, mmap.PAGESIZE)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        if _LIBC.sem_init(ctypes.c_void_p(address), _BETWEEN_PROCESSES, value) != 0:
            raise ValueError(f"a semaphore cannot start at {value}")
        semaphore: _Unnamed = cls._rebuild(address, kind, maxvalue, None)
        semaphore.memory = memory
        return semaphore


def install() -> None:
    """Not for the fork server, where sessions would share what a preload made.

    Other users of `SemLock` pass its name to new programs, so they must find that it fails.
    """
    vars(multiprocessing.synchronize)["_multiprocessing"] = types.SimpleNamespace(SemLock=_Unnamed)
    vars(multiprocessing.heap.Arena)["_dir_candidates"].clear()
