"""The one door to the host: a descriptor that takes a request and gives its answer.

A request is a verb and its fields, a line each. Writing one parks the whole interpreter until the
host has answered, and returns the answer's size. The answer is JSON; the texts that it announces
are read after it.
"""

import json
from os import read, write
from typing import Any

DOOR = 1 << 30

_scan = json.JSONDecoder().scan_once  # type: ignore[attr-defined]


def request(text: str) -> Any:
    size = write(DOOR, text.encode())
    return _scan(read(DOOR, size).decode(), 0)[0] if size else None


def announced_text(size: int) -> str:
    return read(DOOR, size).decode() if size else ""
