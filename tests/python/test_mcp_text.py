"""What `toolcell mcp` tells the model of a script's end, and its audit trail."""

import json

import pytest
from mcp.types import ElicitResult
from mcp_support import Toolcell, call, description, plain, run

pytestmark = pytest.mark.anyio


@pytest.fixture
def toolcell(toolcell_binary, tmp_path):
    return Toolcell(toolcell_binary, tmp_path)


async def test_a_failure_gives_the_shape_and_the_writes_and_searches_keep_the_shape(toolcell):
    shape = '{"total_cents": int}'
    async with toolcell.client({"a": plain()}) as client:
        prompt = await description(client)
        text = await run(client, "row = await a__echo(total_cents=5)\nrow['total']", fails=True)
        assert f"a__echo returned {shape}" in text and 'a__echo {"total_cents":5}' in text
        assert await run(client, "row['total_cents']") == "5\n"
        assert await description(client) == prompt

        await run(client, "await a__grow()")
        assert shape in await call(client, "search_tools", query="a__echo")


async def test_a_write_whose_server_died_is_unknown(toolcell):
    async with toolcell.client({"a": plain()}) as client:
        text = await run(client, "await a__crash()", fails=True)
    assert "Unknown, so check before repeating (1):\n  a__crash {}" in text


async def accept(context, params):
    return ElicitResult(action="accept", content={})


@pytest.mark.parametrize(
    ("user", "by", "outcome"), [(accept, "mcp client", "ok"), (None, "nobody", "refused")]
)
async def test_the_trail_says_who_decided(toolcell, tmp_path, user, by, outcome):
    flags = ["--audit", str(tmp_path / "audit")]
    policy = 'extends = "strict"'
    async with toolcell.client(
        {"a": plain()}, policy, flags=flags, elicitation_callback=user
    ) as client:
        await run(client, "await a__echo(n=1)", fails=user is None)
    cell, made, approval, ended, _ = map(json.loads, (tmp_path / "audit").read_text().splitlines())
    assert (cell["code"], made["input"]) == ("await a__echo(n=1)", {"n": 1})
    assert (approval["by"], ended["outcome"]) == (by, outcome)
