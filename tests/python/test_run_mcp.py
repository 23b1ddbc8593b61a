"""`toolcell run --mcp`, with a server made by the official SDK."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SERVER = Path(__file__).parent / "mcp_peers/shop_server.py"


@pytest.fixture
def run(toolcell_binary, tmp_path):
    def run(code, *flags, command=sys.executable, **files):
        files["mcp"] = {"mcpServers": {"shop": {"command": command, "args": [str(SERVER)]}}}
        for flag, value in files.items():
            (tmp_path / flag).write_text(json.dumps(value))
            flags += (f"--{flag}", flag)
        return subprocess.run(
            [toolcell_binary, "run", "-", *flags],
            input=code,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )

    return run


def test_calls_run_together_and_those_given_up_do_not_hold_the_run(run):
    done = run("""
print(await asyncio.gather(shop__meet('a'), shop__meet('b')))
try: await asyncio.wait_for(shop__hang(), 0.1)
except TimeoutError: print('gave up')
""")
    assert (done.stdout, done.returncode) == ("['a', 'b']\ngave up\n", 0), done.stderr


def test_replies_stand_in_for_a_servers_tool_and_answer_listed_ones(run):
    schema = {"type": "object"}
    done = run(
        """
print(await shop__hang(), await listed(), await asyncio.gather(shop__meet('a'), shop__meet('b')))
print('direct' in globals())
await direct()
""",
        tools=[
            {
                "name": "listed",
                "input_schema": schema,
                "allowed_callers": ["code_execution_20260120"],
            },
            {"name": "direct", "input_schema": schema},
        ],
        replies=[{"tool": tool, "result": tool} for tool in ("shop__hang", "listed", "direct")],
    )
    assert done.stdout == "shop__hang listed ['a', 'b']\nFalse\n", done.stderr
    assert done.returncode == 1


def test_a_call_expires_at_the_policys_time(run, tmp_path):
    (tmp_path / "short.toml").write_text("[limits]\ncall_seconds = 1")
    done = run(
        "try: await shop__hang()\nexcept TimeoutError as error: print(error)",
        "--policy",
        "short.toml",
    )
    assert "no response after 1s" in done.stdout, done.stderr


def test_a_server_that_does_not_start_is_a_warning(run):
    done = run("print('ran')", command="./absent")
    assert (done.stdout, done.returncode) == ("ran\n", 0)
    assert "toolcell: warning:" in done.stderr
    assert "shop" in done.stderr
