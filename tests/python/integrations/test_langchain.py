import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    LLMToolSelectorMiddleware,
    SummarizationMiddleware,
    TodoListMiddleware,
    wrap_model_call,
)
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from package.support import ROOT, python

import toolcell
from toolcell.integrations.langchain import CodeMiddleware

from .support import ALL_DONE, BATCH, FAILING, REFUNDS, assert_reports_the_failure, shop

GO = {"messages": "Go"}
THREAD = {"configurable": {"thread_id": "1"}}
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})
REJECT = Command(resume={"decisions": [{"type": "reject", "message": "too much"}]})


class Scripted(BaseChatModel):
    """Takes a turn for each script or list of scripts, and then answers with what they gave."""

    turns: list
    shown: list = []  # noqa: RUF012
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        self.shown = tools
        return self

    def _generate(self, messages, *more, **options):
        results = [it for it in messages if isinstance(it, ToolMessage)]
        assert {it.name for it in results} <= {"run_python"}
        turn = sum(bool(getattr(it, "tool_calls", None)) for it in messages)
        scripts = self.turns[turn] if turn < len(self.turns) else []
        calls = [
            {"name": "run_python", "args": {"code": code}, "id": f"call_{turn}_{index}"}
            for index, code in enumerate([scripts] if isinstance(scripts, str) else scripts)
        ]
        message = AIMessage("" if calls else results[-1].content, tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])


@pytest.fixture(params=["invoke", "ainvoke"])
def invoke(request):
    def invoke(agent, input, **options):
        result = getattr(agent, request.param)(input, THREAD, **options)
        return asyncio.run(result) if request.param == "ainvoke" else result

    return invoke


def agent_of(turns, done, *middleware, saver=None, **options):
    return create_agent(
        Scripted(turns=turns),
        shop(done),
        middleware=[*middleware, CodeMiddleware(**options)],
        checkpointer=saver or InMemorySaver(),
    )


def said(state):
    return state["messages"][-1].content


def asked(state):
    [request] = state["__interrupt__"]
    return [(it["name"], it["args"]) for it in request.value["action_requests"]]


def test_a_task_with_a_context_and_lasting_variables(invoke, done):
    @tool
    def whoami(runtime: ToolRuntime[dict]) -> str:
        """The user."""
        return runtime.context["user"]

    turns = [["n = await stock('abc')", "n['units'] += 1"], "n['units'], await whoami()"]
    model = Scripted(turns=turns)
    agent = create_agent(model, [*shop(done), whoami], middleware=[CodeMiddleware(direct=["note"])])
    state = invoke(agent, GO, context={"user": "ada"})
    assert said(state) == "(4, 'ada')\n"
    assert [it.type for it in state["messages"]] == [
        "human",
        "ai",
        "tool",
        "tool",
        "ai",
        "tool",
        "ai",
    ]
    assert state.keys() == {"messages"}
    assert [tool.name for tool in model.shown] == ["run_python", "note"]
    assert "async def stock(" in model.shown[0].description
    assert "note(" not in model.shown[0].description


def test_a_failing_tool(invoke, done):
    state = invoke(agent_of([FAILING], done), GO)
    assert_reports_the_failure(said(state))
    assert state["messages"][-2].status == "error"


@pytest.mark.parametrize("is_restarted", [False, True])
def test_human_in_the_loop_sees_each_call_and_repeats_nothing(invoke, done, is_restarted):
    saver = InMemorySaver()

    def build():
        return agent_of([REFUNDS], done, HumanInTheLoopMiddleware({"refund": True}), saver=saver)

    agent = build()
    assert (asked(invoke(agent, GO)), done) == ([("refund", {"amount": 5})], ["before"])
    state = invoke(build() if is_restarted else agent, APPROVE)
    assert (asked(state), done) == ([("refund", {"amount": 7})], ALL_DONE[:3])
    paid, refused = said(invoke(build() if is_restarted else agent, REJECT)).split("\n", 1)
    assert (paid, done) == ("paid 5", ["before", 5, "after 5", "after 7"])
    assert "too much" in refused


def test_a_batch_is_asked_about_once_whatever_the_order_of_middleware(invoke, done):
    middleware = [CodeMiddleware(), HumanInTheLoopMiddleware({"refund": True})]
    agent = create_agent(
        Scripted(turns=[BATCH]), shop(done), middleware=middleware, checkpointer=InMemorySaver()
    )
    assert len(asked(invoke(agent, GO))) == 2
    state = invoke(agent, Command(resume={"decisions": [{"type": "approve"}] * 2}))
    assert (said(state), len(done)) == ("['paid 1', '7', 'paid 2']\n", 3)


def test_a_tool_may_interrupt(invoke, done):
    @tool
    def refund(amount: int) -> str:
        """Pays money back."""
        done.append(interrupt(amount))
        return "paid"

    agent = create_agent(
        Scripted(turns=[REFUNDS]),
        [shop(done)[1], refund],
        middleware=[CodeMiddleware()],
        checkpointer=InMemorySaver(),
    )
    state = invoke(agent, GO)
    while "__interrupt__" in state:
        state = invoke(agent, Command(resume=state["__interrupt__"][0].value))
    assert (said(state), done) == ("paid\npaid\n", ALL_DONE)


def test_a_new_message_stops_the_paused_script_and_says_what_it_did(done):
    turns = [[REFUNDS, "await note('next')"]]
    agent = agent_of(turns, done, HumanInTheLoopMiddleware({"refund": True}))
    agent.invoke(GO, THREAD)
    first, second = agent.invoke({"messages": "Never mind"}, THREAD)["messages"][2:4]
    assert 'do not repeat (1):\n  note {"text":"before"}' in first.content
    assert second.content == "The script was not run."
    assert done == ["before"]


def test_a_summary_in_the_middle_of_a_script_loses_no_result(done):
    summary = SummarizationMiddleware(
        FakeListChatModel(responses=["So far."]), trigger=("messages", 8), keep=("messages", 2)
    )
    code = "sum(row['units'] for row in await asyncio.gather(*map(stock, 'abcdefgh')))"
    state = agent_of([code], done, summary).invoke(GO, THREAD)
    assert "So far." in state["messages"][0].content
    assert said(state) == "8\n"


def test_a_tool_may_update_the_state(invoke, done):
    code = "await write_todos([{'content': 'Pay', 'status': 'pending'}]); 'planned'"
    state = invoke(agent_of([code], done, TodoListMiddleware()), GO)
    assert (said(state), state["todos"][0]["content"]) == ("planned\n", "Pay")


class NoRefunds(AgentMiddleware):
    def wrap_model_call(self, request, handler):
        return handler(request.override(tools=[it for it in request.tools if it.name != "refund"]))

    async def awrap_model_call(self, request, handler):
        return await self.wrap_model_call(request, handler)


@pytest.mark.parametrize("place", range(3))
def test_a_filter_reaches_scripts_wherever_it_is_listed(invoke, done, place):
    middleware = [NoRefunds(), TodoListMiddleware()]
    middleware.insert(place, CodeMiddleware())
    model = Scripted(turns=["await note('a')", "await refund(1)"])
    text = said(invoke(create_agent(model, shop(done), middleware=middleware), GO))
    assert ("NameError" in text, done) == (True, ["a"])
    [shown] = model.shown
    assert ("note(" in shown.description, "refund(" in shown.description) == (True, False)


def test_a_later_filter_holds_for_a_later_choice_of_model_and_after_a_restart(done):
    saver = InMemorySaver()
    model = Scripted(turns=["await note('a'); await globals()['refund'](1)"])

    @wrap_model_call
    def route(request, handler):
        return handler(request.override(model=model))

    def build():
        review = HumanInTheLoopMiddleware({"note": True})
        middleware = [review, CodeMiddleware(), route, NoRefunds()]
        return create_agent(
            Scripted(turns=[]), shop(done), middleware=middleware, checkpointer=saver
        )

    build().invoke(GO, THREAD)
    assert "KeyError" in said(build().invoke(APPROVE, THREAD))
    assert (done, [it.name for it in model.shown]) == (["a"], ["run_python"])


def test_a_later_selector_picks_the_scripts_tools_once_a_turn(done):
    picks = []

    class Picker(Scripted):
        def with_structured_output(self, schema, **options):
            return RunnableLambda(lambda _: picks.append(1) or {"tools": ["note"]})

    selector = LLMToolSelectorMiddleware(model=Picker(turns=[]), always_include=["run_python"])
    model = Scripted(turns=["await note('a'); await note('b'); 'refund' in globals()"])
    state = create_agent(model, shop(done), middleware=[CodeMiddleware(), selector]).invoke(GO)
    assert (said(state), done, len(picks)) == ("False\n", ["a", "b"], 2)


def test_it_refuses_to_run_where_it_cannot_see_later_filters(done):
    class Wrapped(CodeMiddleware):
        def wrap_model_call(self, request, handler):
            return super().wrap_model_call(request, lambda it: handler(it))

    model = Scripted(turns=["await refund(1)"])
    with pytest.raises(toolcell.Error, match="cannot tell which tools"):
        create_agent(model, shop(done), middleware=[Wrapped(), NoRefunds()]).invoke(GO)
    assert done == []


def test_the_policy_asks_its_approver_once_a_call(invoke, done):
    calls = []

    def approve(call):
        calls.append(call.input)
        return call.input != {"amount": 2}

    code = BATCH.replace("2))", "2), return_exceptions=True)")
    agent = agent_of([code], done, runtime=toolcell.Runtime("strict"), approve=approve)
    assert "refund was not called" in said(invoke(agent, GO))
    assert (len(calls), set(done)) == (3, {1, "beside"})


def test_a_call_outlasts_its_time_limit_while_a_person_decides(done):
    runtime = toolcell.Runtime(toolcell.Policy(call_seconds=0.5))
    review = HumanInTheLoopMiddleware({"refund": True})
    agent = agent_of(["await refund(1)"], done, review, runtime=runtime)
    agent.invoke(GO, THREAD)
    asyncio.run(asyncio.sleep(0.6))
    assert said(agent.invoke(APPROVE, THREAD)) == "paid 1\n"


def test_a_call_that_waits_for_the_graph_has_one_span():
    program = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from integrations.test_langchain import GO, THREAD, agent_of
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
agent_of(["await note('a'); await refund(1)"], []).invoke(GO, THREAD)
print([(span.name.split()[1], span.status.is_ok) for span in exporter.get_finished_spans()])
"""
    # A process has one provider for good, so this needs its own.
    spans = python("-c", program, cwd=ROOT / "tests/python")
    assert spans == "[('note', True), ('refund', True), ('run_python', True)]\n"
