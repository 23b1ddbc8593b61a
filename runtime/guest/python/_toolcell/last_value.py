"""A cell's value as JSON data and as text. Neither fails the cell, or costs much if it is huge."""

import dataclasses
import itertools
import math
import types
from collections import deque
from collections.abc import Collection, Mapping, MappingView, Sequence, Set
from typing import Any

from . import values

# Together they fit the smallest request that a policy allows, which is 1 MiB.
_MOST_DATA = 768 << 10
_MOST_TEXT = 255 << 10
# What hosts' JSON parsers take. Python's stops at 4,300 digits.
_DEEPEST = 100
_MOST_BITS = 14_000

# An array's items are slow to convert, so each counts as several.
_ARRAY_ITEM_SIZE = 4

_OUTLINE_SIZE = 4000
_OUTLINE_DEPTH = 8
_OUTLINE_ITEMS = 20
_OUTLINE_STRING = 200

_SMALL = frozenset([float, bool, type(None)])
_TEXTS = (str, bytes, bytearray, memoryview)


def render(value: Any, wants_text: bool) -> tuple[str, str]:
    """The JSON and the text, each "" if there is none."""
    try:
        size, is_data = _measure(value)
    except Exception:
        size, is_data = 0, False
    return _json(value) if is_data else "", _text(value, size) if wants_text else ""


def _measure(value: Any) -> tuple[int, bool]:
    """The least length of its JSON, counted up to the limit, and whether to try writing that."""
    size, is_data = 0, True
    level = [value]
    for _ in range(_DEEPEST):
        inner: list[Any] = []
        for item in level:
            kind = type(item)
            if kind in _SMALL:
                size += 2
            elif isinstance(item, _TEXTS):
                size += len(item)
            elif isinstance(item, int):
                size += item.bit_length() // 4
                is_data &= item.bit_length() <= _MOST_BITS
            elif (parts := item if kind is dict or kind is list else _parts(item)) is None:
                # Other iterables may never end, or do something as they go.
                is_data &= not hasattr(kind, "__iter__")
            else:
                size += 2 * len(parts)
                if size <= _MOST_DATA:
                    inner += parts
                    if isinstance(parts, Mapping):
                        inner += parts.values()
            if size > _MOST_DATA:
                return size, False
        if not inner:
            return size, is_data
        level = inner
    return _MOST_DATA, False


def _parts(value: Any) -> Collection[Any] | None:
    if isinstance(value, range):
        return value[:_MOST_DATA]  # A longer one may have no `len`.
    if isinstance(value, Mapping | Sequence | Set | MappingView | deque):
        return value  # type: ignore[return-value]
    if isinstance(value, types.SimpleNamespace):
        return vars(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if _is_array(value):
        return range(min(_ARRAY_ITEM_SIZE * math.prod(value.shape), _MOST_DATA))
    return None


def _is_array(value: Any) -> bool:
    """These have a short `repr` however large they are, and `values` knows their data."""
    return (
        type(value).__module__.partition(".")[0] in ("numpy", "pandas", "polars", "pyarrow")
        and hasattr(value, "shape")
        and (hasattr(value, "dtype") or hasattr(value, "columns"))
    )


def _json(value: Any) -> str:
    try:
        json = values.encode(value)
        return json if len(json.encode()) <= _MOST_DATA else ""
    except Exception:
        return ""


def _text(value: Any, size: int) -> str:
    try:
        if isinstance(value, str) and value:
            text = value
        elif size <= _MOST_TEXT or isinstance(value, range) or _is_array(value):
            text = repr(value)
        else:
            text = _Outline().of(value, 0)
    except Exception:
        return f"<{type(value).__name__} that cannot be shown>"
    half = _MOST_TEXT // 2 - 64
    encoded = text[: _MOST_TEXT + 1].encode(errors="backslashreplace")
    if len(encoded) <= _MOST_TEXT:
        return encoded.decode()
    end = text[-half:].encode(errors="backslashreplace")[-half:]
    parts = (encoded[:half], b"\n[... cut: print less ...]\n", end)
    return b"".join(parts).decode(errors="ignore")


class _Outline:
    """The start of a value that is too large to show, with the counts of what is left out."""

    def __init__(self) -> None:
        self._room = _OUTLINE_SIZE

    def of(self, value: Any, depth: int) -> str:
        parts = None if isinstance(value, _TEXTS) else _parts(value)
        if parts is None or isinstance(parts, range):
            text = _short(value)
            self._room -= len(text) + 2
            return text
        shown = []
        for part in itertools.islice(parts, _OUTLINE_ITEMS if depth < _OUTLINE_DEPTH else 0):
            if self._room <= 0:
                break
            self._room -= 2
            shown.append(self.of(part, depth + 1))
            if isinstance(parts, Mapping):
                shown[-1] += f": {self.of(parts[part], depth + 1)}"
        if len(parts) > len(shown):
            shown.append(f"... {len(parts) - len(shown)} more cut")
        opening, closing = "{}" if isinstance(parts, Mapping | Set) else "[]"
        return opening + ", ".join(shown) + closing


def _short(value: Any) -> str:
    if isinstance(value, int) and value.bit_length() > _MOST_BITS:
        return f"<an integer of {value.bit_length()} bits>"
    if isinstance(value, _TEXTS) and len(value) > _OUTLINE_STRING:
        return f"{value[:_OUTLINE_STRING]!r}... {len(value) - _OUTLINE_STRING} more cut"
    return repr(value)[:_OUTLINE_STRING]
