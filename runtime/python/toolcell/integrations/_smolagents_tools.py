"""The tools of smolagents."""

import functools
from typing import Any

from .._callables import Options
from .._errors import CatalogError
from .._foreign import ForeignTool
from .._native import Call, Reply
from .._threads import in_thread

_JSON_TYPES = {"array", "boolean", "integer", "null", "number", "object", "string"}
_AGENT_INPUTS = {"task": {"type": "string", "description": "What to do, in full."}}


def convert(tool: Any) -> ForeignTool:
    """It takes an agent too, which has `inputs` only once another agent manages it."""
    if not (tool.name and tool.description is not None):
        raise CatalogError(f"a {type(tool).__name__} needs a name and a description to be a tool")
    inputs = getattr(tool, "inputs", _AGENT_INPUTS)

    async def answer(call: Call, approved: bool) -> Reply:
        return call.reply(await in_thread(functools.partial(tool, **call.input)))

    options = Options(
        name=tool.name,
        description=tool.description,
        input_schema={
            "type": "object",
            "properties": {name: _as_json_schema(it) for name, it in inputs.items()},
            "required": [name for name, it in inputs.items() if not it.get("nullable")],
            "additionalProperties": False,
        },
        output_schema=getattr(tool, "output_schema", None)
        or _as_json_schema({"type": getattr(tool, "output_type", "string")}),
    )
    return ForeignTool(options, answer)


def _as_json_schema(schema: Any) -> Any:
    """smolagents adds `nullable`, and types such as "any" and "image"."""
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    is_nullable, named = schema.pop("nullable", False), schema.pop("type", "any")
    types = [named] if isinstance(named, str) else list(named)
    if _JSON_TYPES.issuperset(types):
        types += ["null"] if is_nullable and "null" not in types else []
        schema["type"] = types if len(types) > 1 else types[0]
    if is_nullable and "enum" in schema:
        schema["enum"] = [*schema["enum"], None]
    for key in schema.keys() & {"items", "additionalProperties"}:
        schema[key] = _as_json_schema(schema[key])
    for key in schema.keys() & {"anyOf", "prefixItems"}:
        schema[key] = [*map(_as_json_schema, schema[key])]
    if "properties" in schema:
        schema["properties"] = {k: _as_json_schema(it) for k, it in schema["properties"].items()}
    return schema
