"""A hash of a session's plain values, by which the host sees that a replay came out differently."""

import sys
from itertools import islice
from typing import Any

# It is taken after every cell, so it looks only at a sample.
_NEWEST_VARIABLES = 100
_FIRST_ITEMS = 4
_FIRST_CHARACTERS = 256
_DEPTH = 2


def digest() -> int:
    scope = getattr(sys.modules.get("__main__"), "__dict__", {})
    values = list(scope.values())[-_NEWEST_VARIABLES:]
    # Python keeps a counter there, which starting bash raises. A replay starts no command.
    if (registry := scope.get("__warningregistry__")) is not None:
        values = [value for value in values if value is not registry]
    # Threads may define variables in any order. Every session has the same hash seed.
    return hash(frozenset(_sample(value, _DEPTH) for value in values))


def _sample(value: Any, depth: int) -> object:
    """Goes by exact types, so that none of the script's code runs."""
    kind = type(value)
    if kind is str or kind is bytes:
        return len(value), hash(value[:_FIRST_CHARACTERS])
    # The hash of a NaN is its address.
    if kind is int or kind is bool or (kind is float and value == value):
        return value
    if depth and (kind is list or kind is tuple or kind is dict):
        items = list(islice(value.values() if kind is dict else value, _FIRST_ITEMS))
        return len(value), *(_sample(item, depth - 1) for item in items)
    return ()
