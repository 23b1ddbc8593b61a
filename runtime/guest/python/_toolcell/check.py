"""Stops a cell that must fail before its first call of a tool that is not read-only.

Quick looks come first: the host's at the text for arguments, and ours at the bytecode for names
and modules. Only a cell that they doubt pays for `certain`, which reads the syntax tree.
"""

import asyncio
import builtins
import itertools
import opcode
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from . import advice, calls, certain, host, source
from .closing import Compiled

_NOTE = "toolcell: that line must fail, so the script was stopped before any call that writes."

_LONGEST_CHECKED = 100_000
# Past this many names, an instruction no longer holds its whole argument.
_MOST_NAMES = 127

_LOAD_NAME, _LOAD_GLOBAL, _IMPORT = map(
    opcode.opmap.get, ("LOAD_NAME", "LOAD_GLOBAL", "IMPORT_NAME")
)
_STORES = (opcode.opmap["STORE_NAME"], opcode.opmap["STORE_GLOBAL"])
_USES_NAME = bytes(code in (_LOAD_NAME, _LOAD_GLOBAL, _IMPORT, *_STORES) for code in range(256))


class Stopped(asyncio.CancelledError):
    """Unwinds the script as a cancellation does, so `except Exception` does not hold it up."""


class Check:
    def __init__(self, compiled: Compiled, filename: str) -> None:
        self._compiled, self._filename = compiled, filename
        self._read_only: set[str] = set()
        self.failure: certain.Failure | None = None
        if len(source.cells[filename]) <= _LONGEST_CHECKED:
            calls.before_call = self._before_call

    def _before_call(self, name: str) -> None:
        if self.failure is None:
            if name in self._read_only:
                return
            may_misfit = host.request(f"screen\n{name}\n{source.cells[self._filename]}")
            if may_misfit is None:
                self._read_only.add(name)
                return
            self.failure = self.failure or self._find(may_misfit)
            if self.failure is None:
                calls.before_call = None
                return
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
        raise Stopped

    def _find(self, may_misfit: bool) -> certain.Failure | None:
        scope = vars(sys.modules["__main__"])
        try:
            if may_misfit or _may_lack_a_name(self._compiled, scope):
                return certain.first_failure(self._filename, scope, _running_lines(self._filename))
        except Exception:
            pass  # As when memory or the stack runs out. Nothing is certain then.
        return None

    def report(self) -> None:
        assert self.failure
        error, places = self.failure
        frames = [(self._filename, line, function, None) for function, line in places]
        lines = [
            "Traceback (most recent call last):\n",
            *traceback.StackSummary.from_list(frames).format(),
            *traceback.format_exception_only(error),
        ]
        print(*lines, sep="", end="", file=sys.stderr)
        advice.give(error)
        print(_NOTE, file=sys.stderr)


def _may_lack_a_name(compiled: Compiled, scope: dict[str, Any]) -> bool:
    stored: set[str] = set()
    known = vars(builtins)
    codes = [code for code in compiled if code]
    top_level = len(codes)
    for index, code in enumerate(codes):
        codes += [constant for constant in code.co_consts if type(constant) is CodeType]
        if not (names := code.co_names):
            continue
        if len(names) > _MOST_NAMES:
            return True
        raw = code.co_code
        instructions = itertools.compress(memoryview(raw).cast("H"), raw[::2].translate(_USES_NAME))
        for instruction in dict.fromkeys(instructions):
            operation = instruction & 0xFF
            name = names[instruction >> (9 if operation == _LOAD_GLOBAL else 8)]
            if operation in _STORES:
                if index < top_level:
                    stored.add(name)
            elif operation == _IMPORT:
                if name not in sys.modules and certain.missing_module(name):
                    return True
            elif name not in stored and name not in scope and name not in known:
                return True
    return False


def _running_lines(filename: str) -> dict[str, int]:
    """The line that each function of the cell has reached: on the way here, or in its one call."""
    own_stack = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return _lone_lines(_live_frames(), filename) | _lone_lines(own_stack, filename)


def _lone_lines(frames: Iterator[FrameType], filename: str) -> dict[str, int]:
    by_name = defaultdict(set)
    for frame in frames:
        if frame.f_code.co_filename == filename:
            by_name[frame.f_code.co_qualname].add(frame)
    return {name: live.pop().f_lineno or 0 for name, live in by_name.items() if len(live) == 1}


def _live_frames() -> Iterator[FrameType]:
    for innermost in sys._current_frames().values():
        yield from (frame for frame, _ in traceback.walk_stack(innermost))
    for task in asyncio.all_tasks():
        waiting: Any = task.get_coro()
        while frame := getattr(waiting, "cr_frame", None):
            yield frame
            waiting = waiting.cr_await
