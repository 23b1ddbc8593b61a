"""The gateway as an operator meets it: settings, guards, MCP servers, logs and shutdown."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from .chat import BM25, CODE, LOOKUP, WEATHER, Chat, calls, kinds, sdk
from .process import clean_environment, wait_until
from .upstream import Status, Turn, call, code, results, text, tool_names

HELLO = {"model": "m", "max_tokens": 10, "messages": [{"role": "user", "content": "Hello."}]}


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ('listen = "0.0.0.0:0"', "API keys are required"),
        ('upstream = "localhost:1"', "http://"),
        ("max_body_mib = 0", "max_body_mib must be at least 1"),
        ("\nlisen = 1", "line 2: unknown field `lisen`"),
        ('api_keys = "SECRET"', "line 1: expected a sequence"),
        ('api_keys = [""]', "a key is empty"),
        ('approvals = "hooks.example/SECRET"', "approvals must be `client`, `refuse`, or an http"),
        ('code_tools = ["get_["]', "code_tools: "),
        ('code_tools = ["stock,price"]', "can match no tool"),
    ],
)
def test_bad_settings_are_refused(toolcell_binary, tmp_path, settings, reason):
    (tmp_path / "gateway.toml").write_text(settings)
    command = [toolcell_binary, "serve", "--config", "gateway.toml", "--store", "sqlite:store.db"]
    done = subprocess.run(
        command, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 2 and reason in done.stderr and "SECRET" not in done.stderr


def test_a_flag_beats_a_variable_which_beats_the_file(serve, upstream, tmp_path):
    settings = 'upstream_model = "file"\r\nupstream_key = "file"\r\napi_keys = ["test-key"]\r\n'
    (tmp_path / "gateway.toml").write_bytes(settings.encode("utf-8-sig"))
    env = {"TOOLCELL_UPSTREAM_MODEL": "variable", "TOOLCELL_UPSTREAM_KEY": "variable"}
    gateway = serve("--config", tmp_path / "gateway.toml", "--upstream-model", "flag", env=env)
    upstream.play([text("Hi.")])
    assert (gateway.post(HELLO).status, gateway.post(HELLO, key="wrong").status) == (200, 401)
    assert (upstream.requests[0]["model"], upstream.headers[0]["x-api-key"]) == ("flag", "variable")


def test_keys_guard_everything_but_health(serve, upstream):
    gateway = serve("--api-key", "test-key")
    for method, path in [("POST", "/v1/messages"), ("POST", "/v1/sessions"), ("GET", "/metrics")]:
        response = gateway.send(method, path, key=None)
        assert (response.status, response.json["error"]["type"]) == (401, "authentication_error")
    assert gateway.send("GET", "/health", key=None).json == {"status": "ok"}
    upstream.play([text("Hi.")])
    assert Chat(gateway).say().content[0].text == "Hi."
    assert "test-key" not in str(upstream.headers[0])


def test_a_web_page_cannot_drive_it(serve, upstream):
    gateway = serve()
    for headers, status in [
        ({"origin": "https://page.example"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"host": f"page.example:{gateway.port}"}, 403),
        ({"content-type": "text/plain"}, 415),
    ]:
        assert gateway.post(HELLO, headers=headers).status == status
        assert gateway.send("POST", "/v1/sessions", {}, headers=headers).status == status
    assert not upstream.requests


def test_limits_on_size_and_concurrency(serve, upstream):
    gateway = serve("--max-body-mib", 1, "--max-concurrent-requests", 1)
    for body in (b" " * (8 << 20), iter([b" " * (1 << 20)] * 2)):
        assert gateway.post(body).json["error"]["type"] == "request_too_large"
    slow = Turn([text("Slow.")], wait_at=0)
    upstream.play(slow, [text("Quick.")])
    with ThreadPoolExecutor() as pool:
        first = pool.submit(gateway.post, HELLO)
        wait_until(lambda: upstream.requests)
        refused = gateway.post(HELLO)
        assert (refused.status, refused.headers["retry-after"]) == (529, "1")
        assert gateway.send("GET", "/health").status == 200
        slow.go.set()
        assert first.result().status == 200
    assert gateway.post(HELLO).status == 200


def test_shutdown_finishes_requests_in_progress(serve, upstream):
    gateway = serve()
    slow = Turn([code("await lookup({})")], wait_at=0)
    upstream.play(slow)
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(Chat(gateway).say)
        wait_until(lambda: upstream.requests)
        gateway.process.terminate()
        with pytest.raises(subprocess.TimeoutExpired):
            gateway.process.wait(0.3)
        slow.go.set()
        assert reply.result().stop_reason == "tool_use"
    assert gateway.process.wait(20) == 0


def test_logs_have_spans_and_no_secrets(serve, upstream):
    env = {"TOOLCELL_LOG": "trace", "TOOLCELL_UPSTREAM_KEY": "SECRET-upstream"}
    gateway = serve("--api-key", "test-key", env=env)
    script = "print(await lookup({'key': 'SECRET-input'}))"
    upstream.play([code(script)], Status(401, "bad key SECRET-upstream"), [text("Done.")])
    chat = Chat(gateway)
    made = calls(chat.say())[0]
    assert gateway.post(chat.prepare("SECRET-result")).message == "bad key [key]"
    chat.send()
    log = gateway.log.read_text()
    assert not any(secret in log for secret in ("SECRET", "test-key", chat.container))
    assert f'cell{{id="{made.caller.tool_id}" outcome="ok"}}:call{{' in log
    assert gateway.metric('requests_total{route="/v1/messages",status="200"}') == 2
    assert gateway.metric('tokens_total{kind="input"}') == 200


def test_the_policy_governs_tools(serve, upstream, tmp_path):
    rules = '[[rules]]\nneeds_approval = true\n[[rules]]\ntools = "weather"\nallow = false\n'
    (tmp_path / "policy.toml").write_text(rules)
    upstream.play([code("await lookup({})")])
    reply = Chat(serve("--policy", tmp_path / "policy.toml"), [CODE, LOOKUP, WEATHER]).say()
    assert tool_names(upstream.requests[0]) == ["code_execution"]
    assert calls(reply)[0].needs_approval


def test_a_configured_mcp_server(serve, upstream, tmp_path, stream):
    shop = {"command": sys.executable, "args": [str(Path(__file__).with_name("mcp_server.py"))]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"shop": shop}}))
    gateway = serve("--mcp", tmp_path / "mcp.json")
    toolset = {
        "type": "mcp_toolset",
        "mcp_server_name": "shop",
        "default_config": {"defer_loading": True},
        "configs": {"erase": {"enabled": False}},
    }
    turns = iter(
        [
            lambda sent: [call("tool_search_tool_bm25", {"query": "charge erase"})],
            lambda sent: [call(tool_names(sent)[-1], {"amount": 5})],
            lambda sent: Status(500),
            lambda sent: [text("Charged.")],
        ]
    )
    upstream.decide = lambda sent: next(turns)(sent)
    # The URL is the scripted upstream's, which would record a visit.
    fields = {
        "tools": [BM25, toolset],
        "mcp_servers": [{"type": "url", "name": "shop", "url": upstream.url}],
    }
    assert b"scripted failure" in gateway.post(HELLO | fields | {"stream": stream}).data
    with sdk(gateway).beta.messages.stream(**HELLO, **fields) as events:
        reply = events.get_final_message()
    assert kinds(reply)[2:] == ["mcp_tool_use", "mcp_tool_result", "text"]
    used = reply.content[2]
    assert (used.server_name, used.name, used.input) == ("shop", "card.charge", {"amount": 5})
    assert len(upstream.requests) == 4 and len(tool_names(upstream.requests[-1])) == 2
    assert results(upstream.requests[-1])[-1] == "charge number 1"
