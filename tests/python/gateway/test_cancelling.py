"""Cancel and delete stop a running cell or a replay, and do not wait for it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from .chat import Chat
from .process import wait_until
from .session import Session
from .upstream import code

FOREVER = "while True: pass"
# Its replay takes seconds, and a cancel waits a quarter of one.
SLOW = "kept = 42\nfor _ in range(200): sum(range(200_000))"


@pytest.fixture
def gateway(serve, store, policy):
    return serve("--policy", policy(cpu_seconds=3600, replay_seconds=3600), store=store)


@pytest.fixture
def in_background(gateway):
    """Sends a request, and returns its future once a session has an interpreter."""
    with ThreadPoolExecutor() as pool:

        def send(request, *arguments):
            future = pool.submit(request, *arguments)
            wait_until(lambda: gateway.metric("live_sessions") or future.done())
            return future

        yield send
        gateway.kill()


@pytest.mark.parametrize("script", [FOREVER, "import time; time.sleep(500)"])
def test_cancel_stops_a_running_cell(gateway, in_background, script):
    session = Session(gateway)
    running = in_background(session.run, script)
    assert session.send("POST", "/cancel", key="other-key").status == 404
    assert session.send("DELETE", "", key="other-key").status == 404
    assert not running.done()
    assert session.cancel()["result"]["limit"] == "cancelled"
    assert running.result()["result"]["limit"] == "cancelled"
    assert session.run("print(1)")["result"]["stdout"] == "1\n"


def test_cancel_stops_a_resumed_cell(gateway, in_background):
    session = Session(gateway)
    session.run("kept = 42")
    step = session.run(f"kept = await lookup()\n{FOREVER}")
    gateway.restart()
    running = in_background(session.answer, step, 1)
    assert session.cancel()["result"]["limit"] == "cancelled"
    assert running.result()["result"]["limit"] == "cancelled"
    gateway.restart()
    assert session.run("print(kept)")["result"]["stdout"] == "42\n"


def test_cancel_does_not_wait_for_a_replay(gateway, in_background):
    session = Session(gateway)
    session.run(SLOW)
    step = session.run("print('only a replay knows this'); await lookup()")
    gateway.restart()
    resuming = in_background(session.answer, step, 1)
    cancelled = session.cancel()
    assert (cancelled["cancelled"], cancelled["result"]["stdout"]) == (step["pending"], "")
    assert resuming.result()["result"]["limit"] == "cancelled"

    gateway.restart()
    assert session.cancel()["result"] == cancelled["result"]
    assert gateway.metric("restores_total") == 0
    starting = in_background(session.run, "kept = 0")
    assert session.cancel()["result"]["limit"] == "cancelled"
    assert starting.result()["result"]["limit"] == "cancelled"

    # A request that only reads is not cancelled: it goes on after the cancel.
    wait_until(lambda: gateway.metric("live_sessions") == 0)
    listing = in_background(session.send, "GET", "/files")
    session.cancel()
    assert not listing.done()
    assert listing.result().json == {"files": []}
    assert session.run("print(kept)")["result"]["stdout"] == "42\n"


def test_delete_stops_a_running_cell(gateway, in_background):
    session = Session(gateway)
    running = in_background(session.send, "POST", "/cells", {"code": FOREVER})
    assert session.send("DELETE", "").status == 204
    assert running.result().status == 404
    wait_until(lambda: gateway.metric("live_sessions") == 0)


def test_delete_stops_the_script_of_a_container(gateway, in_background, upstream):
    upstream.play([code(f"await lookup({{}})\n{FOREVER}")])
    chat = Chat(gateway)
    chat.say()
    gateway.restart()
    running = in_background(gateway.post, chat.prepare("row"))
    assert gateway.send("DELETE", f"/v1/sessions/{chat.container}").status == 204
    assert running.result().status == 404
    wait_until(lambda: gateway.metric("live_sessions") == 0)
