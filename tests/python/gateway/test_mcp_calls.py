"""The model's direct calls of MCP tools are held to the policy, as a script's calls are."""

import json
import sys
from pathlib import Path

import pytest

from .test_requests import request
from .upstream import call, results, text

TOOLSET = {"type": "mcp_toolset", "mcp_server_name": "s"}
ECHO_SERVER = {"command": sys.executable, "args": [str(Path(__file__).with_name("echo_server.py"))]}
MIB = 1 << 20


@pytest.fixture
def converse(serve, upstream, tmp_path):
    """Sends one request under a policy, and gives the results that the model was sent."""

    def run(policy, *flags):
        (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"s": ECHO_SERVER}}))
        (tmp_path / "policy.toml").write_text(policy)
        gateway = serve(
            "--mcp", tmp_path / "mcp.json", "--policy", tmp_path / "policy.toml", *flags
        )
        response = gateway.post(request(tools=[TOOLSET]))
        assert response.status == 200, response.message
        return results(upstream.requests[-1])

    return run


def test_inputs_and_results_have_the_policys_limits(converse, upstream):
    inputs = [{"padding": "x" * MIB}, {"times": MIB}, {"times": "two"}, {"times": 2}]
    upstream.play([call("s__echo", given) for given in inputs], [text("Done.")])
    large_input, large_result, mistyped, good = converse("[limits]\ninput_mib = 1\nresult_mib = 1")
    assert "input" in large_input and "1 MiB" in large_input
    assert "result" in large_result and "1 MiB" in large_result
    assert "times" in mistyped and good == "echoecho"


def test_calls_are_counted_and_need_their_approval(converse, upstream):
    upstream.play([call("s__echo", {})], [call("s__echo", {}), call("s__hang", {})], [text("Ok.")])
    first, second, unapproved = converse(
        '[[rules]]\ntools = "s__echo"\nmax_calls = 1\n'
        '[[rules]]\ntools = "s__hang"\nneeds_approval = true'
    )
    assert first == "echo" and "limit" in second and "approval" in unapproved


def test_a_call_expires_and_its_hung_server_is_replaced(converse, upstream):
    """Without an expired call, a silent server is given a minute: more than 50 calls take."""

    def model(sent):
        told = results(sent)
        return [text("Ok.")] if "echo" in told else [call("s__echo" if told else "s__hang", {})]

    upstream.decide = model
    told = converse("[limits]\ncall_seconds = 1", "--max-model-turns", 50)
    assert (told[0], told[-1]) == ("The call timed out.", "echo")


def test_a_restriction_in_a_request_or_the_servers_file_is_honoured_or_refused(
    serve, upstream, tmp_path
):
    servers = {"s": ECHO_SERVER, "t": {**ECHO_SERVER, "disabledTools": ["hang"]}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    gateway = serve("--mcp", tmp_path / "mcp.json")
    upstream.decide = lambda sent: [text("Ok.")]

    def ask(server, tools):
        entry = {"type": "url", "name": "s", "url": upstream.url, **server}
        return gateway.post(request(mcp_servers=[entry], tools=tools))

    only_echo = {"tool_configuration": {"enabled": True, "allowed_tools": ["echo"]}}
    for server, tools, offered in [
        ({}, None, ["s__echo", "s__hang"]),
        ({"name": "t"}, None, ["t__echo"]),
        (only_echo, None, ["s__echo"]),
        (only_echo, [TOOLSET], ["s__echo"]),
        ({"tool_configuration": {"enabled": False}}, [TOOLSET], []),
    ]:
        assert ask(server, tools).status == 200
        assert [tool["name"] for tool in upstream.requests[-1].get("tools", [])] == offered

    for server, toolset, path in [
        ({"allowed_tools": ["echo"]}, {}, "mcp_servers.0.allowed_tools"),
        ({"tool_configuration": {"allowedTools": []}}, {}, "tool_configuration.allowedTools"),
        ({}, {"disabledTools": ["hang"]}, "tools.0.disabledTools"),
        ({}, {"configs": {"hang": {"enable": False}}}, "tools.0.configs.hang.enable"),
    ]:
        response = ask(server, [TOOLSET | toolset])
        assert (response.status, path in response.message) == (400, True), response.message


def test_a_call_is_in_the_audit_trail(converse, upstream, tmp_path):
    upstream.play([call("s__echo", {"times": 2})], [text("Done.")])
    converse("", "--audit", tmp_path / "audit")
    made, ended = map(json.loads, (tmp_path / "audit").read_text().splitlines())
    assert (made["input"], made["id"], ended["outcome"]) == ({"times": 2}, ended["id"], "ok")
