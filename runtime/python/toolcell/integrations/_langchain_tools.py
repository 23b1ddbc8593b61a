"""The tools of LangChain."""

import functools
import json
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.tools import BaseTool, InjectedToolCallId
from langchain_core.tools.base import _is_injected_arg_type, get_all_basemodel_annotations
from langchain_core.utils.function_calling import convert_to_openai_function

from .._callables import Options
from .._foreign import ForeignTool, needs_context
from .._native import Call, Reply
from .._values import to_json

_ADAPTER = "langchain.CodeMiddleware"


def convert(tool: BaseTool) -> ForeignTool:
    if injected := _injected_by_a_graph(tool):
        raise needs_context(tool.name, f"its `{min(injected)}` is injected", _ADAPTER)

    async def answer(call: Call, approved: bool) -> Reply:
        outcome = await returning_json(tool).ainvoke({**as_tool_call(call), "name": tool.name})
        if not isinstance(outcome, ToolMessage):
            raise needs_context(tool.name, f"it returned a {type(outcome).__name__}", _ADAPTER)
        return reply_of(call, outcome)

    return ForeignTool(options_of(tool), answer)


def _injected_by_a_graph(tool: BaseTool) -> set[str]:
    hints = get_all_basemodel_annotations(tool.get_input_schema())
    injected = {name for name, hint in hints.items() if _is_injected_arg_type(hint)}
    call_ids = {name for name in injected if _is_injected_arg_type(hints[name], InjectedToolCallId)}
    return (injected | tool._injected_args_keys) - call_ids - {"tool_call_id"}


def options_of(tool: BaseTool) -> Options:
    hints = tool.metadata or {}
    return Options(
        name=tool.name,
        description=tool.description,
        input_schema=convert_to_openai_function(tool).get("parameters", {"type": "object"}),
        defer_loading=(tool.extras or {}).get("defer_loading") is True,
        # LangChain's MCP tools keep their server's hints here.
        read_only=hints.get("readOnlyHint") is True,
        destructive=hints.get("destructiveHint") is not False,
    )


def as_tool_call(call: Call) -> dict[str, Any]:
    return {"type": "tool_call", "id": call.id, "name": call.name, "args": call.input}


def returning_json(tool: BaseTool) -> BaseTool:
    """A copy whose message is JSON. LangChain's own loses the type of "7", and of any object."""

    def encode(value: Any) -> Any:
        parts = value if isinstance(value, list) and value else [value]
        if all(isinstance(part, ToolOutputMixin) for part in parts):
            return value
        if tool.response_format == "content_and_artifact":
            content, artifact = value
            return _json_or_text(content), artifact
        return _json_or_text(value)

    @functools.wraps(tool._run)
    def run(*args: Any, **keywords: Any) -> Any:
        return encode(tool._run(*args, **keywords))

    @functools.wraps(tool._arun)
    async def run_async(*args: Any, **keywords: Any) -> Any:
        return encode(await tool._arun(*args, **keywords))

    copy = tool.model_copy()
    vars(copy).update(_run=run, _arun=run_async)
    return copy


def _json_or_text(value: object) -> str:
    """The tool has done its work, so a value that JSON cannot hold is text, as for a model."""
    try:
        return to_json(value).decode()
    except (TypeError, ValueError):
        return to_json(str(value)).decode()


def reply_of(call: Call, message: ToolMessage) -> Reply:
    if message.status == "error":
        return call.fail(message.text)
    if not isinstance(message.content, str):
        return call.reply(message.content)
    try:
        return call.reply_json(message.content)
    except ValueError:
        return call.reply(_value_in(message.content))


def _value_in(text: str) -> object:
    """A value with a NaN must fail as any tool's does, and not turn into text."""
    try:
        return json.loads(text)
    except ValueError:  # Middleware or a person wrote it.
        return text
