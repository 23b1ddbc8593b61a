"""The end of LangChain's chain of `wrap_model_call` middleware.

A middleware is not told what the ones after it do to a request, and there is no hook for that.
"""

import types
from collections.abc import Callable
from typing import Any, TypeVar, cast

from langchain.agents.middleware import ModelRequest

from .._errors import Error

T = TypeVar("T")

_FACTORY = "langchain.agents.factory"
_MODEL_CALLS = ("_execute_model_sync", "_execute_model_async")


def with_last_change(
    handler: Callable[[ModelRequest[Any]], T],
    change: Callable[[ModelRequest[Any]], ModelRequest[Any]],
) -> Callable[[ModelRequest[Any]], T]:
    """A copy of `handler` that applies `change` after all middleware, just before the model."""
    if isinstance(handler, types.FunctionType) and handler.__module__ == _FACTORY:
        if handler.__name__ in _MODEL_CALLS:
            return lambda request: cast(T, handler(change(request)))
        # It runs the later middleware, and gives them the model call as `handler`.
        cells = dict(zip(handler.__code__.co_freevars, handler.__closure__ or (), strict=True))
        if "handler" in cells:
            model_call = with_last_change(cells["handler"].cell_contents, change)
            cells["handler"] = types.CellType(model_call)
            closure = tuple(cells.values())
            return types.FunctionType(handler.__code__, handler.__globals__, closure=closure)
    raise Error(
        "CodeMiddleware cannot tell which tools the middleware after it allows: list it directly "
        "in create_agent(middleware=...), with the LangChain that toolcell's extra asks for"
    )
