"""MCP servers as tools."""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest

import toolcell

from .support import echo, printed

SHOP = {"command": sys.executable, "args": [Path(__file__).with_name("mcp_server.py")]}


async def test_servers_mix_with_functions_and_end_on_close(runtime):
    config = {"mcpServers": {"shop": SHOP, "gone": {"command": "./no-such-server"}}}
    async with toolcell.McpServers(config) as servers:
        assert servers.search("units on hand") == ["shop__stock"]
        [warning] = servers.warnings
        assert "gone" in warning

        code = "print(await shop__stock(await echo('A1')))\nawait shop__broken()"
        result = await runtime.run(code, [servers, echo])
        assert result.stdout == "{'sku': 'A1', 'units': 7}\n"
        assert "ToolError" in result.stderr
        child = int(printed(await runtime.run("print(await shop__pid())", servers)))

    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)
    assert "ToolError" in (await runtime.run("await shop__pid()", servers)).stderr


def test_servers_from_a_file_without_a_loop(runtime, tmp_path):
    path = tmp_path / "mcp.json"
    path.write_text(json.dumps({"mcpServers": {"shop": SHOP}}, default=str))
    with toolcell.McpServers(path) as servers:
        result = runtime.run_sync("print((await shop__stock('A1'))['units'])", servers)
    assert printed(result) == "7\n"


async def test_a_session_follows_a_change_of_tools(runtime):
    async with toolcell.McpServers({"mcpServers": {"shop": SHOP}}) as servers:
        session = runtime.session([servers, echo])
        printed(await session.run("await shop__grow()"))
        while "shop__grown" not in servers:
            await asyncio.sleep(0.01)
        assert printed(await session.run("print(await shop__grown())")) == "new\n"


def test_misuse_is_explained(runtime, tmp_path):
    with pytest.raises(toolcell.ConfigError, match="absent"):
        toolcell.McpServers(tmp_path / "absent.json")
    with pytest.raises(toolcell.Error, match="not connected"):
        runtime.run_sync("1", toolcell.McpServers({"mcpServers": {"shop": SHOP}}))


def test_a_servers_instructions_are_there_for_the_prompt():
    plain = Path(__file__).parents[1] / "mcp_peers/plain_server.py"
    entry = {"command": sys.executable, "args": [plain], "startup_seconds": 90}
    with toolcell.McpServers({"mcpServers": {"plain": entry}}) as servers:
        assert servers.instructions == {"plain": "# Odds and ends\nMore than a summary needs."}
