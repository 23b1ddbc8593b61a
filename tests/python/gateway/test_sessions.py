"""The sessions API, with every response checked against its OpenAPI document."""

import json
import time

import pytest

from .chat import LOOKUP, WEATHER
from .session import Session


@pytest.fixture
def session(serve):
    return Session(serve(api=None))


def test_a_cell_pauses_and_resumes_in_parts(session):
    assert "def lookup(" in session.created["prompt"]
    step = session.run("print(await asyncio.gather(*map(lookup, 'abc'), return_exceptions=True))")
    a, b, c = step["calls"]
    step = session.resume((b, {"value": {"z": 2**70, "a": None}}))
    assert (step["calls"], step["pending"], step["result"]) == ([], [a, c], None)
    assert session.send("POST", "/cells", {"code": "1"}).status == 409
    bad = session.resume((a, {"content": 7}))
    assert bad["error"]["message"].startswith("results.0")

    session.gateway.restart()
    assert session.send("GET", "").json["pending"] == [a, c]
    stdout = session.resume((a, {"content": "7"}), (c, {"content": "no", "is_error": True}))[
        "result"
    ]["stdout"]
    assert stdout.startswith(f"['7', {{'z': {2**70}, 'a': None}}, ToolError(")


def test_repeated_requests_run_nothing_twice(session):
    session.run("n = 0")
    script = "n += 1; await lookup(); await lookup(); print(n)"
    first = session.run(script, id="cell-1")
    assert (
        session.run(script, id="cell-1") == first
        and first["calls"][0]["caller"]["tool_id"] == "cell-1"
    )
    second = session.resume((first["calls"][0], {"value": None}))
    assert session.resume((first["calls"][0], {"value": None})) == second
    assert session.resume((second["calls"][0], {"value": 1}))["result"]["stdout"] == "1\n"


def test_timers_and_cancelling(session):
    step = session.run(
        "try: await asyncio.wait_for(lookup(), 0.5)\nexcept TimeoutError: await refund()"
    )
    time.sleep(step["deadline_seconds"] + 0.05)
    later = session.resume()
    assert (later["cancelled"], later["calls"][0]["name"]) == (step["calls"], "refund")
    assert session.send("POST", "/cancel").json["result"]["limit"] == "cancelled"
    assert session.run("print(1)")["result"]["stdout"] == "1\n"


def test_files_outlive_the_process(session):
    assert session.send("PUT", "/files/in/d%C3%A9j%C3%A0.bin", b"\x00\xff").status == 204
    session.gateway.restart()
    assert session.send("GET", "").json["result"] is None
    session.run(
        "from pathlib import Path; Path('out').write_bytes(Path('in/déjà.bin').read_bytes() * 2)"
    )
    listed = session.send("GET", "/files").json["files"]
    assert {file["path"]: file["size"] for file in listed} == {"in/déjà.bin": 2, "out": 4}
    assert session.send("GET", "/files/out").data == b"\x00\xff\x00\xff"
    assert session.send("GET", "/files/absent").status == 404


def test_search(session):
    [found] = session.send("POST", "/search", {"query": "refund", "limit": 1}).json["tools"]
    assert found["name"] == "refund" and "def refund(" in found["definition"]
    assert session.send("POST", "/search", {"query": "[", "regex": True}).status == 400


def test_search_gives_a_direct_tool_a_definition(serve):
    session = Session(serve(api=None), tools=[LOOKUP, WEATHER])
    session.gateway.restart()
    [found] = session.send("POST", "/search", {"query": "forecast", "limit": 1}).json["tools"]
    assert json.loads(found["definition"])["input_schema"] == WEATHER["input_schema"]
    assert session.gateway.metric("restores_total") == 0


def test_the_deadline_includes_the_expiry_of_calls(serve, policy):
    session = Session(serve("--policy", policy(call_seconds=1000), api=None))
    first = session.run("await lookup()")["deadline_seconds"]
    time.sleep(0.5)
    session.gateway.restart()
    assert 0 < session.send("GET", "").json["deadline_seconds"] < first - 0.4 < 1000
    assert session.cancel()["deadline_seconds"] is None


def test_a_call_expires_while_the_gateway_is_down(serve, policy):
    session = Session(serve("--policy", policy(call_seconds=1), api=None))
    step = session.run("await lookup()")
    session.gateway.kill()
    time.sleep(step["deadline_seconds"] + 0.05)
    session.gateway.start()
    assert "TimeoutError" in session.answer(step, "late")["result"]["stderr"]


def test_a_convention_is_kept(serve):
    session = Session(serve(api=None), convention="blocking")
    [made] = session.run("print(lookup().amount)")["calls"]
    session.gateway.restart()
    assert session.resume((made, {"value": {"amount": 3}}))["result"]["stdout"] == "3\n"


def test_only_its_key_can_use_or_delete_a_session(session):
    assert session.send("GET", "", key="other-key").status == 404
    assert session.send("DELETE", "", key="other-key").status == 404
    assert session.send("DELETE", "").status == 204
    assert session.send("GET", "").status == 404


def test_messages_need_an_upstream(session):
    body = {"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": "Hi."}]}
    assert "--upstream" in session.gateway.post(body).message
