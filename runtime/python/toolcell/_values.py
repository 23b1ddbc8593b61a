"""Values as JSON."""

import json
from collections.abc import Mapping

from ._errors import CatalogError


class Caller(dict[str, str]):
    """The cell that a call came from. As a dict, it is the `caller` of a `tool_use` block."""

    @property
    def type(self) -> str:
        """The version of code execution."""
        return self["type"]

    @property
    def tool_id(self) -> str:
        """The id that the cell was started with."""
        return self["tool_id"]


def to_json(value: object) -> bytes:
    """Serialises as pydantic does: models, dataclasses, dates, decimals, sets and the rest."""
    import pydantic_core as core

    try:
        return core.to_json(value, by_alias=True, fallback=_convert)
    except ValueError as error:
        if "surrogates not allowed" not in str(error):
            raise
        # File names and cut text can hold lone surrogates, which only escapes can carry.
        return json.dumps(value, separators=(",", ":"), default=core.to_jsonable_python).encode()


def definitions_json(definitions: list[object]) -> str:
    try:
        return json.dumps(definitions, default=_convert)
    except (TypeError, ValueError) as error:
        raise CatalogError(f"a tool's definition is not JSON: {error}") from error


def _convert(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range | type({}.keys()) | type({}.values()) | type({}.items())):
        return list(value)
    # The arrays and numbers of numpy, and the array module.
    if callable(tolist := getattr(value, "tolist", None)):
        return tolist()
    raise TypeError(f"JSON has no form for a value of type {type(value).__name__}")
