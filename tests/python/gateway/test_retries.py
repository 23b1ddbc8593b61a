"""Requests that end with the user's words, sent again."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .chat import CODE, LOOKUP, Chat
from .process import wait_until
from .upstream import Status, Turn, call, code, results, text, tool_names

OPENING = {
    "model": "m",
    "max_tokens": 10,
    "tools": [CODE, LOOKUP],
    "messages": [{"role": "user", "content": "Go."}],
}


def attempt(gateway, retries, body=OPENING):
    return gateway.post(body, headers={"x-stainless-retry-count": str(retries)})


def one_script(sent):
    return [text("Done.")] if results(sent) else [code("print(1)")]


def test_a_retry_gets_the_response_of_the_latest_attempt(serve, upstream):
    gateway = serve()
    upstream.decide = one_script
    first, second = attempt(gateway, 0), attempt(gateway, 0)
    assert first.json["container"]["id"] != second.json["container"]["id"]
    gateway.restart()
    assert attempt(gateway, 1).data == attempt(gateway, 2).data == second.data
    assert len(upstream.requests) == 4


def test_a_retry_waits_for_the_running_attempt(serve, upstream):
    gateway = serve()
    slow = Turn([code("print(1)")], wait_at=0)
    upstream.play(slow, [text("Done.")])
    with ThreadPoolExecutor() as pool:
        first = pool.submit(attempt, gateway, 0)
        wait_until(lambda: upstream.requests)
        retry = pool.submit(attempt, gateway, 1)
        time.sleep(0.3)
        slow.go.set()
    assert (retry.result().status, retry.result().data) == (200, first.result().data)
    assert gateway.metric("cells_total") == 1


def test_a_retry_does_not_repeat_an_mcp_call(serve, upstream, tmp_path):
    shop = {"command": sys.executable, "args": [str(Path(__file__).with_name("mcp_server.py"))]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"shop": shop}}))
    gateway = serve("--mcp", tmp_path / "mcp.json")
    upstream.decide = lambda sent: [
        text(results(sent)[0]) if results(sent) else call(tool_names(sent)[0], {"amount": 5})
    ]
    body = OPENING | {"tools": [{"type": "mcp_toolset", "mcp_server_name": "shop"}]}
    said = [attempt(gateway, count, body).json["content"][-1]["text"] for count in (0, 1, 0)]
    assert said == ["charge number 1", "charge number 1", "charge number 2"]


def test_a_retry_after_a_refusal_does_not_join_another_conversation(serve, upstream):
    gateway = serve()
    upstream.play(Status(429), *[[code("await lookup({})")]] * 2)
    assert attempt(gateway, 0).status == 429
    other, retry = attempt(gateway, 0), attempt(gateway, 1)
    assert retry.json["container"]["id"] != other.json["container"]["id"]


def test_a_retry_does_not_join_a_conversation_that_has_gone_on(serve, upstream):
    gateway = serve()
    upstream.decide = one_script
    chat = Chat(gateway, max_tokens=10)
    chat.say()
    chat.say("More.")
    assert attempt(gateway, 1).json["container"]["id"] != chat.container


def test_a_repeat_in_a_container_runs_once_without_the_header(serve, upstream):
    gateway = serve()
    upstream.play(*[[code("print(1)")], [text("Done.")]] * 2)
    chat = Chat(gateway)
    chat.say()
    chat.messages.append({"role": "user", "content": "Again."})
    first, second = gateway.post(chat.request()), gateway.post(chat.request())
    assert (second.status, second.data) == (200, first.data)
    assert gateway.metric("cells_total") == 2
