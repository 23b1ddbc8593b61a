"""Python values to JSON text and back."""

import dataclasses
import datetime
import enum
import json
import os
import types
import uuid
from collections import UserString
from collections.abc import Callable, Iterable, Mapping, Set
from decimal import Decimal
from fractions import Fraction
from json.encoder import c_make_encoder, encode_basestring  # type: ignore[attr-defined]
from typing import Any

from . import host


class _Digits(str):
    """A number that goes into JSON exactly as it is written."""


class _HasDecimalError(Exception):
    pass


def _unchanged(value: Any) -> Any:
    return value


# Simplifies the values of packages that an engine may have, and returns any other as it is.
simplify: Callable[[Any], Any] = _unchanged


def _convert(value: Any) -> Any:
    if (simpler := simplify(value)) is not value:
        return simpler
    match value:
        case datetime.date() | datetime.time():
            return value.isoformat()
        case Decimal():
            raise _HasDecimalError
        case Fraction():
            return float(value)
        case enum.Enum():
            return value.value
        case uuid.UUID() | os.PathLike() | UserString():
            return str(value)
        case Mapping():
            return dict(value)
        case types.SimpleNamespace():
            return vars(value)
        case set() | frozenset():
            return _in_stable_order(value)
        case _ if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        case Iterable() if (
            not isinstance(value, bytes | bytearray | memoryview) and iter(value) is not value
        ):
            return list(value)
    advice = " (is an `await` missing?)" if isinstance(value, types.CoroutineType) else ""
    raise TypeError(f"a value of type {type(value).__name__} cannot be written as JSON{advice}")


def _in_stable_order(items: Set[Any]) -> list[Any]:
    try:
        return sorted(items)
    except TypeError:
        return list(items)


def _convert_with_decimals(value: Any) -> Any:
    if not isinstance(value, Decimal):
        return _convert(value)
    return _Digits(value) if value.is_finite() else float(value)


def _quote_unless_digits(text: str) -> str:
    return str(text) if type(text) is _Digits else encode_basestring(text)


def _encoder(convert: Any, quote: Any, colon: str, comma: str) -> Any:
    return c_make_encoder(None, convert, quote, None, colon, comma, False, False, False)


_compact = _encoder(_convert, encode_basestring, ":", ",")


def encode(value: Any, spaced: bool = False) -> str:
    """Raises TypeError or ValueError for what JSON cannot hold."""
    try:
        return _encode(value, spaced)
    except TypeError as error:
        if simplify is _unchanged or not str(error).startswith("keys must be"):
            raise
    return _encode(_with_simple_keys(value), spaced)


def _encode(value: Any, spaced: bool) -> str:
    try:
        if not spaced:
            try:
                return "".join(_compact(value, 0))
            except _HasDecimalError:
                pass
        separators = (": ", ", ") if spaced else (":", ",")
        return "".join(
            _encoder(_convert_with_decimals, _quote_unless_digits, *separators)(value, 0)
        )
    except RecursionError:
        raise ValueError("it contains itself, or is nested too deeply") from None


def _with_simple_keys(value: Any) -> Any:
    """The encoder converts values, but not keys."""
    value = simplify(value)
    if isinstance(value, dict):
        return {_simple_key(key): _with_simple_keys(item) for key, item in value.items()}
    return [*map(_with_simple_keys, value)] if isinstance(value, list | tuple) else value


def _simple_key(key: Any) -> Any:
    simpler = simplify(key)
    is_date = isinstance(simpler, datetime.date) and type(key).__module__ != "datetime"
    return simpler.isoformat() if is_date else simpler


class Record(dict[str, Any]):
    """A JSON object whose keys are also attributes."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"no field {name!r}; the fields are {list(self)}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


class _RecordWithMethodNames(Record):
    """Has a key such as "items", so `order.items` is the field and `order.items()` the method."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        found = super().__getattribute__(name)
        if name not in _DICT_METHODS or name not in self:
            return found
        field = self[name]
        if type(field) in (Record, _RecordWithMethodNames, dict, list, tuple, str, int, float):
            kind = type(field)
            members = {
                "__call__": staticmethod(found),
                "__reduce_ex__": lambda this, _: (kind, (kind(this),)),
            }
            field = self[name] = type(kind.__name__, (kind,), members)(field)
        elif not callable(field):
            return _CallableConstant(field, found)
        return field


class _CallableConstant:
    """Stands for None or a bool, which cannot be subclassed."""

    def __init__(self, value: Any, method: Callable[..., Any]) -> None:
        self._value, self._method = value, method

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._method(*args, **kwargs)

    def __bool__(self) -> bool:
        return bool(self._value)

    def __eq__(self, other: object) -> bool:
        return bool(self._value == other)

    def __repr__(self) -> str:
        return repr(self._value)


_DICT_METHODS = frozenset(name for name in vars(dict) if not name.startswith("_"))


def _record(fields: dict[str, Any]) -> Record:
    return Record(fields) if _DICT_METHODS.isdisjoint(fields) else _RecordWithMethodNames(fields)


def _as_text(text: str) -> str:
    """A JSON string is the text that it holds, as it would be in a `tool_result`."""
    return _decode(text) if text.startswith('"') else text


def _decode(text: str) -> Any:
    """The host has checked the text and trimmed it."""
    return host.scan(text, 0)[0]


DECODERS: dict[str, Callable[[str], Any]] = {
    "values": _decode,
    "hosted": _as_text,
    "blocking": json.JSONDecoder(object_hook=_record).decode,
}
