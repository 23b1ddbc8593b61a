"""Agent frameworks as they are installed, each with its own loop and its own form of history."""

import json
import subprocess

import pytest

from .chat import CODE, FROM_CODE
from .test_typescript import NODE
from .upstream import code, results, text

MODEL = "claude-opus-4-6"
SCRIPT = """
counts = await asyncio.gather(stock({'sku': 'A'}), stock({'sku': 'B'}))
print(sum(map(int, counts)) + int(await stock({'sku': 'C'})))
"""


def make_stock(ran):
    def stock(sku: str) -> str:
        """Counts an item."""
        ran.append(sku)
        return "14"

    return stock


def pydantic_ai(url, stream):
    framework = pytest.importorskip("pydantic_ai")
    from pydantic_ai.capabilities import NativeTool
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    async def listen(context, events):
        async for _ in events:
            pass

    ran = []
    model = AnthropicModel(MODEL, provider=AnthropicProvider(base_url=url, api_key="test-key"))
    agent = framework.Agent(
        model, tools=[make_stock(ran)], capabilities=[NativeTool(framework.CodeExecutionTool())]
    )
    result = agent.run_sync("Go.", event_stream_handler=listen if stream else None)
    return result.output, ran


def langchain(url, stream):
    pytest.importorskip("langchain_anthropic")
    from langchain.agents import create_agent
    from langchain.tools import tool
    from langchain_anthropic import ChatAnthropic

    ran = []
    model = ChatAnthropic(model=MODEL, base_url=url, api_key="test-key", streaming=stream)
    agent = create_agent(model, [CODE, tool(extras=FROM_CODE)(make_stock(ran))])
    return agent.invoke({"messages": [("user", "Go.")]})["messages"][-1].text, ran


def vercel(url, stream):
    if not (NODE / "node_modules/@ai-sdk/anthropic").is_dir():
        pytest.skip("run `npm install` in tests/node")
    command = ["node", NODE / "vercel.mjs", url, MODEL, json.dumps(stream)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(params=[pydantic_ai, langchain, vercel])
def framework(request, upstream, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    upstream.decide = lambda sent: [text(*results(sent)) if results(sent) else code(SCRIPT)]
    return request.param


def test_a_programmatic_turn(serve, upstream, framework, stream):
    # The others can set `allowed_callers` themselves.
    flags = ["--code-tools", "stock"] if framework is pydantic_ai else []
    answer, ran = framework(serve(*flags).url, stream)
    assert (answer.strip(), sorted(ran), len(upstream.requests)) == ("42", ["A", "B", "C"], 2)


def test_no_framework_is_given_a_call_that_needs_approval(serve, framework):
    answer, ran = framework(serve("--code-tools", "*", "--policy", "strict").url, False)
    assert "needs approval" in answer and ran == []
