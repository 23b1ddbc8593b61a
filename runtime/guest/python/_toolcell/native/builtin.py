"""Python functions that take the place of built-in ones."""

import functools
from collections.abc import Callable
from typing import Any


class _Builtin(staticmethod):  # type: ignore[type-arg]
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self

    def __reduce__(self) -> str:
        return self.__name__


def like(original: Callable[..., Any], replacement: Callable[..., Any]) -> Callable[..., Any]:
    """As the original, it is not bound when it is a class attribute, and is pickled by name."""
    return _Builtin(functools.wraps(original)(replacement))
