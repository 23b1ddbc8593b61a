"""The time that Python-level code sees: real when it is recorded, and the same in a replay.

The rules are those of `engine/clock.rs`. Times are nanoseconds since the Unix epoch.
"""

import ctypes
import datetime
import functools
import gc
import os
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable
from time import monotonic_ns as _real
from typing import Any

from .builtin import like

_WIDEST_TOLERANCE = 10_000_000
# Threads may read the clock more often in a replay than before, and wait for it to move.
_LONGEST_STALL = 2_000_000_000
# Linux's CLOCK_REALTIME_COARSE, from which files get their times. `time` has no name for it.
_FILE_CLOCK = 5

# From the real monotonic clock to our time. None in a replay.
_offset: int | None = time.time_ns() - _real()
# When our monotonic clock read zero.
_zero = _offset or 0
_now = _ordinal = _records_in_cell = _last_moved = 0
# By the clock of files.
_cell_began = 0
_expected: deque[tuple[int, int]] = deque()
# For the host to journal: which reading since the one before, and its time.
readings: list[tuple[int, int]] = []
# The interpreter's caches may still point to these.
_replaced: list[object] = []


def wake(offset: int | None, now: int, zero: int, expected: Any, starts_cell: bool) -> None:
    global _offset, _zero, _now, _ordinal, _records_in_cell, _last_moved, _expected, _cell_began
    # The fork server's time is none of the session's.
    _now = max(_now, now) if zero == _zero else now
    _offset, _zero, _ordinal, _last_moved, _expected = offset, zero, 0, _real(), deque(expected)
    readings.clear()
    if starts_cell:
        _records_in_cell, _cell_began = 0, time.clock_gettime_ns(_FILE_CLOCK)


def is_in_this_cell(file_time: int) -> bool:
    """Whether a file with this time was written since the cell, or its replay, began."""
    return _cell_began <= file_time <= time.clock_gettime_ns(time.CLOCK_REALTIME)


def _read() -> int:
    global _now, _ordinal, _records_in_cell, _last_moved
    real = _real()
    _ordinal += 1
    if _offset is not None:
        behind = real + _offset - _now
        if behind > _WIDEST_TOLERANCE or behind > 1000 + _records_in_cell**2:
            _now = (real + _offset) // 1000 * 1000
            reading, _ordinal, _records_in_cell = (_ordinal, _now), 0, _records_in_cell + 1
            readings.append(reading)
    elif _expected and _expected[0][0] <= _ordinal:
        _ordinal, _last_moved = 0, real
        _now = max(_expected.popleft()[1], _now)
    elif real - _last_moved > _LONGEST_STALL:
        _now, _last_moved = _now + real - _last_moved, real
    _now += 1
    return _now


def _run_freely() -> None:
    """No readings were journalled for a process that the script forks."""
    global _offset
    if _offset is None:
        _offset = _now - _real()


def _seconds() -> float:
    return _read() / 1e9


def _monotonic() -> float:
    return (_read() - _zero) / 1e9


def _monotonic_ns() -> int:
    return _read() - _zero


def _now_by_default(convert: Callable[[float], Any]) -> Callable[..., Any]:
    return lambda seconds=None, /: convert(_seconds() if seconds is None else seconds)


def _datetime_now(cls: Any, tz: Any = None) -> Any:
    return cls.fromtimestamp(_seconds(), tz)


def _datetime_utcnow(cls: Any) -> Any:
    if sys.version_info >= (3, 12):
        advice = "datetime.datetime.utcnow() is deprecated: use datetime.now(datetime.UTC)"
        warnings.warn(advice, DeprecationWarning, stacklevel=2)
    return _datetime_now(cls, datetime.UTC).replace(tzinfo=None)


def _replace_method(owner: type, name: str, function: Any) -> None:
    """A subclass would not do: extensions make and expect the real type, which is immutable."""
    [attributes] = gc.get_referents(vars(owner))
    _replaced.append(attributes[name])
    attributes[name] = classmethod(functools.wraps(getattr(owner, name))(function))
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def install() -> None:
    asctime, strftime = time.asctime, time.strftime
    replacements: dict[str, Callable[..., Any]] = {
        "time": _seconds,
        "time_ns": _read,
        "monotonic": _monotonic,
        "monotonic_ns": _monotonic_ns,
        "perf_counter": _monotonic,
        "perf_counter_ns": _monotonic_ns,
        "ctime": _now_by_default(time.ctime),
        "gmtime": _now_by_default(time.gmtime),
        "localtime": _now_by_default(time.localtime),
        "asctime": lambda *when: asctime(*when or [time.localtime()]),
        "strftime": lambda form, *when: strftime(form, *when or [time.localtime()]),
    }
    for name, function in replacements.items():
        setattr(time, name, like(getattr(time, name), function))
    _replace_method(datetime.datetime, "now", _datetime_now)
    _replace_method(datetime.datetime, "utcnow", _datetime_utcnow)
    _replace_method(datetime.date, "today", lambda cls: cls.fromtimestamp(_seconds()))
    os.register_at_fork(after_in_child=_run_freely)
