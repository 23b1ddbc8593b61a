import asyncio
from dataclasses import replace

import pytest
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    FunctionToolset,
    ModelMessagesTypeAdapter,
    ModelResponse,
    ModelRetry,
    RunContext,
    TextPart,
    Tool,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls, PrepareTools
from pydantic_ai.models.function import FunctionModel

from toolcell.integrations.pydantic_ai import CodeToolset

from .support import ALL_DONE, BATCH, FAILING, REFUNDS, assert_reports_the_failure, shop


def scripted(*scripts, shown=None):
    """Runs each script in turn, and then answers with what the last one gave."""

    def respond(messages, info):
        assert all(message.parts for message in messages)
        if shown is not None:
            shown[:] = info.function_tools
        results = [it for m in messages for it in m.parts if isinstance(it, ToolReturnPart)]
        if len(results) < len(scripts):
            return ModelResponse([ToolCallPart("run_python", {"code": scripts[len(results)]})])
        return ModelResponse([TextPart(results[-1].content)])

    return FunctionModel(respond)


def tools_of(done):
    stock, note, refund = shop(done)
    return FunctionToolset([stock, note, Tool(refund, requires_approval=True)])


def agent_of(model, toolset, **options):
    return Agent(model, toolsets=[toolset], output_type=[str, DeferredToolRequests], **options)


def answer(agent, result, approved, history=None):
    """The history goes through JSON, as it would to another process."""
    requests = result.output
    results = requests.build_results(
        approvals={call.tool_call_id: approved for call in requests.approvals}
    )
    history = history or ModelMessagesTypeAdapter.validate_json(result.all_messages_json())
    return agent.run_sync(message_history=history, deferred_tool_results=results)


def asked(result):
    [metadata] = result.output.metadata.values()
    return [(call["name"], call["args"]) for call in metadata["calls"]]


async def test_a_task_with_a_context_and_lasting_variables(done):
    def whoami(context: RunContext[str]) -> str:
        return context.deps

    tools, shown = tools_of(done), []
    tools.add_function(whoami)
    model = scripted("n = await stock('abc')", "n['units'], await whoami()", shown=shown)
    result = await agent_of(model, CodeToolset(tools, direct=["note"])).run("Go", deps="ada")
    assert result.output == "(3, 'ada')\n"
    assert [tool.name for tool in shown] == ["note", "run_python"]
    assert "async def stock(" in shown[1].description
    assert "note(" not in shown[1].description


def test_conversations_share_no_variables(done):
    agent = agent_of(scripted("n = globals().get('n', 0) + 1; n"), CodeToolset(tools_of(done)))
    assert [agent.run_sync("Go").output for _ in range(2)] == ["1\n", "1\n"]


def test_a_failing_tool(done):
    result = agent_of(scripted(FAILING), CodeToolset(tools_of(done))).run_sync("Go")
    assert_reports_the_failure(result.output)


def test_retries_in_a_script_cost_the_agent_none():
    def flaky():
        raise ModelRetry("try again")

    model = scripted("await asyncio.gather(flaky(), flaky(), flaky(), return_exceptions=True)")
    result = agent_of(model, CodeToolset(FunctionToolset([flaky]))).run_sync("Go")
    assert result.output.count("ToolError('try again')") == 3


@pytest.mark.parametrize("is_restarted", [False, True])
def test_each_approval_ends_the_run_and_repeats_nothing(done, is_restarted):
    def build():
        return agent_of(scripted(REFUNDS), CodeToolset(tools_of(done)))

    agent = build()
    result = agent.run_sync("Go")
    assert (asked(result), done) == ([("refund", {"amount": 5})], ["before"])
    result = answer(build() if is_restarted else agent, result, True)
    assert (asked(result), done) == ([("refund", {"amount": 7})], ALL_DONE[:3])
    result = answer(build() if is_restarted else agent, result, True)
    assert (result.output, done) == ("paid 5\npaid 7\n", ALL_DONE)


def test_an_application_may_store_only_the_new_messages(done):
    stored, results = [], None
    for _ in range(5):
        model = scripted("for n in range(4): await note(await refund(n))", "n")
        agent = agent_of(model, CodeToolset(tools_of(done)))
        history = [it for run in stored for it in ModelMessagesTypeAdapter.validate_json(run)]
        prompt = None if stored else "Go"
        result = agent.run_sync(prompt, message_history=history, deferred_tool_results=results)
        stored.append(result.new_messages_json())
        if isinstance(result.output, DeferredToolRequests):
            results = result.output.build_results(approve_all=True)
    assert (result.output, done) == ("3\n", [0, "paid 0", 1, "paid 1", 2, "paid 2", 3, "paid 3"])


def test_a_batch_is_asked_about_once(done):
    agent = agent_of(scripted(BATCH), CodeToolset(tools_of(done)))
    result = agent.run_sync("Go")
    assert (len(asked(result)), done) == (2, ["beside"])
    assert answer(agent, result, True).output == "['paid 1', '7', 'paid 2']\n"
    assert len(done) == 3


def test_after_a_denial_the_model_is_told_what_was_done(done):
    agent = agent_of(scripted(REFUNDS), CodeToolset(tools_of(done)))
    text = answer(agent, agent.run_sync("Go"), False).output
    assert text.startswith("The tool call was denied.")
    assert 'do not repeat (1):\n  note {"text":"before"}' in text
    assert done == ["before"]


def test_a_history_without_its_metadata_does_not_start_the_script_again(done):
    agent = agent_of(scripted(REFUNDS), CodeToolset(tools_of(done)))
    result = agent.run_sync("Go")
    history = [replace(message, metadata=None) for message in result.all_messages()]
    assert "could not be brought back" in answer(agent, result, True, history).output
    assert done == ["before"]


def test_a_yes_to_the_script_is_no_yes_to_its_calls(done):
    agent = agent_of(scripted(REFUNDS), CodeToolset(tools_of(done)).approval_required())
    result = agent.run_sync("Go")
    assert done == []
    assert asked(answer(agent, result, True)) == [("refund", {"amount": 5})]
    assert done == ["before"]


def test_a_handler_approves_in_the_same_run(done):
    def handle(context, requests):
        [call] = requests.approvals
        is_small = call.args_as_dict()["amount"] == 5
        return requests.build_results(approvals={call.tool_call_id: is_small})

    handler = HandleDeferredToolCalls(handler=handle)
    agent = agent_of(scripted(REFUNDS), CodeToolset(tools_of(done)), capabilities=[handler])
    assert agent.run_sync("Go").output == (
        "paid 5\nrefund was not called: it needs approval, which was refused\n"
    )
    assert done == ["before", 5, "after 5", "after 7"]


def test_the_agents_own_filter_and_flags_reach_the_scripts_tools(done):
    async def prepare(context, tools):
        kept = [tool for tool in tools if tool.name != "stock"]
        return [replace(it, kind="unapproved") if it.name == "note" else it for it in kept]

    model = scripted("await note(str(hasattr(tools, 'stock')))")
    agent = agent_of(model, CodeToolset(tools_of(done)), capabilities=[PrepareTools(prepare)])
    assert (asked(agent.run_sync("Go")), done) == ([("note", {"text": "False"})], [])


def test_writes_that_race_with_approvals_are_each_made_once(done):
    async def write(n: int):
        await asyncio.sleep(n % 3 / 1000)
        done.append(n)

    tools = FunctionToolset([write, Tool(write, name="guarded", requires_approval=True)])
    code = """
async def chain(start):
    for n in range(start, start + 5):
        await (write if n % 4 else guarded)(n)
await asyncio.gather(*map(chain, range(0, 20, 5)))
"""
    result = agent_of(scripted(code), CodeToolset(tools)).run_sync("Go")
    for _ in range(5):
        if isinstance(result.output, DeferredToolRequests):
            result = answer(agent_of(scripted(code), CodeToolset(tools)), result, True)
    assert sorted(done) == [*range(20)]


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_filter_around_it_reaches_scripts(done, is_dynamic):
    code = CodeToolset(FunctionToolset(shop(done)))
    toolset = code.filtered(lambda context, tool: tool.name != "refund")
    model = scripted("await note('a')", "await refund(1)")
    result = agent_of(model, (lambda context: toolset) if is_dynamic else toolset).run_sync("Go")
    assert ("NameError" in result.output, done) == (True, ["a"])


def test_a_rule_for_approval_around_it_reaches_scripts(done):
    code = CodeToolset(FunctionToolset(shop(done)))
    toolset = code.approval_required(lambda context, tool, args: args.get("amount", 0) > 5)
    agent = agent_of(scripted(REFUNDS), toolset)
    result = agent.run_sync("Go")
    assert (asked(result), done) == ([("refund", {"amount": 7})], ALL_DONE[:3])
    assert (answer(agent, result, True).output, done) == ("paid 5\npaid 7\n", ALL_DONE)


def test_a_rule_around_it_sees_defaults(done):
    code = CodeToolset(FunctionToolset(shop(done)))
    toolset = code.approval_required(lambda context, tool, args: "spare" in args)
    result = agent_of(scripted("await stock('a')"), toolset).run_sync("Go")
    assert asked(result) == [("stock", {"sku": "a"})]
