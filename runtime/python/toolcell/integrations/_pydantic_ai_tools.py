"""The tools of pydantic-ai."""

import asyncio
from typing import Any

from pydantic_ai import (
    AbstractToolset,
    ApprovalRequired,
    CallDeferred,
    Tool,
    ToolDefinition,
    ToolReturn,
)

from .._callables import Options
from .._foreign import ForeignTool, Held, needs_context
from .._native import Call, Reply

_ADAPTER = "pydantic_ai.CodeToolset"


def convert(tool: Tool[Any] | AbstractToolset[Any]) -> ForeignTool:
    if isinstance(tool, AbstractToolset):
        raise needs_context(tool.label, "a toolset lists its tools for each run", _ADAPTER)
    for uses_context, reason in [
        (tool.takes_ctx, "it takes a RunContext"),
        (tool.prepare, "it has a `prepare` function"),
        (tool.args_validator, "it has an `args_validator`"),
    ]:
        if uses_context:
            raise needs_context(tool.name, reason, _ADAPTER)

    async def answer(call: Call, approved: bool) -> Reply:
        arguments = tool.function_schema.validator.validate_json(call.input_json)
        if tool.requires_approval and not approved:
            raise Held
        running = tool.function_schema.call(arguments, None)  # type: ignore[arg-type]
        try:
            return reply_of(call, await asyncio.wait_for(running, tool.timeout))
        except ApprovalRequired:
            raise Held from None
        except CallDeferred:
            return fail_as_deferred(call)
        except asyncio.TimeoutError:
            if tool.timeout is None:  # The tool raised it.
                raise
            return call.time_out()

    options = options_of(tool.tool_def)
    return ForeignTool(options, answer, tool.requires_approval, is_sequential=tool.sequential)


def options_of(tool: ToolDefinition) -> Options:
    hints = tool.annotations
    return Options(
        name=tool.name,
        description=tool.description or "",
        input_schema=tool.parameters_json_schema,
        output_schema=tool.return_schema or {},
        defer_loading=tool.defer_loading,
        read_only=hints is not None and hints.read_only is True,
        destructive=hints is None or hints.destructive is not False,
    )


def fail_as_deferred(call: Call) -> Reply:
    return call.fail(f"{call.name} gives its result later, so scripts cannot call it")


def reply_of(call: Call, value: object) -> Reply:
    return call.reply(value.return_value if isinstance(value, ToolReturn) else value)
