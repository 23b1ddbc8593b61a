"""Python functions as tools."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import types
import weakref
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from ._callables import Options, is_async, name_of
from ._foreign import FrameworkTool, recognise
from ._threads import in_thread

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._native import Call
    from ._schemas import Description

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = "__toolcell_options__"


@overload
def tool(function: F, /, **options: Unpack[Options]) -> F: ...
@overload
def tool(function: FrameworkTool, /, **options: Unpack[Options]) -> FrameworkTool: ...
@overload
def tool(**options: Unpack[Options]) -> Callable[[F], F]: ...
def tool(function: Any = None, /, **options: Unpack[Options]) -> Any:
    """Sets what a function's signature and docstring do not say. Plain functions need none of it.

    Args:
        name: The name that calls carry, in place of the function's.
        description: In place of the docstring.
        input_schema: In place of the schema from the type hints.
        output_schema: In place of the schema from the return type.
        examples: Sample inputs, which the model sees as calls.
        allowed_callers: Any of "direct" and "code_execution_20260120".
        defer_loading: Keeps the tool out of the prompt, to be found by search.
        read_only: Tells policies that it changes nothing.
        destructive: False tells policies that it only adds.
    """
    if unknown := options.keys() - Options.__optional_keys__:
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"tool() has no option {min(unknown)!r}; it takes {known}")
    if function is None:
        return lambda function: tool(function, **options)
    if (foreign := recognise(function)) is not None:
        return dataclasses.replace(foreign, options={**foreign.options, **options})
    if not callable(function):
        raise TypeError(f"tool() takes a function, not {function!r}; give a name as name=")

    # A wrapper carries the options, so one function can be several tools.
    async def call_async(*args: Any, **keywords: Any) -> Any:
        return await function(*args, **keywords)

    def call(*args: Any, **keywords: Any) -> Any:
        return function(*args, **keywords)

    wrapper = functools.update_wrapper(
        call_async if is_async(function) else call, function, updated=()
    )
    wrapper.__name__ = name_of(function)
    setattr(wrapper, _OPTIONS, {**getattr(function, _OPTIONS, {}), **options})
    return wrapper


# By identity, since callables need not be hashable. An entry goes when its function does.
_descriptions: dict[tuple[int, bool], Description] = {}


def describe(function: Callable[..., Any]) -> Description:
    """What the signature says, worked out once for each function."""
    # A bound method is made anew at each look-up, but all of them have one signature.
    owner = function.__func__ if isinstance(function, types.MethodType) else function
    key = (id(owner), owner is function)
    if (description := _descriptions.get(key)) is None:
        from ._schemas import Description

        source = function.func if isinstance(function, functools.partial) else function
        description = Description(function, getattr(source, _OPTIONS, Options()))
        try:
            weakref.finalize(owner, _descriptions.pop, key, None).atexit = False
        except TypeError:
            return description
        _descriptions[key] = description
    return description


def invoke(function: Callable[..., Any], description: Description, call: Call) -> Awaitable[Any]:
    """Calls the function with the call's input, converted to the types that it asks for."""
    args, keywords = description.arguments(call.input_json)
    if description.is_async:
        return cast(Awaitable[Any], function(*args, **keywords))
    return _call_blocking(functools.partial(function, *args, **keywords))


def call_back(function: Callable[[Call], Any], call: Call) -> Awaitable[Any]:
    """Calls a handler or an approver, which may be async or may block."""
    if is_async(function):
        return cast(Awaitable[Any], function(call))
    return _call_blocking(functools.partial(function, call))


async def _call_blocking(function: Callable[[], Any]) -> Any:
    value = await in_thread(functools.partial(_exhaust, function))
    if isinstance(value, types.AsyncGeneratorType):
        return [item async for item in value]
    # A lambda or a decorator can hide an async function.
    return await value if inspect.isawaitable(value) else value


def _exhaust(function: Callable[[], Any]) -> Any:
    """A generator's body must run on the thread too, and not when its result is serialised."""
    value = function()
    return list(value) if isinstance(value, types.GeneratorType) else value
