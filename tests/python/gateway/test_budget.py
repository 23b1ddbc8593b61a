"""Idle sessions and large catalogs take neither the memory nor the time of other requests."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from .chat import CODE, FROM_CODE, Chat, output
from .session import Session
from .upstream import code, text

MIB = 1 << 20


def catalog(tools, parameters, prefix="tool", **fields):
    def schema(number):
        field = {"type": "string", "description": f"A parameter of tool {number}"}
        return {"type": "object", "properties": {f"p{n}": field for n in range(parameters)}}

    return [{"name": f"{prefix}_{n}", "input_schema": schema(n), **fields} for n in range(tools)]


def test_idle_sessions_make_room_for_new_work(serve, store, policy):
    gateway = serve("--policy", policy(runtime_memory_mib=64), store=store)
    sessions = []
    for _ in range(20):
        sessions.append(session := Session(gateway))
        step = session.run("size = len(await lookup())\nprint(await lookup())")
        step = session.answer(step, "x" * 4_000_000)
        assert session.answer(step, 7)["result"]["stdout"] == "7\n"
    assert gateway.metric("restores_total") == 0
    assert sessions[0].run("print(size)")["result"]["stdout"] == "4000000\n"
    assert gateway.metric("restores_total") == 1


def test_idle_sessions_give_up_what_they_printed(serve, policy):
    gateway = serve("--policy", policy(runtime_memory_mib=64, output_kib=8192))
    for _ in range(10):
        assert Session(gateway).run("print('x' * 7_000_000)")["result"]["return_code"] == 0
    assert gateway.metric("cached_containers") * 7_000_000 < 64 * MIB


def test_idle_containers_make_room_for_new_work(serve, upstream, policy):
    gateway = serve("--policy", policy(runtime_memory_mib=64))
    for number in range(20):
        upstream.play(
            [code("print(len(await lookup({}))); await asyncio.sleep(0.01)")], [text("Ok.")]
        )
        chat = Chat(gateway)
        chat.say(f"Number {number}.")
        assert output(chat.answer("x" * 4_000_000)).stdout == "4000000\n"


def test_a_session_that_cannot_be_restored_is_not_evicted(serve, policy):
    gateway = serve("--policy", policy(runtime_memory_mib=64, replay_seconds=0))
    session = Session(gateway)
    session.run("kept = 42")
    for number in range(100):
        Session(gateway, tools=catalog(1000, 4, f"set{number}"))
        if gateway.metric("cached_containers") < number:
            break
    else:
        pytest.fail("no session was evicted")
    assert session.run("print(kept)")["result"]["stdout"] == "42\n"


def test_sessions_with_the_same_tools_share_one_catalog(serve):
    gateway, tools = serve(), catalog(1000, 4)
    first = Session(gateway, tools=tools)
    assert gateway.metric("session_memory_bytes") > 2 * len(json.dumps(tools))
    gateway.restart()
    first.send("GET", "")
    one = gateway.metric("session_memory_bytes")
    for _ in range(10):
        Session(gateway, tools=tools)
    assert gateway.metric("session_memory_bytes") < 1.1 * one


def test_containers_with_the_same_tools_share_one_catalog(serve, upstream, policy):
    gateway = serve("--policy", policy(live_sessions=1))
    tools, counted = [CODE, *catalog(1000, 4, **FROM_CODE)], []
    for number in range(6):
        upstream.play([code("pass")], [text("Ok.")])
        Chat(gateway, tools).say(f"Number {number}.")
        counted.append(gateway.metric("session_memory_bytes"))
    assert counted[-1] < 1.5 * counted[0]


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it reads Linux's /proc")
def test_different_catalogs_stay_within_the_budget(serve, policy):
    gateway = serve("--policy", policy(runtime_memory_mib=64))
    for number in range(60):
        body = {"tools": catalog(1000, 4, f"set{number}")}
        assert gateway.send("POST", "/v1/sessions", body).status == 200
    status = Path(f"/proc/{gateway.process.pid}/status").read_text()
    assert int(re.search(r"RssAnon:\s+(\d+)", status)[1]) * 1024 < 2 * 64 * MIB


def test_a_catalog_larger_than_the_budget_is_refused(serve, policy):
    gateway = serve("--policy", policy(runtime_memory_mib=64))
    Session(gateway)
    response = gateway.send("POST", "/v1/sessions", {"tools": catalog(10_000, 30)})
    assert response.status == 400 and "runtime_memory_mib" in response.message
    assert gateway.metric("cached_containers") == 1


def answered_meanwhile(gateway, method, path, body=None):
    """The answer to a slow request, during which no other may wait for half as long."""
    data, longest = body and json.dumps(body).encode(), 0
    with ThreadPoolExecutor() as pool:
        began = time.monotonic()
        slow = pool.submit(gateway.send, method, path, data)
        while not slow.done():
            asked = time.monotonic()
            gateway.send("GET", "/openapi.json")
            longest = max(longest, time.monotonic() - asked)
            time.sleep(0.01)
    assert slow.result().status == 200, slow.result().data
    assert longest < (time.monotonic() - began) / 2
    return slow.result().json


def test_a_large_catalog_holds_up_no_other_request(serve):
    gateway = serve(env={"TOKIO_WORKER_THREADS": "1"})
    created = answered_meanwhile(gateway, "POST", "/v1/sessions", {"tools": catalog(10_000, 12)})
    path = f"/v1/sessions/{created['id']}"
    gateway.restart()
    assert answered_meanwhile(gateway, "POST", f"{path}/search", {"query": "tool 7"})["tools"]
    gateway.restart()
    step = answered_meanwhile(gateway, "POST", f"{path}/cells", {"code": "await tool_7()"})
    assert step["calls"][0]["name"] == "tool_7"
