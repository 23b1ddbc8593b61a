"""The channel to the host: a descriptor that takes a request and gives its answer.

A request is a verb and its fields, a line each. Writing one suspends the whole interpreter until
the host has answered, and returns the answer's size. The answer is JSON; the texts that it
announces are read after it. On the native engine, `native.channel` supplies `write` and `read`.
"""

import json
import marshal
from os import read, write
from typing import Any

CHANNEL = 1 << 30

scan = json.JSONDecoder().scan_once  # type: ignore[attr-defined]


def request(text: str) -> Any:
    size = write(CHANNEL, text.encode())
    return scan(read(CHANNEL, size).decode(), 0)[0] if size else None


def announced_text(size: int) -> str:
    return read(CHANNEL, size).decode() if size else ""


def announced_reply(kind: str, size: int) -> tuple[str, Any]:
    """The host sends some JSON in a form that is quicker to load."""
    if kind == "marshal":
        return "value", marshal.loads(read(CHANNEL, size))
    return kind, read(CHANNEL, size).decode() if size else ""
