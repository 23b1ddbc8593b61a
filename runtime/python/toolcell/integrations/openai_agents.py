"""A tool for the OpenAI Agents SDK.

Only a tool that is an agent can interrupt a run once it has begun. So the script runs as the model
of an inner agent, which calls a stand-in for each tool that needs approval. The paused script is
one of that agent's messages, so it goes wherever the `RunState` does.
"""

import asyncio
import contextvars
import copy
import dataclasses
import inspect
import json
import weakref
from collections.abc import Iterable
from typing import Any, NoReturn

import pydantic
from agents import (
    Agent,
    FunctionTool,
    Model,
    ModelResponse,
    RunConfig,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputGuardrailTripwireTriggered,
    Usage,
)
from agents.agent_tool_state import consume_agent_tool_run_result, get_agent_tool_state_scope
from agents.tool import DEFAULT_APPROVAL_REJECTION_MESSAGE
from agents.tool_context import ToolContext
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

from .._approvers import Approver
from .._callables import definition_of
from .._native import Call, Reply
from .._runtime import Runtime
from ._openai_agents_tools import allows_scripts, invoke, options_of
from ._scripts import Progress, Saved, Scripts

__all__ = ["code_tool"]

_APPROVED = "toolcell: approved"
_UNFINISHED = (
    "{} stopped for an approval that a script cannot ask for. It may have made calls already, "
    "so check before you repeat any."
)
_TRIPWIRES = (ToolInputGuardrailTripwireTriggered, ToolOutputGuardrailTripwireTriggered)

_outer: contextvars.ContextVar[ToolContext[Any]] = contextvars.ContextVar("toolcell.outer_call")


class _Arguments(pydantic.BaseModel):
    code: str


def code_tool(
    tools: Iterable[FunctionTool],
    *,
    runtime: Runtime | None = None,
    approve: Approver | None = None,
) -> FunctionTool:
    """`run_python`, whose scripts call `tools`.

    Args:
        runtime: Has the policy and the engine.
        approve: Decides on the calls that the policy wants approved. The default says no.
    """
    tools = [*tools]
    for tool in tools:
        if not isinstance(tool, FunctionTool):
            raise TypeError(f"code_tool() takes what @function_tool gives, not {tool!r:.80}")
    tools = [tool for tool in tools if allows_scripts(tool)]
    scripts = Scripts("openai-agents", runtime, approve, fatal=_TRIPWIRES)
    shown = scripts.code_tool([_definition(tool) for tool in tools if tool.is_enabled])

    inner: Agent[Any] = Agent(
        name="toolcell",
        model=_ScriptModel(scripts, tools),
        tools=[_stand_in(tool) for tool in tools],
    )
    run_python = inner.as_tool(
        shown["name"],
        shown["description"],
        parameters=_Arguments,
        input_builder=lambda options: json.dumps(options["params"]),
        max_turns=2**31,  # The policy bounds the calls.
        failure_error_function=None,
    )
    run_inner = run_python.on_invoke_tool

    async def on_invoke(context: ToolContext[Any], arguments: str) -> Any:
        try:
            _Arguments.model_validate_json(arguments)
        except pydantic.ValidationError:
            return 'The arguments must be {"code": "..."}.'
        inner_context = copy.copy(context)
        inner_context.run_config = _only_tracing(context.run_config or RunConfig())
        token = _outer.set(context)
        try:
            return await run_inner(inner_context, arguments)
        finally:
            _outer.reset(token)

    run_python.on_invoke_tool = on_invoke
    return run_python


def _only_tracing(config: RunConfig) -> RunConfig:
    """The outer run's model, filters and guardrails are not for the inner agent."""
    return RunConfig(
        tracing_disabled=config.tracing_disabled,
        tracing=config.tracing,
        trace_include_sensitive_data=config.trace_include_sensitive_data,
    )


def _definition(tool: FunctionTool) -> dict[str, Any]:
    """The description is fixed, so a tool that some runs must not see is left to a search."""
    options = options_of(tool)
    options["defer_loading"] |= callable(tool.is_enabled)
    return definition_of(options)


def _stand_in(tool: FunctionTool) -> FunctionTool:
    async def approved(context: ToolContext[Any], arguments: str) -> str:
        return _APPROVED

    schema = {"type": "object"}
    return FunctionTool(tool.qualified_name, "", schema, approved, False, needs_approval=True)


@dataclasses.dataclass
class _Run:
    saved: Saved | None = None
    turn: asyncio.Lock = dataclasses.field(default_factory=asyncio.Lock)


class _ScriptModel(Model):
    def __init__(self, scripts: Scripts, tools: list[FunctionTool]) -> None:
        self._scripts = scripts
        self._tools = {tool.qualified_name: tool for tool in tools}
        self._runs: dict[int, _Run] = {}

    async def get_response(
        self, system_instructions: object, input: Any, *args: Any, **keywords: Any
    ) -> ModelResponse:
        outer = _outer.get()
        run = self._run_of(outer)
        async with run.turn:
            progress = await self._advance(outer, run.saved, input)
            run.saved = None if progress.held else progress.saved
        calls = [_as_tool_call(call, call.name) for call in progress.held]
        text = json.dumps(progress.saved) if calls else progress.text
        message = ResponseOutputMessage(
            id=f"msg_{calls[0].call_id if calls else outer.tool_call_id}",
            type="message",
            role="assistant",
            status="completed",
            content=[ResponseOutputText(type="output_text", text=text, annotations=[])],
        )
        return ModelResponse([message, *calls], Usage(), None)

    def stream_response(self, *args: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError("the inner agent is never streamed")

    def _run_of(self, context: ToolContext[Any]) -> _Run:
        """A run has no id, but all its calls share one `Usage`."""
        key = id(context.usage)
        if key not in self._runs:
            self._runs[key] = _Run()
            weakref.finalize(context.usage, self._runs.pop, key, None)
        return self._runs[key]

    async def _advance(self, outer: ToolContext[Any], saved: Saved | None, items: Any) -> Progress:
        tools = [it for it in self._tools.values() if await _is_enabled(it, outer)]
        definitions = [_definition(tool) for tool in tools]

        async def answer(call: Call, approved: bool) -> Reply:
            tool = self._tools[call.name]
            tool_call = _as_tool_call(call, tool.name)
            context = ToolContext.from_agent_context(outer, call.id, tool_call)
            reply = await invoke(tool, context, call, approved)
            # An agent that stops for approval returns as if it had finished.
            scope = get_agent_tool_state_scope(context)
            nested = consume_agent_tool_run_result(tool_call, scope_id=scope)
            if nested is not None and nested.interruptions:
                return call.fail(_UNFINISHED.format(call.name))
            return reply

        pauses = [it for it in items if it.get("role") == "assistant"]
        if not pauses:
            code = json.loads(items[0]["content"])["code"]
            return await self._scripts.start(saved, code, definitions, answer)
        outputs = {it["call_id"]: it["output"] for it in items if "output" in it}

        def decide(call: Call) -> Reply | bool | None:
            output = outputs.get(call.id)
            if output in (_APPROVED, DEFAULT_APPROVAL_REJECTION_MESSAGE):
                return bool(output == _APPROVED)
            return None if output is None else call.fail(output)

        saved = json.loads(pauses[-1]["content"][0]["text"])
        return await self._scripts.resume(saved, decide, definitions, answer)


def _as_tool_call(call: Call, name: str) -> ResponseFunctionToolCall:
    return ResponseFunctionToolCall(
        type="function_call", call_id=call.id, name=name, arguments=call.input_json
    )


async def _is_enabled(tool: FunctionTool, context: ToolContext[Any]) -> bool:
    agent: Any = context.agent
    answer = tool.is_enabled(context, agent) if callable(tool.is_enabled) else tool.is_enabled
    return bool(await answer if inspect.isawaitable(answer) else answer)
