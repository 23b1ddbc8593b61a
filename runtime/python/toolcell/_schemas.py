"""A tool's definition and validator, from a function's type hints and docstring.

This is the only module that imports pydantic, and is itself imported at the first function.
"""

import contextlib
import functools
import inspect
import json
import operator
import sys
import types
import typing
from collections.abc import Callable, Hashable
from inspect import Parameter
from typing import Any

import pydantic
import typing_extensions
from pydantic.json_schema import GenerateJsonSchema

from . import _docstrings, _native
from ._callables import Options, definition_of, is_async, name_of
from ._errors import CatalogError
from ._values import to_json


class Description:
    """Holds no reference to the function, so that it can be cached for as long as that lives."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self.name = options.get("name", name_of(function))
        self.is_async = is_async(function)
        if self.name == "<lambda>":
            raise CatalogError("a lambda needs a name: use toolcell.tool(function, name=...)")
        try:
            definition = self._read(function, options)
        except (pydantic.PydanticUserError, NameError, TypeError, ValueError) as error:
            raise CatalogError(f"{self.name} cannot be a tool: {error}") from error
        self.catalog = _native.Catalog(to_json([definition]).decode())

    def _read(self, function: Callable[..., Any], options: Options) -> dict[str, Any]:
        source, self._fixed = _unwrap(function)
        signature = inspect.signature(function)
        parameters = [
            parameter
            for parameter in signature.parameters.values()
            if parameter.kind is not Parameter.VAR_POSITIONAL and parameter.name not in self._fixed
        ]
        self._positional = [it.name for it in parameters if it.kind is Parameter.POSITIONAL_ONLY]
        adapter = _adapter([_as_keyword(parameter, source) for parameter in parameters])
        self._validate = adapter.validator.validate_json

        summary, schema = _docstring(source), options.get("input_schema")
        if schema is None:
            summary, notes = _docstrings.split(summary, signature.parameters)
            schema = _input_schema(adapter, notes)
        return definition_of(
            {
                **options,
                "name": self.name,
                "description": options.get("description", summary),
                "input_schema": schema,
                "output_schema": options.get("output_schema") or _output_schema(signature, source),
            }
        )

    def arguments(self, input_json: str) -> tuple[list[Any], dict[str, Any]]:
        try:
            keywords: dict[str, Any] = self._validate(input_json)
        except pydantic.ValidationError as error:
            faults = "; ".join(
                f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']} (got {fault['input']!r:.80})"
                for fault in error.errors()[:5]
            )
            raise ValueError(f"{self.name}() was not called: {faults}") from error
        if self._fixed and (overridden := self._fixed & keywords.keys()):
            raise ValueError(f"{self.name}() does not take `{min(overridden)}`")
        return [keywords.pop(name) for name in self._positional], keywords


def _unwrap(function: Callable[..., Any]) -> tuple[Any, frozenset[str]]:
    """The function as it was written, and the keywords that a `partial` hides from scripts."""
    source = inspect.unwrap(function)
    if isinstance(source, functools.partial):
        inner, fixed = _unwrap(source.func)
        return inner, fixed.union(source.keywords)
    return source, frozenset()


def _resolve(annotation: object, source: Any) -> Any:
    """Evaluates one hint alone, so that an unresolved return type costs only its own schema."""
    if annotation is Parameter.empty:
        return Any
    if not inspect.isroutine(source):
        source = getattr(source, "__init__" if isinstance(source, type) else "__call__", None)
    enclosed: dict[str, Any] = {}
    with contextlib.suppress(TypeError, ValueError):
        enclosed.update(inspect.getclosurevars(source).nonlocals)
    holder = types.SimpleNamespace(__annotations__={"hint": annotation})
    scope = getattr(source, "__globals__", {})
    hint = typing.get_type_hints(holder, scope, enclosed, include_extras=True)["hint"]
    return hint if sys.version_info >= (3, 12) else _with_backported_dicts(hint, {})


def _with_backported_dicts(hint: Any, copies: dict[type, Any]) -> Any:
    """Before Python 3.12, pydantic takes only the `TypedDict` of `typing_extensions`."""
    if typing.is_typeddict(hint):
        if hint not in copies:
            copy = copies[hint] = typing.cast(Any, typing_extensions.TypedDict)(hint.__name__, {})
            for name in ("__doc__", "__module__", "__required_keys__", "__optional_keys__"):
                setattr(copy, name, getattr(hint, name))
            # Filled in afterwards, since a field may refer back to the class.
            for name, field in typing.get_type_hints(hint, include_extras=True).items():
                copy.__annotations__[name] = _with_backported_dicts(field, copies)
        return copies[hint]
    before = hint.__args__ if typing.get_args(hint) else ()
    after = tuple(_with_backported_dicts(argument, copies) for argument in before)
    if after == before:
        return hint
    if isinstance(hint, types.UnionType):
        return functools.reduce(operator.or_, after)
    if isinstance(hint, types.GenericAlias):
        return types.GenericAlias(typing.get_origin(hint), after)
    return hint.copy_with(after)


def _as_keyword(parameter: Parameter, source: Any) -> Parameter:
    parameter = parameter.replace(annotation=_resolve(parameter.annotation, source))
    if parameter.kind is Parameter.VAR_KEYWORD:
        return parameter
    default = parameter.default
    if not isinstance(default, Hashable):
        # Python passes a mutable default itself, where pydantic would pass a copy.
        parameter = parameter.replace(default=pydantic.Field(default_factory=lambda: default))
    return parameter.replace(kind=Parameter.KEYWORD_ONLY)


def _adapter(parameters: list[Parameter]) -> pydantic.TypeAdapter[Any]:
    """Validates a call of a stand-in that gives its arguments back, so none of the tool runs."""

    def arguments(**keywords: Any) -> dict[str, Any]:
        return keywords

    arguments.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    arguments.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return pydantic.TypeAdapter(typing.cast(Any, arguments))


class _Schema(GenerateJsonSchema):
    """Keeps the order of keys, and leaves out titles that only repeat a name."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Any]:
        """JSON has no infinity or NaN. The function gets such a default all the same."""
        written = super().default_schema(schema)
        try:
            json.dumps(written.get("default"), allow_nan=False)
        except ValueError:
            del written["default"]
        return written

    def sort(self, value: Any, parent_key: str | None = None) -> Any:
        return value


def _input_schema(adapter: pydantic.TypeAdapter[Any], notes: dict[str, str]) -> dict[str, Any]:
    schema = adapter.json_schema(schema_generator=_Schema)
    # pydantic is silent about an untyped **kwargs, and silence makes an unknown keyword a typo.
    schema.setdefault("additionalProperties", True)
    for name, field in schema.get("properties", {}).items():
        if field.get("title") == _Schema().get_title_from_name(name):
            del field["title"]
        if notes.get(name):
            field.setdefault("description", notes[name])
    return schema


def _output_schema(signature: inspect.Signature, source: Any) -> dict[str, Any]:
    """It only types the stub, so a return type that has no schema is no fault."""
    with contextlib.suppress(pydantic.PydanticUserError, NameError, TypeError):
        adapter = pydantic.TypeAdapter(_resolve(signature.return_annotation, source))
        return adapter.json_schema(mode="serialization", schema_generator=_Schema)
    return {}


def _docstring(source: Any) -> str:
    if not inspect.isroutine(source) and not isinstance(source, type):
        method = type(source).__call__
        source = method if inspect.isfunction(method) and method.__doc__ else source
    return inspect.getdoc(source) or ""
