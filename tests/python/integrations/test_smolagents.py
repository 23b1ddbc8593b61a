import pytest
from smolagents import ChatMessage, CodeAgent, FinalAnswerTool, Model, tool

import toolcell
from toolcell.integrations.smolagents import CodeExecutor

from .support import FAILING, REFUNDS, assert_reports_the_failure, shop


class Scripted(Model):
    def __init__(self, *scripts):
        super().__init__()
        self.scripts = iter(scripts)

    def generate(self, messages, **options):
        # These models call tools without `await`.
        code = next(self.scripts).replace("await ", "")
        return ChatMessage("assistant", f"<code>{code}</code>")


def agent_of(done, *scripts, executor=None, tools=(), **options):
    tools = [*map(tool, shop(done)), *tools]
    executor = executor or CodeExecutor()
    return CodeAgent(tools, Scripted(*scripts), executor=executor, verbosity_level=-1, **options)


@pytest.mark.parametrize("engine", ["wasm", "native"])
def test_a_task_with_arguments_and_lasting_variables(done, engine):
    scripts = [
        "units = [stock(sku)['units'] for sku in skus]\nprint('counted')\nunits",
        "n = sum(units)\ntry:\n    final_answer({'n': n})\nexcept Exception: pass\nnote('x')",
        "final_answer(answer=n + 1)",
    ]
    executor = CodeExecutor(runtime=toolcell.Runtime(engine=engine))
    with agent_of(done, *scripts, executor=executor) as agent:
        assert agent.run("Go", additional_args={"skus": ["a", "bc"]}) == {"n": 3}
        assert agent.memory.steps[1].observations == (
            "Execution logs:\ncounted\nLast output from code snippet:\n[1, 2]"
        )
        assert agent.run("Again", reset=False) == 4
    assert done == []


def test_a_value_that_is_not_json_is_shown(done):
    agent = agent_of(done, "{1, 2}", "final_answer(None)")
    assert agent.run("Go") is None
    assert "{1, 2}" in agent.memory.steps[1].observations


def test_a_failing_tool(done):
    agent = agent_of(done, FAILING, "final_answer('gave up')")
    assert agent.run("Go") == "gave up"
    assert_reports_the_failure(agent.memory.steps[1].error.message)


def test_the_policy_asks_its_approver(done):
    executor = CodeExecutor(
        runtime=toolcell.Runtime("strict"), approve=lambda call: call.input != {"amount": 7}
    )
    agent = agent_of(done, REFUNDS, "final_answer('done')", executor=executor)
    assert agent.run("Go") == "done"
    assert "paid 5\nrefund was not called" in agent.memory.steps[1].observations
    assert done == ["before", 5, "after 5", "after 7"]


def test_a_managed_agent_and_a_final_answer_of_ones_own(done):
    class Shouted(FinalAnswerTool):
        def forward(self, answer):
            return answer.upper()

    clerk = agent_of(done, "final_answer(refund(3))", name="clerk", description="Refunds.")
    script = "final_answer(clerk(task='Refund 3'))"
    agent = agent_of(done, script, tools=[Shouted()], managed_agents=[clerk])
    assert agent.run("Go").endswith("PAID 3")


def test_an_argument_that_cannot_cross_is_an_error(done):
    with pytest.raises(ValueError, match="JSON has no form"):
        agent_of(done).run("Go", additional_args={"image": object()})


def test_a_variable_named_final_answer_does_not_keep_the_agent_from_finishing(done):
    agent = agent_of(done, "n = final_answer = 3", "final_answer(n)", max_steps=2)
    assert agent.run("Go") == 3


def test_an_agent_is_a_tool_under_its_own_name(runtime, done):
    clerk = agent_of(done, "final_answer(refund(3))", name="clerk", description="Refunds.")
    assert runtime.run_sync("await clerk('Refund 3')", clerk).value.endswith("paid 3")
    with pytest.raises(toolcell.CatalogError, match="needs a name"):
        toolcell.Catalog(agent_of(done))
