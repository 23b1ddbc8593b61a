"""Makes the system calls that the host has prepared. `step.rs` is the other end."""

import ctypes
import os
from typing import Any

LIBC = ctypes.CDLL(None, use_errno=True)
_syscall = LIBC.syscall
_syscall.restype = ctypes.c_long

_INSTRUCTION_BYTES = 8


class RefusedError(Exception):
    """The kernel refused a step."""


class _Filter(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


class Step:
    def __init__(
        self,
        what: str,
        number: int,
        arguments: list[dict[str, Any]],
        optional: bool,
        opens: bool,
    ) -> None:
        self._what, self._optional, self.opens = what, optional, opens
        self._values = [ctypes.c_long(number), *(_value(**argument) for argument in arguments)]

    def run(self, **named: int) -> int:
        values = [ctypes.c_long(named[it]) if type(it) is str else it for it in self._values]
        result: int = _syscall(*values)
        if result < 0 and not self._optional:
            raise RefusedError(f"cannot {self._what}: {os.strerror(ctypes.get_errno())}")
        return result


def _value(kind: str, value: Any = None) -> Any:
    if kind == "number":
        return ctypes.c_long(value)
    if kind == "bytes":
        return bytes.fromhex(value)
    if kind == "filter":
        instructions = bytes.fromhex(value)
        return ctypes.pointer(_Filter(len(instructions) // _INSTRUCTION_BYTES, instructions))
    return kind


def parse(steps: list[dict[str, Any]]) -> list[Step]:
    return [Step(**step) for step in steps]


def run(steps: list[Step], ruleset: int = -1) -> None:
    opened = -1
    for step in steps:
        result = step.run(opened=opened, ruleset=ruleset)
        if step.opens:
            opened = result
