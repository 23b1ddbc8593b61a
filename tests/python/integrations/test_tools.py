"""The frameworks' tools, given where a function is."""

import asyncio
import datetime
from typing import Annotated, Any

import agents
import pydantic
import pydantic_ai
import pytest
import smolagents
from langchain.tools import InjectedState, InjectedToolCallId, ToolRuntime
from langchain_core import tools as langchain
from package.support import printed, python

import toolcell

from .support import ALL_DONE, REFUNDS, shop

each_framework = pytest.mark.parametrize(
    "make",
    [
        pytest.param(langchain.tool(parse_docstring=True), id="langchain"),
        pytest.param(pydantic_ai.Tool, id="pydantic-ai"),
        pytest.param(agents.function_tool, id="agents"),
        pytest.param(smolagents.tool, id="smolagents"),
    ],
)
each_flag = pytest.mark.parametrize(
    "flag",
    [
        pytest.param(lambda it: pydantic_ai.Tool(it, requires_approval=True), id="pydantic-ai"),
        pytest.param(agents.function_tool(needs_approval=True), id="agents"),
    ],
)


@each_framework
async def test_a_tool_keeps_its_definition_and_its_values(runtime, make, done):
    stock, note, _ = map(make, shop(done))
    definition = toolcell.Catalog(stock).get("stock")
    assert definition["description"].count("Units on hand.") == 1
    assert definition["input_schema"]["required"] == ["sku"]
    assert definition["input_schema"]["properties"]["sku"]["description"] == "The product's code."
    code = "await stock('abc'), await stock('abc', spare=1), await note('x')"
    assert (await runtime.run(code, [stock, note])).value == [{"units": 3}, {"units": 2}, "7"]


@each_framework
async def test_bad_arguments_and_failures_raise_in_the_script(runtime, make, done):
    stock, note, _ = map(make, shop(done))
    assert "ToolArgumentError" in (await runtime.run("await note([1])", note)).stderr
    assert done == []
    result = await runtime.run("await stock('none')", stock)
    assert [call.outcome for call in result.calls] == ["error"]
    # The Agents SDK keeps an exception's text from the model.
    is_hidden = isinstance(stock, agents.FunctionTool)
    assert ("An error occurred" if is_hidden else "ToolError: no such product") in result.stderr


@each_framework
async def test_options_apply_to_it(make, done):
    stock = toolcell.tool(make(shop(done)[0]), name="count", read_only=True)
    assert (await toolcell.Runtime("strict").run("await count('a')", stock)).value == {"units": 1}


@pytest.mark.parametrize("make", [langchain.tool, pydantic_ai.Tool, agents.function_tool])
async def test_its_own_validation_runs(runtime, make):
    class Trip(pydantic.BaseModel):
        start: datetime.date
        days: Annotated[int, pydantic.AfterValidator(lambda days: 10 // days)]

    async def plan(trip: Trip, who: str) -> Trip:
        """Plans it."""
        assert isinstance(trip.start, datetime.date)
        return trip

    code = "await plan({'start': '2026-07-01', 'days': %d}, 'ada')"
    assert (await runtime.run(code % 2, make(plan))).value == {"start": "2026-07-01", "days": 5}
    assert (await runtime.run(code % 0, make(plan))).calls[0].outcome == "error"


@each_flag
async def test_an_approval_flag_asks_the_approver(flag, done):
    events = []
    runtime = toolcell.Runtime(audit=events.append)
    _, note, refund = shop(done)
    tools = toolcell.Catalog([note, toolcell.Catalog([flag(refund)])])

    result = await runtime.run(REFUNDS, tools)
    assert done == ["before", "after 5", "after 7"]
    assert [call.outcome for call in result.calls].count("refused") == 2

    done.clear()
    await runtime.run(REFUNDS, tools, approve=lambda call: call.input["amount"] == 7)
    assert done == ["before", "after 5", 7, "after 7"]
    approvals = [(it["approved"], it["by"]) for it in events if it["event"] == "approval"]
    assert approvals == [(False, "nobody")] * 2 + [(False, "<lambda>"), (True, "<lambda>")]


@each_flag
async def test_a_policy_and_a_flag_ask_once(flag, done):
    asked = []
    _, note, refund = shop(done)
    tools = [toolcell.tool(note, read_only=True), flag(refund)]
    await toolcell.Runtime("strict").run(REFUNDS, tools, approve=lambda it: not asked.append(it))
    assert (done, len(asked)) == (ALL_DONE, 2)


@each_flag
async def test_a_host_that_answers_calls_sees_the_flag(runtime, flag, done):
    _, note, refund = shop(done)
    tools = [note, flag(refund)]
    session = runtime.session(tools)
    step = await session.start("await asyncio.gather(note('a'), refund(1)); await refund(2)")
    assert [call.needs_approval for call in step.calls] == [False, True]
    step = await session.resume(call.reply("") for call in step.calls)
    assert step.calls[0].needs_approval
    session, step = await runtime.restore(await session.checkpoint(), tools)
    assert step.pending[0].needs_approval
    assert (await session.finish()).calls[-1].outcome == "refused"
    assert done == []


async def test_a_rule_for_approval_is_followed_unless_it_needs_a_context(runtime, done):
    async def is_large(context, arguments, call_id):
        return arguments["amount"] > 5

    async def is_guest(context, arguments, call_id):
        return context.context is not None and context.context.is_guest

    _, note, refund = shop(done)
    await runtime.run(REFUNDS, [note, agents.function_tool(refund, needs_approval=is_large)])
    assert done == ["before", 5, "after 5", "after 7"]
    result = await runtime.run(
        "await refund(1)", agents.function_tool(refund, needs_approval=is_guest)
    )
    assert result.calls[0].outcome == "refused"


async def test_a_disabled_tool_stays_disabled(runtime, done):
    refund = shop(done)[2]
    assert len(toolcell.Catalog(agents.function_tool(refund, is_enabled=False))) == 0
    assert len(toolcell.Catalog(agents.function_tool(refund, allowed_callers=["direct"]))) == 0
    catalog = toolcell.Catalog(tool := agents.function_tool(refund))
    tool.is_enabled = False
    assert "refund is disabled" in (await runtime.run("await refund(1)", catalog)).stderr
    assert done == []


def with_run_context(context: pydantic_ai.RunContext[str]): ...
def with_wrapper(context: agents.RunContextWrapper[str]): ...
def with_runtime(runtime: ToolRuntime): ...
def with_state(state: Annotated[dict, InjectedState]): ...
def plain(): ...


@pytest.mark.parametrize(
    ("tool", "adapter"),
    [
        (pydantic_ai.Tool(with_run_context), "pydantic_ai"),
        (pydantic_ai.Tool(plain, prepare=lambda context, definition: None), "pydantic_ai"),
        (pydantic_ai.Tool(plain, args_validator=lambda context: None), "pydantic_ai"),
        (pydantic_ai.FunctionToolset([plain]), "pydantic_ai"),
        (agents.function_tool(with_wrapper), "openai_agents"),
        (agents.function_tool(plain, is_enabled=lambda context, agent: True), "openai_agents"),
        (agents.Agent(name="Clerk").as_tool("clerk", "Helps."), "openai_agents"),
        (langchain.tool(with_runtime, description="x"), "langchain"),
        (langchain.tool(with_state, description="x"), "langchain"),
    ],
)
def test_one_that_needs_a_context_says_so(tool, adapter):
    with pytest.raises(toolcell.CatalogError, match=f"run context.*integrations.{adapter}"):
        toolcell.Catalog([tool])


async def test_every_kind_of_langchain_tool(runtime):
    class Counter(langchain.BaseTool):
        name: str = "counter"
        description: str = "Counts."
        count: int = 0

        def _run(self, by: int, run_manager=None):
            self.count += by
            return self.count, run_manager is not None

    @langchain.tool(response_format="content_and_artifact")
    def both(call_id: Annotated[str, InjectedToolCallId]):
        """Has an artifact."""
        return [call_id], "not for the model"

    def sold_out():
        raise langchain.ToolException("secret")

    tools = [
        Counter(),
        both,
        langchain.Tool("shout", str.upper, "Shouts."),
        langchain.StructuredTool.from_function(sold_out, description="x", handle_tool_error="Gone"),
    ]
    result = await runtime.run("await counter(2), await both(), await shout('a')", tools)
    assert result.value == [[2, True], [result.calls[1].id], "A"]
    assert tools[0].count == 2
    assert "ToolError: Gone\n" in (await runtime.run("await sold_out()", tools)).stderr


async def test_guardrails_and_error_functions_of_the_agents_sdk(runtime, done):
    verdict = agents.ToolGuardrailFunctionOutput
    closed = agents.tool_input_guardrail(lambda data: verdict.reject_content("closed today"))
    hidden = agents.tool_output_guardrail(lambda data: verdict.reject_content("hidden"))
    stock, note, refund = shop(done)
    tools = [
        agents.function_tool(refund, tool_input_guardrails=[closed]),
        agents.function_tool(note, tool_output_guardrails=[hidden]),
        agents.function_tool(stock, failure_error_function=lambda _, error: f"sorry, {error}"),
    ]
    code = "print(await asyncio.gather(refund(1), note('a'), stock('none'), return_exceptions=1))"
    assert printed(await runtime.run(code, tools)) == (
        "[ToolError('closed today'), 'hidden', ToolError('sorry, no such product')]\n"
    )
    assert done == ["a"]


@pytest.mark.parametrize("make", [pydantic_ai.Tool, agents.function_tool])
async def test_its_timeout_holds(runtime, make):
    async def hang():
        await asyncio.Event().wait()

    result = await runtime.run("await hang()", make(hang, timeout=0.01))
    assert "TimeoutError" in result.stderr
    assert result.calls[0].outcome == "unknown"


async def test_sequential_calls_do_not_overlap(runtime, done):
    async def work(n: int):
        done.append(n)
        await asyncio.sleep(0.01)
        done.append(n)

    await runtime.run("asyncio.gather(work(1), work(2))", pydantic_ai.Tool(work, sequential=True))
    assert done == [1, 1, 2, 2]


async def test_the_types_of_smolagents(runtime):
    class Label(smolagents.Tool):
        name, description, output_type = "label", "Labels it.", "any"
        inputs = {  # noqa: RUF012
            "thing": {"type": "any", "description": "Anything."},
            "size": {"type": "string", "enum": ["s"], "description": "Size.", "nullable": True},
        }

        def forward(self, thing: Any, size=None):
            return [thing, size]

    result = await runtime.run("await label([1], None), await label(2, 's')", Label())
    assert result.value == [[[1], None], [2, "s"]]


async def test_a_collection_gives_its_tools(runtime, done):
    stock, note, _ = shop(done)

    class Shop(langchain.BaseToolkit):
        def get_tools(self):
            return [langchain.tool(stock)]

    assert (await runtime.run("await stock('a')", Shop())).value == {"units": 1}
    tools = [Shop(), smolagents.ToolCollection([smolagents.tool(note)])]
    assert (await runtime.run("await stock('a'), await note('b')", tools)).value[1] == "7"


@pytest.mark.parametrize("make", [langchain.tool, pydantic_ai.Tool, agents.function_tool])
async def test_a_nested_field_with_a_default_may_be_left_out(runtime, make):
    class Stop(pydantic.BaseModel):
        town: str
        nights: int = 1
        hotel: str | None = None

    def plan(first: Annotated[Stop, pydantic.Field(description="x")], rest: list[Stop]):
        """Plans it."""
        return [[it.nights, it.hotel] for it in (first, *rest)]

    result = await runtime.run("await plan({'town': 'a'}, [{'town': 'b'}])", make(plan))
    assert result.value == [[1, None]] * 2
    assert "ToolArgumentError" in (await runtime.run("await plan({}, [])", make(plan))).stderr


@pytest.mark.parametrize("make", [langchain.tool, pydantic_ai.Tool, agents.function_tool])
async def test_a_result_with_a_nan_is_an_error(runtime, make):
    def mean():
        """Of nothing."""
        return {"mean": float("nan")}

    assert "it holds NaN" in (await runtime.run("await mean()", make(mean))).stderr


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (asyncio.TimeoutError("the bank is slow"), "ToolError: the bank is slow"),
        (pydantic_ai.CallDeferred(), "pay gives its result later"),
    ],
)
async def test_the_script_is_told_what_a_pydantic_ai_tool_raised(runtime, error, message):
    def pay():
        raise error

    assert message in (await runtime.run("await pay()", pydantic_ai.Tool(pay))).stderr


async def test_a_tool_that_reads_the_context_as_it_runs_says_so(runtime):
    async def whoami(context, arguments):
        return context.context

    tool = agents.FunctionTool("whoami", "", {"type": "object", "properties": {}}, whoami)
    assert "needs its framework's run context" in (await runtime.run("await whoami()", tool)).stderr


def test_no_framework_is_imported_until_it_is_used():
    program = """
import sys, toolcell, toolcell.integrations
class Tool:
    def __call__(self): ...
toolcell.Catalog([Tool()])
print({"agents", "fastmcp", "langchain_core", "pydantic_ai", "smolagents"} & sys.modules.keys())
"""
    assert python("-c", program) == "set()\n"
