"""The function tools of the OpenAI Agents SDK."""

import copy
import inspect
from collections.abc import Iterator
from typing import Any

from agents import (
    FunctionTool,
    ToolInputGuardrailData,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputGuardrailData,
    ToolOutputGuardrailTripwireTriggered,
    ToolTimeoutError,
)
from agents.function_schema import function_schema
from agents.tool import (
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval

from .._callables import Options
from .._errors import CatalogError
from .._foreign import ForeignTool, Held, needs_context
from .._native import Call, Reply

_ADAPTER = "openai_agents.code_tool"


class _NoRun(ToolContext[Any]):
    """A guard that reads the context must fail, and not take `None` for an answer."""

    @property
    def context(self) -> Any:
        raise needs_context(self.tool_name, "it reads `context`", _ADAPTER)

    @context.setter
    def context(self, value: Any) -> None:
        pass


def convert(tool: FunctionTool) -> ForeignTool:
    if callable(tool.is_enabled):
        raise needs_context(tool.name, "its `is_enabled` is a function", _ADAPTER)
    if tool._is_agent_tool:
        raise needs_context(tool.name, "it runs an agent", _ADAPTER)
    if _takes_context(tool):
        raise needs_context(tool.name, "it takes one as an argument", _ADAPTER)

    async def answer(call: Call, approved: bool) -> Reply:
        if tool.is_enabled is not True:
            return call.fail(f"{call.name} is disabled")
        context = _NoRun(
            None, tool_name=tool.name, tool_call_id=call.id, tool_arguments=call.input_json
        )
        return await invoke(tool, context, call, approved)

    is_enabled = bool(tool.is_enabled) and allows_scripts(tool)
    return ForeignTool(options_of(tool), answer, bool(tool.needs_approval), is_enabled)


def allows_scripts(tool: FunctionTool) -> bool:
    return tool.allowed_callers is None or "programmatic" in tool.allowed_callers


def _takes_context(tool: FunctionTool) -> bool:
    """The context is the one parameter that the schema leaves out."""
    function = getattr(tool, "__wrapped__", None)
    count = len(inspect.signature(function).parameters) if function else 0
    return count > len(tool.params_json_schema.get("properties", {}))


def _input_schema(tool: FunctionTool) -> dict[str, Any]:
    """A strict schema requires every field, but a script leaves out those that have a default."""
    schema = copy.deepcopy(tool.params_json_schema)
    if function := getattr(tool, "__wrapped__", None):
        written = function_schema(
            function, name_override=tool.name, use_docstring_info=False, strict_json_schema=False
        )
        # The SDK copies some definitions to where they are used, so they are matched by fields.
        optional: dict[tuple[str, ...], set[str]] = {}
        for it in _objects_in(written.params_json_schema):
            names = it["properties"].keys() - it.get("required", [])
            optional.setdefault(tuple(it["properties"]), set()).update(names)
        for it in _objects_in(schema):
            names = optional.get(tuple(it["properties"]), set())
            it["required"] = [name for name in it.get("required", []) if name not in names]
    return schema


def _objects_in(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        if schema.get("type") == "object" and "properties" in schema:
            yield schema
        schema = [it for key, it in schema.items() if key != "default"]
    for part in schema if isinstance(schema, list) else ():
        yield from _objects_in(part)


def options_of(tool: FunctionTool) -> Options:
    hints: Any = tool.mcp_annotations
    return Options(
        name=tool.qualified_name,
        description=tool.description,
        input_schema=_input_schema(tool),
        output_schema=tool.output_json_schema or {},
        defer_loading=tool.defer_loading,
        read_only=getattr(hints, "read_only_hint", None) is True,
        destructive=getattr(hints, "destructive_hint", None) is not False,
    )


async def invoke(
    tool: FunctionTool, context: ToolContext[Any], call: Call, approved: bool
) -> Reply:
    """Takes the steps of the SDK's runner. What that would tell a model of a fault is an error."""
    if not approved and await _needs_approval(tool, context):
        raise Held
    agent: Any = context.agent
    for before in tool.tool_input_guardrails or ():
        verdict = await before.run(ToolInputGuardrailData(context, agent))
        if verdict.behavior["type"] == "raise_exception":
            raise ToolInputGuardrailTripwireTriggered(before, verdict)
        if verdict.behavior["type"] == "reject_content":
            return call.fail(verdict.behavior["message"])

    try:
        value, has_failed = await _call(tool, context)
    except ToolTimeoutError:
        return call.time_out()
    for after in tool.tool_output_guardrails or ():
        verdict = await after.run(ToolOutputGuardrailData(context, agent, value))
        if verdict.behavior["type"] == "raise_exception":
            raise ToolOutputGuardrailTripwireTriggered(after, verdict)
        if verdict.behavior["type"] == "reject_content":
            # The tool has run, so a failure would invite the model to repeat it.
            return call.reply(verdict.behavior["message"])
    return call.fail(value) if has_failed else call.reply(value)


async def _needs_approval(tool: FunctionTool, context: ToolContext[Any]) -> bool:
    arguments, id = context.tool_arguments, context.tool_call_id
    try:
        approval = await evaluate_function_tool_approval(tool, context, arguments, id)
    except CatalogError:  # The rule read a context that is not there.
        return True
    return approval.outcome != "invoke"


async def _call(tool: FunctionTool, context: ToolContext[Any]) -> tuple[Any, bool]:
    """The value or the message for a failure, and which of them it is."""
    raising = set_function_tool_failure_error_function(copy.copy(tool), None)
    raising.timeout_behavior = "raise_exception"
    try:
        arguments = context.tool_arguments
        return await invoke_function_tool(
            function_tool=raising, context=context, arguments=arguments
        ), False
    except (ToolTimeoutError, CatalogError):  # The second says that there is no run context.
        raise
    except Exception as error:
        message = await maybe_invoke_function_tool_failure_error_function(
            function_tool=tool, context=context, error=error
        )
        if message is None:
            raise
        return message, True
