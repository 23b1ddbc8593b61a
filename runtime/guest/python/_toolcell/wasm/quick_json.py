"""Has the host do the work of `json` for plain data. `engine/wasm/json_calls.rs` is the other end.

Whatever the host might not do exactly is left to the library, and so is every error.
"""

import functools
import json
import marshal
import struct
from os import read, write
from typing import Any

from .. import host

_LOADS, _DUMPS = host.CHANNEL + 1, host.CHANNEL + 2
# Shorter text is as quick to parse here.
_SHORTEST_SENT = 400
_LOADS_OPTIONS = frozenset(json.loads.__kwdefaults__ or ())

_NO_INDENT = 255
_SEPARATORS = {(",", ":"): (0, 0), (",", ": "): (0, 1), (", ", ":"): (1, 0), (", ", ": "): (1, 1)}
_KNOWN = struct.pack("<9I", *map(id, (dict, list, tuple, str, int, float, None, True, False)))
_address = struct.Struct("<I").pack
_style_words = struct.Struct("<5I").pack

_library_loads, _library_dumps = json.loads, json.dumps


def install() -> None:
    json.loads = functools.update_wrapper(loads, _library_loads)
    json.dumps = functools.update_wrapper(dumps, _library_dumps)


def loads(s: Any, **options: Any) -> Any:
    if type(s) is str and (not options or _are_unset(options)):
        try:
            if len(s) < _SHORTEST_SENT:
                value, end = host.scan(s, 0)
                if end == len(s):
                    return value
            elif answer := _ask(_LOADS, s.encode()):
                return marshal.loads(answer)
        except (StopIteration, ValueError, MemoryError, RecursionError):
            answer = b""  # The library may need the room.
    return _library_loads(s, **options)


def dumps(obj: Any, **options: Any) -> str:
    return _plain_text(obj, options) or _library_dumps(obj, **options)


def _are_unset(options: dict[str, Any]) -> bool:
    """As `json.load` passes them."""
    return all(value is None and name in _LOADS_OPTIONS for name, value in options.items())


def _plain_text(value: Any, options: dict[str, Any]) -> str:
    style = _style(**options) if options else _DEFAULT_STYLE
    try:
        return _ask(_DUMPS, _address(id(value)) + style).decode() if style else ""
    except MemoryError:
        return ""


def _style(
    *,
    indent: Any = None,
    separators: Any = None,
    ensure_ascii: Any = True,
    sort_keys: Any = False,
    default: Any = None,  # Plain data never calls it.
    **others: Any,
) -> bytes:
    if others or type(ensure_ascii) is not bool or type(sort_keys) is not bool:
        return b""
    if indent is not None and not (type(indent) is int and 0 <= indent <= 16):
        return b""
    if separators is None:
        separators = (", " if indent is None else ",", ": ")
    if type(separators) is not tuple or set(map(type, separators)) != {str}:
        return b""
    if (spaces := _SEPARATORS.get(separators)) is None:
        return b""
    width = _NO_INDENT if indent is None else indent
    return _KNOWN + _style_words(width, *spaces, ensure_ascii, sort_keys)


_DEFAULT_STYLE = _style()


def _ask(descriptor: int, request: bytes) -> bytes:
    """Empty if the host has no answer, or if a finalizer took it by using `json` meanwhile."""
    size = write(descriptor, request)
    del request
    return read(descriptor, size) if size else b""
