"""Runs each example of docs/frameworks.md, with a scripted model."""

import asyncio
import re
import runpy

import pytest
from package.support import ROOT

from . import test_fastmcp, test_langchain, test_openai_agents, test_pydantic_ai, test_smolagents

PAGE = (ROOT / "docs/frameworks.md").read_text(encoding="utf-8")
SOLD_OUT = "[sku for sku in ['A1', 'B2'] if await get_stock(sku) == 0]"


@pytest.fixture
def run_example(tmp_path):
    def run(heading, **names):
        code = re.search(rf"(?ms)^## {heading}\n.*?```python\n(.*?)```", PAGE)[1]
        # smolagents reads a tool's source from its file.
        (tmp_path / "example.py").write_text(code, encoding="utf-8")
        return runpy.run_path(str(tmp_path / "example.py"), names)

    return run


@pytest.mark.parametrize(
    ("heading", "model"),
    [
        ("pydantic-ai", test_pydantic_ai.scripted(SOLD_OUT)),
        ("LangChain", test_langchain.Scripted(turns=[SOLD_OUT])),
        ("OpenAI Agents SDK", test_openai_agents.scripted(SOLD_OUT)),
    ],
)
def test_an_agent(run_example, heading, model, capsys):
    run_example(heading, model=model)
    assert capsys.readouterr().out == "['B2']\n\n"


def test_smolagents_agent(run_example, capsys):
    script = "final_answer([sku for sku, units in get_stock().items() if not units])"
    run_example("smolagents", model=test_smolagents.Scripted(script))
    assert capsys.readouterr().out.endswith("\n['B2']\n")


def test_fastmcp_server(run_example):
    script = "return await call_tool('get_stock', {'sku': 'A1'})"
    executing = test_fastmcp.execute(run_example("FastMCP")["server"], script)
    assert asyncio.run(executing) == (False, '{"result": 7}\n')


def test_a_tool_without_an_adapter(run_example, capsys):
    run_example("Tools without an adapter")
    assert capsys.readouterr().out == "paid 5\n\n"
