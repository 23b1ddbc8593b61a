"""What a failure adds for the model, and the audit trail, in both APIs."""

import json
import time

from .chat import Chat, output
from .session import TOOLS, Session
from .upstream import code, results, text


def test_what_a_failure_adds_is_in_the_block_and_never_changes(gateway, upstream):
    upstream.play([code("row = json.loads(await lookup({'key': 'a'}))\nrow['total']")])
    chat = Chat(gateway)
    chat.say()
    upstream.play([text("Oh.")], [text("Yes.")])
    stderr = output(chat.answer('{"total_cents": 4711}')).stderr
    assert 'a str, whose json.loads is {"total_cents": int}' in stderr
    assert 'lookup {"key":"a"}' in stderr and "4711" not in stderr

    gateway.restart()
    chat.say("Again.")
    first, told, later = upstream.requests
    assert results(told)[0].endswith(f"[stderr]\n{stderr}[exit code 1]")
    assert later["messages"][: len(told["messages"])] == told["messages"]
    assert first["tools"] == told["tools"] == later["tools"]


def test_a_timeout_does_not_hide_the_writes_before_it(serve, upstream, tmp_path):
    (tmp_path / "policy.toml").write_text("[limits]\ncall_seconds = 0.001\n")
    script = "try: await lookup({'key': 'a'})\nexcept TimeoutError: await lookup({'key': 'b'})"
    upstream.play([code(script)], [text("Late.")])
    chat = Chat(serve("--policy", tmp_path / "policy.toml"))
    chat.say()
    time.sleep(0.01)
    chat.answer("row")
    time.sleep(0.01)
    stderr = output(chat.answer("row")).stderr
    assert stderr.startswith("TimeoutError: ") and 'repeat (2):\n  lookup {"key":"a"}' in stderr


def test_shapes_stay_with_their_key_and_the_trail_names_it(serve, tmp_path):
    gateway = serve("--api-key", "test-key,other-key", "--audit", tmp_path / "audit", api=None)
    session = Session(gateway)
    [made] = session.run("row = await lookup()\nlen(row)")["calls"]
    result = session.resume((made, {"value": {"total_cents": 1}}))["result"]
    assert (result["value"], result["text"], result["outcomes"]) == (1, "1\n", ["ok"])

    def found_by(key):
        setup = gateway.send("POST", "/v1/sessions", {"tools": TOOLS}, key=key).json
        path = f"/v1/sessions/{setup['id']}/search"
        return gateway.send("POST", path, {"query": "lookup"}, key=key).data

    assert b"total_cents" in found_by("test-key") and b"total_cents" not in found_by("other-key")

    gateway.restart()
    assert session.send("GET", "").json["result"] == result
    events = [json.loads(line) for line in (tmp_path / "audit").read_text().splitlines()]
    assert [event["event"] for event in events] == ["cell", "call", "outcome", "end"]
    [(container, owner)] = {(event["container"], event["owner"]) for event in events}
    assert container == session.created["id"] and "test-key" not in owner


def test_a_backend_can_report_late_results_and_its_approvals(serve, tmp_path):
    gateway = serve("--audit", tmp_path / "audit", api=None)
    session = Session(gateway)
    no, yes = session.run("await asyncio.gather(refund(), refund())")["calls"]
    failed = session.resume((no, {"approval": {"approved": False, "by": "Kim"}}))
    assert failed["result"]["outcomes"] == ["refused", "unknown"]

    late = session.resume((yes, {"value": 1, "approval": {"approved": True, "by": "Lee"}}))
    assert late["result"]["outcomes"] == ["refused", "ok"]
    gateway.restart()
    assert session.send("GET", "").json["result"] == session.resume()["result"] == late["result"]
    events = map(json.loads, (tmp_path / "audit").read_text().splitlines())
    decisions = [(it["id"], it["approved"], it["by"]) for it in events if "by" in it]
    assert decisions == [(no["id"], False, "Kim"), (yes["id"], True, "Lee")]
