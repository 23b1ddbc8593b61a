import json

import pytest
from agents import (
    Agent,
    RunConfig,
    RunContextWrapper,
    Runner,
    RunState,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrailTripwireTriggered,
    function_tool,
    tool_input_guardrail,
    tool_namespace,
)
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from toolcell.integrations.openai_agents import code_tool

from .support import ALL_DONE, BATCH, FAILING, REFUNDS, assert_reports_the_failure, shop


def scripted(*scripts):
    """Runs each script in turn, and then answers with what the last one gave."""

    def respond(call):
        results = [it["output"] for it in call.input if "output" in it]
        if (turn := len(results)) < len(scripts):
            return [function_call("run_python", {"code": scripts[turn]}, call_id=f"call_{turn}")]
        return [assistant_message(results[-1])]

    return ScriptedModel([ModelStep.respond(respond)] * (len(scripts) + 1))


def agent_of(model, done, *more, **refund_options):
    stock, note, refund = shop(done)
    tools = [
        function_tool(stock, failure_error_function=lambda _, error: str(error)),
        function_tool(note),
        function_tool(refund, **(refund_options or {"needs_approval": True})),
    ]
    return Agent(name="Shop", model=model, tools=[code_tool([*tools, *more])])


def asked(result):
    return [(it.name, json.loads(it.arguments)) for it in result.interruptions]


def test_a_task_with_a_context_and_lasting_variables(done):
    @function_tool
    def whoami(context: RunContextWrapper[str]) -> str:
        return context.context

    model = scripted("n = await stock('abc')", "n['units'], await whoami()")
    agent = agent_of(None, done, whoami)
    result = Runner.run_sync(agent, "Go", context="ada", run_config=RunConfig(model=model))
    assert result.final_output == "(3, 'ada')\n"
    [shown] = model.first_call.tools
    assert "async def stock(" in shown.description


async def test_runs_share_no_variables(done):
    agent = agent_of(None, done)
    for _ in range(2):
        agent.model = scripted("n = globals().get('n', 0) + 1; n")
        assert (await Runner.run(agent, "Go")).final_output == "1\n"


async def test_a_failing_tool_in_a_streamed_run(done):
    result = Runner.run_streamed(agent_of(scripted(FAILING), done), "Go")
    async for _ in result.stream_events():
        pass
    assert_reports_the_failure(result.final_output)


@pytest.mark.parametrize("is_restarted", [False, True])
async def test_each_approval_interrupts_the_run_and_repeats_nothing(done, is_restarted):
    model = scripted(REFUNDS, "amount")
    agent = agent_of(model, done)

    async def answer(result, decide):
        resumed, state = agent, result.to_state()
        if is_restarted:
            resumed = agent_of(model, done)
            state = await RunState.from_string(resumed, state.to_string())
        [interruption] = state.get_interruptions()
        decide(state, interruption)
        return await Runner.run(resumed, state)

    result = await Runner.run(agent, "Go")
    assert (asked(result), done) == ([("refund", {"amount": 5})], ["before"])
    result = await answer(result, RunState.approve)
    assert (asked(result), done) == ([("refund", {"amount": 7})], ALL_DONE[:3])
    result = await answer(result, RunState.reject)
    assert [it["output"] for it in result.to_input_list() if "output" in it] == [
        "paid 5\nrefund was not called: it needs approval, which was refused\n",
        "7\n",
    ]
    assert done == ["before", 5, "after 5", "after 7"]


async def test_a_batch_waits_for_all_its_answers(done):
    agent = agent_of(scripted(BATCH.replace("2))", "2), return_exceptions=True)")), done)
    result = await Runner.run(agent, "Go")
    assert (len(asked(result)), done) == (2, ["beside"])
    state = result.to_state()
    state.approve(result.interruptions[0])
    result = await Runner.run(agent, state)
    assert asked(result) == [("refund", {"amount": 2})]
    state = result.to_state()
    state.reject(result.interruptions[0], rejection_message="too much")
    result = await Runner.run(agent, state)
    assert (result.final_output, done) == (
        "['paid 1', '7', ToolError('too much')]\n",
        ["beside", 1],
    )


async def test_a_yes_to_the_script_is_no_yes_to_its_calls(done):
    agent = agent_of(scripted(REFUNDS), done)
    agent.tools[0].needs_approval = True
    result = await Runner.run(agent, "Go")
    assert (asked(result), done) == ([("run_python", {"code": REFUNDS})], [])
    state = result.to_state()
    state.approve(result.interruptions[0], always_approve=True)
    assert (asked(await Runner.run(agent, state)), done) == (
        [("refund", {"amount": 5})],
        ["before"],
    )


async def test_a_namespace_is_part_of_the_name(done):
    refund = function_tool(shop(done)[2], needs_approval=True)
    tools = tool_namespace(name="bank", description="The bank.", tools=[refund])
    agent = agent_of(scripted("await bank_refund(1)"), done, *tools)
    result = await Runner.run(agent, "Go")
    assert asked(result) == [("bank.refund", {"amount": 1})]
    state = result.to_state()
    state.approve(result.interruptions[0])
    assert (await Runner.run(agent, state)).final_output == "paid 1\n"


async def test_a_rule_for_approval_gets_the_context(done):
    async def is_over_limit(context, arguments, call_id):
        return arguments["amount"] > context.context

    agent = agent_of(scripted(REFUNDS), done, needs_approval=is_over_limit)
    result = await Runner.run(agent, "Go", context=6)
    assert (asked(result), done) == ([("refund", {"amount": 7})], ALL_DONE[:3])


@pytest.mark.parametrize(("user", "expected"), [("admin", [1]), ("guest", [])])
async def test_a_disabled_tool_is_neither_shown_nor_called(done, user, expected):
    model = scripted("await refund(1)")
    agent = agent_of(model, done, is_enabled=lambda context, agent: context.context == "admin")
    await Runner.run(agent, "Go", context=user)
    assert done == expected
    assert "refund" not in model.first_call.tools[0].description


async def test_a_tripwire_stops_the_run(done):
    tripwire = tool_input_guardrail(lambda data: ToolGuardrailFunctionOutput.raise_exception())
    with pytest.raises(ToolInputGuardrailTripwireTriggered):
        await Runner.run(agent_of(scripted(REFUNDS), done, tool_input_guardrails=[tripwire]), "Go")
    assert done == ["before"]


def test_it_takes_only_function_tools(done):
    with pytest.raises(TypeError, match="function_tool"):
        code_tool(shop(done))


async def test_an_agent_that_stops_for_approval_is_not_taken_as_finished(done):
    turns = [
        [assistant_message("Open.")],
        [assistant_message("Refunding."), function_call("refund", {"amount": 1}, call_id="a")],
    ]
    refund = function_tool(shop(done)[2], needs_approval=True)
    clerk = Agent(name="Clerk", model=ScriptedModel(turns), tools=[refund])
    model = scripted("print(await clerk('Open?')); await clerk('Refund 1')")
    result = await Runner.run(agent_of(model, done, clerk.as_tool("clerk", "Helps.")), "Go")
    assert result.final_output.startswith("Open.\n")
    assert "ToolError: clerk stopped for an approval" in result.final_output
    assert (result.interruptions, done) == ([], [])
