"""A store that cannot be written, and sessions that have outgrown it."""

import pytest

from .chat import Chat, output
from .session import Session
from .upstream import code, text

LARGE = "x" * 2_000_000


def test_health_fails_while_the_store_cannot_be_written(serve, database):
    gateway = serve(store=database.url)
    for _ in range(2):
        with database.unwritable(gateway):
            assert gateway.send("GET", "/health").status == 503
            assert gateway.send("POST", "/v1/sessions", {}).status == 503
            assert gateway.send("GET", "/health").status == 503
        assert gateway.send("GET", "/health").status == 200
    assert int(database.ask("SELECT count(*) FROM containers")) == 0


@pytest.fixture
def serve_small(serve, database, policy):
    """Starts gateways whose sessions outgrow their journals on a large result."""
    return lambda: serve("--policy", policy(journal_mib=1), store=database.url)


def test_refused_requests_leave_a_session_that_outgrew_its_journal(serve_small):
    session = Session(serve_small())
    step = session.answer(session.run("size = len(await lookup()); print(await lookup())"), LARGE)
    assert session.send("PUT", "/files/note.txt", b"not between cells").status == 409
    assert session.send("POST", "/cells", {"code": "1"}).status == 409
    assert "error" in session.resume((step["pending"][0], {"content": 7}))
    assert serve_small().send("GET", session.path).status == 404
    assert session.answer(step, 7)["result"]["stdout"] == "7\n"
    assert session.send("PUT", "/files/folder/note.txt", b"").status == 204
    assert session.send("PUT", "/files/folder", b"not a file").status == 400
    assert session.send("GET", "/files/absent").status == 404
    assert session.run("print(size)")["result"]["stdout"] == "2000000\n"


def test_an_outage_leaves_a_session_that_outgrew_its_journal(serve_small, database):
    session = Session(serve_small())
    step = session.run("print([len(await lookup()) for _ in range(3)])")
    for value in (LARGE, "ab", "c"):
        with database.unwritable(session.gateway):
            for _ in range(2):
                assert "store is unavailable" in session.answer(step, value)["error"]["message"]
        step = session.answer(step, value)
    assert step["result"]["stdout"] == "[2000000, 2, 1]\n"


def test_an_outage_leaves_a_container_that_outgrew_its_journal(serve_small, upstream, database):
    gateway = serve_small()
    upstream.play([code("kept = [len(await lookup({})) for _ in range(2)]")], [text("Ok.")])
    chat = Chat(gateway)
    chat.say()
    chat.answer(LARGE)
    with database.unwritable(gateway):
        assert gateway.post(chat.prepare("ab")).status == 503
    chat.send()
    # Another replica may serve a request that runs no script.
    upstream.play([text("Hello.")], [code("print(kept)")], [text("Ok.")])
    client, chat.client = chat.client, Chat(serve_small()).client
    chat.say("Hello.")
    chat.client = client
    assert output(chat.say()).stdout == "[2000000, 2]\n"


def test_cancelling_the_cell_that_outgrew_the_journal_makes_the_session_durable(serve_small):
    session = Session(serve_small())
    session.run("kept = 42")
    session.answer(session.run("await lookup(); await lookup()"), LARGE)
    session.cancel()
    session.gateway.restart()
    assert session.run("print(kept)")["result"]["stdout"] == "42\n"
