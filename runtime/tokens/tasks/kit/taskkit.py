"""What a task file imports: a seeded generator, and ways to define tools."""

import inspect
import random
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any

Json = dict[str, Any]

rng = random.Random(0)
"""Seeded before the task is loaded. Draw all data from it."""

definitions: dict[str, Json] = {}
actions: set[str] = set()
requested_size: int | None = None

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", types.NoneType: "null"}


def size(default: int) -> int:
    """How much data to make: `default`, except while a break-even point is measured."""
    return default if requested_size is None else requested_size


def declare(tools: Iterable[Json]) -> None:
    """Adds tools as JSON definitions. A call goes to the task's function of the same name."""
    definitions.update((entry.get("function", entry)["name"], entry) for entry in tools)


def tool[F: Callable[..., Any]](function: F) -> F:
    """Defines a tool by the function's name, docstring and annotations."""
    hints = typing.get_type_hints(function, include_extras=True)
    result = hints.pop("return", str)
    parameters = inspect.signature(function).parameters
    required = [name for name, it in parameters.items() if it.default is it.empty]
    if untyped := parameters.keys() - hints.keys():
        raise TypeError(f"{function.__name__}: annotate {', '.join(sorted(untyped))}")
    for name, parameter in parameters.items():
        # `x: T | None = None` means that x may be left out, which needs no `null` in the schema.
        if parameter.default is None and typing.get_args(hints[name])[1:] == (types.NoneType,):
            hints[name] = typing.get_args(hints[name])[0]
    definition = {
        "name": function.__name__,
        "description": " ".join((function.__doc__ or "").split()),
        "input_schema": _object(hints, required),
    }
    if result is not str:
        definition["output_schema"] = _schema(result)
    declare([definition])
    return function


def action[F: Callable[..., Any]](function: F) -> F:
    """A tool that changes something. Its calls must be those of `expected_actions()`."""
    actions.add(function.__name__)
    return function if function.__name__ in definitions else tool(function)


def examples(function: Callable[..., Any], *inputs: Json) -> None:
    """Gives a tool its `input_examples`."""
    definitions[function.__name__]["input_examples"] = list(inputs)


def _object(fields: Json, required: list[str]) -> Json:
    properties = {name: _schema(hint) for name, hint in fields.items()}
    schema = {"type": "object", "properties": properties}
    return {**schema, "required": required} if required else schema


def _schema(hint: Any) -> Json:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint in _SCALARS:
        return {"type": _SCALARS[hint]}
    if origin is typing.Annotated:
        return {**_schema(arguments[0]), "description": arguments[1]}
    if origin is typing.NotRequired:
        return _schema(arguments[0])
    if origin is typing.Literal:
        return {"type": _SCALARS[type(arguments[0])], "enum": list(arguments)}
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [_schema(it) for it in arguments]}
    if origin is list:
        return {"type": "array", "items": _schema(arguments[0])}
    if origin is dict:
        return {"type": "object", "additionalProperties": _schema(arguments[1])}
    if hint is Any:
        return {}
    if typing.is_typeddict(hint):
        fields = typing.get_type_hints(hint, include_extras=True)
        return _object(fields, [name for name in fields if name in hint.__required_keys__])
    raise TypeError(f"{hint!r} has no JSON Schema here: define the tool with declare()")
