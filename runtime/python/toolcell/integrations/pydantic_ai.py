"""A toolset for pydantic-ai.

What it must remember is in the `metadata` of messages, so it goes wherever the history does.
"""

import asyncio
import contextlib
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, TypeAlias

import pydantic
from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    RunContext,
    ToolCallPart,
    ToolDefinition,
    ToolDenied,
    ToolReturnPart,
    ToolsetTool,
    WrapperToolset,
)
from pydantic_ai.messages import _PYDANTIC_AI_METADATA_KEY
from pydantic_ai.tool_manager import ToolManager
from typing_extensions import TypedDict

from .._approvers import Approver
from .._callables import definition_of
from .._foreign import Answer, Held
from .._native import Call, Reply
from .._runtime import Runtime
from ._pydantic_ai_guards import Guards
from ._pydantic_ai_tools import fail_as_deferred, options_of, reply_of
from ._scripts import LOST, Progress, Scripts

__all__ = ["CodeToolset"]

# pydantic-ai joins requests that follow each other, and keeps only this part of their metadata.
# With a later note lost, an earlier one would repeat the script's writes.
_KEPT = _PYDANTIC_AI_METADATA_KEY
_PREFIX = "toolcell:"

# Of one call of `run_python`: its session, and the calls that wait. Empty until its script starts.
_Note: TypeAlias = dict[str, Any]


class _Arguments(TypedDict):
    code: str


_VALIDATOR: Any = pydantic.TypeAdapter(_Arguments).validator


@dataclass(kw_only=True)
class _CodeTool(ToolsetTool[Any]):
    inner: dict[str, ToolsetTool[Any]]
    definitions: list[dict[str, Any]]


@dataclass
class CodeToolset(WrapperToolset[Any]):
    """Shows the model `run_python` in place of the wrapped toolset's tools, which its scripts call.

    Args:
        direct: The names of tools that the model goes on calling itself.
        runtime: Has the policy and the engine.
        approve: Decides on the calls that the policy wants approved. The default says no.
    """

    _: KW_ONLY
    direct: Iterable[str] = ()
    runtime: Runtime | None = None
    approve: Approver | None = None
    # A field, so that the copies which pydantic-ai makes for each run share it.
    _scripts: Scripts = field(default=None, repr=False)  # type: ignore[assignment]

    def __post_init__(self) -> None:
        self.direct = {self.direct} if isinstance(self.direct, str) else {*self.direct}
        self._scripts = self._scripts or Scripts("pydantic-ai", self.runtime, self.approve)

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await self.wrapped.get_tools(ctx)
        direct = {
            name: tool
            for name, tool in tools.items()
            if name in self.direct or tool.tool_def.kind not in ("function", "unapproved")
        }
        # The agent applies its own filters and approval flags only to the tools that it is shown.
        hidden = [tool.tool_def for name, tool in tools.items() if name not in direct]
        if ctx.root_capability is not None:
            hidden = await ctx.root_capability.prepare_tools(ctx, hidden)
        definitions = [definition_of(options_of(it)) for it in hidden]
        shown = self._scripts.code_tool(definitions)
        code_tool = _CodeTool(
            toolset=self,
            tool_def=ToolDefinition(
                name=shown["name"],
                description=shown["description"],
                parameters_json_schema=shown["input_schema"],
                sequential=True,
            ),
            max_retries=ctx.max_retries,
            args_validator=_VALIDATOR,
            args_validator_func=_note_as_new,
            # Scripts search for deferred tools themselves.
            inner={
                it.name: replace(tools[it.name], tool_def=replace(it, defer_loading=False))
                for it in hidden
            },
            definitions=definitions,
        )
        await self._stop_denied(ctx, definitions)
        return {**direct, shown["name"]: code_tool}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if not isinstance(tool, _CodeTool):
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        guards = Guards(self, ctx)
        await guards.drop_rules_for(tool.tool_def, tool_args)
        allowed = [
            it for it in tool.definitions if await guards.allow(tool.inner[it["name"]].tool_def)
        ]
        note, answer = _notes(ctx).get(ctx.tool_call_id), self._answerer(ctx, tool, guards)
        if note and note.get("held") and ctx.tool_call_approved:
            progress = await self._scripts.resume(
                note["saved"],
                lambda call: call.id in note["held"] or None,
                allowed,
                answer,
            )
        elif note == {} or not ctx.tool_call_approved:
            saved = _last_session(ctx)
            progress = await self._scripts.start(saved, tool_args["code"], allowed, answer)
        else:
            # Starting again could repeat its writes.
            return LOST
        _write(ctx, ctx.tool_call_id, _note_of(progress))
        if progress.held:
            calls = [{"name": call.name, "args": call.input} for call in progress.held]
            raise ApprovalRequired({"calls": calls})
        return progress.text

    def _answerer(self, ctx: RunContext[Any], tool: _CodeTool, guards: Guards) -> Answer:
        """Calls go through a manager, for their validation, hooks and inline approvals."""
        manager = ToolManager(self.wrapped, ctx.root_capability, tools=tool.inner)
        manager.ctx = replace(ctx, tool_manager=manager)
        is_parallel = manager.get_parallel_execution_mode() != "sequential" and not any(
            it.sequential for it in manager.tool_defs
        )
        turn = contextlib.nullcontext() if is_parallel else asyncio.Lock()

        async def answer(call: Call, approved: bool) -> Reply:
            if not approved and await guards.hold(tool.inner[call.name], call.input_json):
                raise Held
            try:
                async with turn:
                    value = await manager.handle_call(
                        ToolCallPart(call.name, call.input_json, call.id),
                        approved=approved,
                        metadata=ctx.tool_call_metadata if approved else None,
                        wrap_validation_errors=False,
                    )
            except ApprovalRequired:
                raise Held from None
            except CallDeferred:
                return fail_as_deferred(call)
            if isinstance(value, ToolDenied):
                return call.refuse() if value == ToolDenied() else call.fail(value.message)
            return reply_of(call, value)

        return answer

    async def _stop_denied(self, ctx: RunContext[Any], definitions: list[dict[str, Any]]) -> None:
        """A toolset is not told of a denial, but the model must learn what the script had done."""
        notes = _notes(ctx)
        for part in [part for message in _turn(ctx) for part in message.parts]:
            if isinstance(part, ToolReturnPart) and notes.get(part.tool_call_id, {}).get("held"):
                saved = notes[part.tool_call_id]["saved"]
                progress = await self._scripts.stop(saved, lambda call: False, definitions)
                _write(ctx, part.tool_call_id, _note_of(progress))
                part.content = f"{part.content}\n{progress.text}"


def _note_of(progress: Progress) -> _Note:
    return {"saved": progress.saved, "held": [call.id for call in progress.held]}


def _note_as_new(ctx: RunContext[Any], code: str) -> None:
    """It runs before anyone is asked to approve the script as a whole."""
    if not ctx.tool_call_approved and ctx.tool_call_id not in _notes(ctx):
        _write(ctx, ctx.tool_call_id, {})


def _write(ctx: RunContext[Any], call_id: str | None, note: _Note) -> None:
    # An application may store only each run's new messages.
    if ctx.messages[-1].run_id != ctx.run_id:
        ids: dict[str, Any] = {"run_id": ctx.run_id, "conversation_id": ctx.conversation_id}
        ctx.messages.append(ModelRequest([], **ids))
    last = ctx.messages[-1]
    metadata = last.metadata or {}
    kept = {**metadata.get(_KEPT, {}), f"{_PREFIX}{call_id}": note}
    last.metadata = {**metadata, _KEPT: kept}


def _notes_in(message: ModelMessage) -> dict[str | None, _Note]:
    kept = (message.metadata or {}).get(_KEPT, {})
    return {key.removeprefix(_PREFIX): it for key, it in kept.items() if key.startswith(_PREFIX)}


def _turn(ctx: RunContext[Any]) -> list[ModelMessage]:
    """The last response, and the messages after it."""
    responses = [i for i, it in enumerate(ctx.messages) if isinstance(it, ModelResponse)]
    return ctx.messages[responses[-1] :] if responses else []


def _notes(ctx: RunContext[Any]) -> dict[str | None, _Note]:
    return {id: note for message in _turn(ctx) for id, note in _notes_in(message).items()}


def _last_session(ctx: RunContext[Any]) -> Any:
    notes = (note for it in reversed(ctx.messages) for note in reversed(_notes_in(it).values()))
    return next((note["saved"] for note in notes if note and not note["held"]), None)
