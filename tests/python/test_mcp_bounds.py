"""Neither a server nor a client can make toolcell hold more and more."""

import json
import sys

import pytest
from mcp_peers.flooding_server import PINGS, Flood, line
from mcp_support import PEERS, Toolcell, connected, free_port, listening, plain, run, stdio

pytestmark = pytest.mark.anyio

FLOODING = [sys.executable, str(PEERS / "flooding_server.py")]


@pytest.fixture
def toolcell(toolcell_binary, tmp_path):
    return Toolcell(toolcell_binary, tmp_path)


async def test_a_server_that_asks_without_reading_is_made_to_wait(toolcell):
    async with toolcell.client({"a": stdio(FLOODING)}) as client:
        counts = json.loads(await run(client, "print(json.dumps(await a__flood()))"))
    assert counts["sent"] < PINGS / 4
    assert counts["answered"] == PINGS


async def test_an_http_server_that_asks_without_reading_is_left_unread(toolcell):
    script = """
for call in [a__flood] + [a__sent] * 20:
    try:
        print((await call())["sent"])
        break
    except ToolError:
        pass
"""
    port = free_port()
    with listening([*FLOODING, str(port)], port) as url:
        async with toolcell.client({"a": {"url": url}}, "[limits]\ncall_seconds = 8") as client:
            assert 0 < int(await run(client, script)) < PINGS / 2


def test_a_client_that_asks_without_reading_is_made_to_wait(toolcell):
    with connected(toolcell, {}) as (process, write):
        assert Flood(write).sent_until_blocked() < PINGS / 2
        assert len({json.loads(process.stdout.readline())["id"] for _ in range(PINGS)}) == PINGS


def test_scripts_do_not_queue_up_without_end(toolcell):
    code = "await a__wait()  # " + "x" * 100_000
    with connected(toolcell, {"a": plain()}) as (process, write):
        for number in range(400):
            params = {"name": "run_python", "arguments": {"code": code}}
            write(line(id=number, method="tools/call", params=params))
        refusal = json.loads(process.stdout.readline())
        assert refusal["error"]["message"] == "too many requests at once"
        assert 200 < refusal["id"] < 400
