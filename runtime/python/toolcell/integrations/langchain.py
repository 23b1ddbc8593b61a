"""Middleware for LangChain's `create_agent`.

A script's calls go through the graph as if the model had made them: while one is paused, this
middleware answers in the model's place. So every other middleware sees each call, and an interrupt
repeats none. The script itself has no effects, so a step that is retried may run it again.
"""

from collections.abc import Awaitable, Callable, Iterable
from typing import Annotated, Any, NamedTuple, TypeVar

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, AnyMessage, RemoveMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command
from typing_extensions import NotRequired

from .. import _blocking
from .._approvers import Approver
from .._callables import definition_of
from .._foreign import Held
from .._native import Call, Reply
from .._runtime import Runtime
from ._langchain_chain import with_last_change
from ._langchain_tools import as_tool_call, options_of, reply_of, returning_json
from ._scripts import Progress, Saved, Scripts

__all__ = ["CodeMiddleware"]

_NAME = "run_python"
# Starts the id of a message that carries a script's calls.
_CALLS = "toolcell_calls_"

_ToolResult = ToolMessage | Command[Any]
T = TypeVar("T")


class _State(AgentState[Any]):
    toolcell_session: NotRequired[Annotated[Saved | None, PrivateStateAttr]]
    # The message that queued the paused script, and the ids of the calls that it waits for.
    toolcell_paused: NotRequired[Annotated[ToolMessage | None, PrivateStateAttr]]
    toolcell_held: NotRequired[Annotated[list[str], PrivateStateAttr]]
    # The scripts' tools that all middleware let through when the model was last asked.
    toolcell_offered: NotRequired[Annotated[list[str], PrivateStateAttr]]


class _Step(NamedTuple):
    """Either the request for the model or the response in its place, and what to store."""

    request: ModelRequest[Any]
    response: ModelResponse[Any] | None
    update: dict[str, Any]

    def extended(self, response: ModelResponse[Any]) -> ExtendedModelResponse[Any]:
        return ExtendedModelResponse(response, Command(update=self.update))


class CodeMiddleware(AgentMiddleware[Any, Any]):
    """Shows the model `run_python` in place of the agent's tools, which its scripts call.

    List it before middleware that retries tools or handles their errors.

    Args:
        direct: The names of tools that the model goes on calling itself.
        runtime: Has the policy and the engine.
        approve: Decides on the calls that the policy wants approved. The default says no.
    """

    state_schema = _State

    def __init__(
        self,
        *,
        direct: Iterable[str] = (),
        runtime: Runtime | None = None,
        approve: Approver | None = None,
    ) -> None:
        self._direct = {direct} if isinstance(direct, str) else {*direct}
        self._scripts = Scripts("langchain", runtime, approve, saves_between_cells=True)
        self.tools = [self._code_tool([])]

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        step = _blocking.run(self._advance(request))
        return step.extended(step.response or self._ask_model(step, handler))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        step = await self._advance(request)
        return step.extended(step.response or await self._ask_model(step, handler))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolResult]
    ) -> _ToolResult:
        try:
            return handler(_prepared(request))
        except Exception as error:
            return _failure(request, error)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolResult]]
    ) -> _ToolResult:
        try:
            return await handler(_prepared(request))
        except Exception as error:
            return _failure(request, error)

    def _code_tool(self, definitions: list[dict[str, Any]]) -> BaseTool:
        """It only queues the script, in a message that the script's text will replace."""
        return StructuredTool.from_function(
            _queue,
            name=_NAME,
            description=self._scripts.code_tool(definitions)["description"],
            response_format="content_and_artifact",
        )

    def _for_scripts(self, tools: Iterable[object]) -> list[BaseTool]:
        others = {_NAME, *self._direct}
        # `return_direct` would end the agent in the middle of a script.
        return [
            it
            for it in tools
            if isinstance(it, BaseTool) and not (it.return_direct or it.name in others)
        ]

    def _ask_model(self, step: _Step, handler: Callable[[ModelRequest[Any]], T]) -> T:
        """Later middleware may filter the tools too, so `run_python` takes their place last."""
        names = {it.name for it in self._for_scripts(step.request.tools)}
        step.update["toolcell_offered"] = []

        def show_code_tool(request: ModelRequest[Any]) -> ModelRequest[Any]:
            offered = {it.name: it for it in self._for_scripts(request.tools) if it.name in names}
            step.update["toolcell_offered"] = [*offered]
            replaced = {_NAME, *offered}
            direct = [it for it in request.tools if getattr(it, "name", None) not in replaced]
            return request.override(
                tools=[self._code_tool(_definitions(offered.values())), *direct]
            )

        return with_last_change(handler, show_code_tool)(step.request)

    async def _advance(self, request: ModelRequest[Any]) -> _Step:
        state: Any = request.state
        offered = state.get("toolcell_offered", [])
        definitions = _definitions(
            it for it in self._for_scripts(request.tools) if it.name in offered
        )
        progress, paused, ended = await self._run_queued(state, definitions)

        gone = [it.id for it in state["messages"] if _carries_calls(it, state)]
        added = _missing_from(state["messages"], ended)
        update = {
            "messages": [*map(RemoveMessage, gone), *added, *ended.values()],
            "toolcell_session": progress.saved,
            "toolcell_held": [call.id for call in progress.held],
            "toolcell_paused": paused,
        }
        if progress.held:
            calls = [as_tool_call(call) for call in progress.held]
            message = AIMessage("", id=_CALLS + progress.held[0].id, tool_calls=calls)
            return _Step(request, ModelResponse([message]), update)
        messages = [ended.get(it.id, it) for it in request.messages if it.id not in gone] + added
        return _Step(request.override(messages=messages), None, update if ended else {})

    async def _run_queued(
        self, state: Any, definitions: list[dict[str, Any]]
    ) -> tuple[Progress, ToolMessage | None, dict[str | None, ToolMessage]]:
        """Also gives the message of the script that is paused, and those of the ended, by id."""
        held, paused = state.get("toolcell_held", []), state.get("toolcell_paused")
        results = {it.tool_call_id: it for it in state["messages"] if isinstance(it, ToolMessage)}
        queued = {it.id: it for it in [paused, *results.values()] if _code_in(it) is not None}
        # The run was left at an interrupt, and a new one has begun.
        is_left = not results.keys() >= {*held}

        def decide(call: Call) -> Reply | None:
            return reply_of(call, results[call.id]) if call.id in results else None

        progress = Progress(state.get("toolcell_session"), [])
        ended: dict[str | None, ToolMessage] = {}
        for id, message in queued.items():
            saved, code = progress.saved, _code_in(message) or ""
            if paused and id == paused.id:
                progress = await (
                    self._scripts.stop(saved, decide, definitions)
                    if is_left
                    else self._scripts.resume(saved, decide, definitions, _hold)
                )
            elif is_left:
                progress = Progress(saved, [], "The script was not run.", True)
            else:
                progress = await self._scripts.start(saved, code, definitions, _hold)
            if progress.held:
                return progress, message, ended
            status = "error" if progress.has_failed else "success"
            fields = {"content": progress.text, "artifact": None, "status": status}
            ended[id] = message.model_copy(update=fields)
        return progress, None, ended


def _definitions(tools: Iterable[BaseTool]) -> list[dict[str, Any]]:
    return [definition_of(options_of(it)) for it in tools]


def _carries_calls(message: AnyMessage, state: Any) -> bool:
    if isinstance(message, ToolMessage):
        return message.tool_call_id in state.get("toolcell_held", [])
    return (message.id or "").startswith(_CALLS)


def _missing_from(
    messages: list[AnyMessage], ended: dict[str | None, ToolMessage]
) -> list[AnyMessage]:
    """A summary may have replaced a script's messages while it ran."""
    added: list[AnyMessage] = []
    for id in ended.keys() - {message.id for message in messages}:
        call = {"id": ended[id].tool_call_id, "name": _NAME, "args": {"code": "# See the summary."}}
        added += [AIMessage("", tool_calls=[call]), ended[id]]
    return added


def _queue(code: str) -> tuple[str, dict[str, str]]:
    return "The script is running.", {"toolcell_code": code}


def _code_in(message: Any) -> str | None:
    is_ours = isinstance(message, ToolMessage) and message.name == _NAME
    artifact = getattr(message, "artifact", None)
    return artifact.get("toolcell_code") if is_ours and isinstance(artifact, dict) else None


async def _hold(call: Call, approved: bool) -> Reply:
    raise Held


def _is_from_script(request: ToolCallRequest) -> bool:
    return request.tool_call["id"] in request.state.get("toolcell_held", [])


def _prepared(request: ToolCallRequest) -> ToolCallRequest:
    if request.tool is None or not _is_from_script(request):
        return request
    return request.override(tool=returning_json(request.tool))


def _failure(request: ToolCallRequest, error: Exception) -> ToolMessage:
    if isinstance(error, GraphBubbleUp) or not _is_from_script(request):
        raise error
    call = request.tool_call
    text = str(error) or type(error).__name__
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")
