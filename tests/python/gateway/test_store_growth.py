"""What is stored stays in proportion to what a container did, and can be read back."""

import random

from .chat import Chat, output
from .session import Session
from .upstream import code, text

MIB = 1 << 20


def noise(size, seed):
    """Text that compresses to no less than half its size."""
    return random.Random(seed).randbytes(size // 2).hex()


def test_cancelled_cells_are_dropped_from_the_store(serve, database, policy):
    session = Session(serve("--policy", policy(journal_mib=1), store=database.url))
    session.run("kept = 42")
    for number in range(14):
        session.answer(session.run("await lookup()\nawait lookup()"), noise(800_000, number))
        if number % 5 == 4:
            session.gateway.restart()
        session.cancel()
    session.gateway.restart()
    assert session.run("print(kept)")["result"]["stdout"] == "42\n"
    assert database.stored_bytes() < 2 * MIB


def test_displaced_scripts_are_dropped_from_the_store(serve, upstream, database, policy):
    gateway = serve("--policy", policy(journal_mib=1), store=database.url)

    def converse(words, *turns):
        upstream.play(*turns)
        chat = Chat(gateway)
        chat.container = container
        chat.say(words)
        return chat

    container = None
    container = converse("First.", [code("kept = 42")], [text("Ok.")]).container
    for number in range(14):
        chat = converse(f"Number {number}.", [code("await lookup({}); await lookup({})")])
        chat.answer(noise(800_000, number))
    gateway.restart()
    assert output(converse("Last.", [code("print(kept)")], [text("Ok.")]).last).stdout == "42\n"
    assert database.stored_bytes() < 2 * MIB


def test_open_calls_are_not_stored_again_at_each_step(serve, database):
    replicas = [serve(store=database.url), serve(store=database.url)]
    session = Session(replicas[0])
    step = session.run("await asyncio.gather(*[lookup(f'{n:20000}') for n in range(40)])")
    while step["result"] is None:
        session.gateway = replicas[len(step["pending"]) % 2]
        step = session.answer(step, 1)
    for number in range(10):
        assert session.resume(({"id": f"late-{number}"}, {"value": 1}))["result"] == step["result"]
    assert database.stored_bytes() < 4 * 40 * 20_000


def test_a_retry_repeats_each_step_of_a_batch(serve, database, policy):
    session = Session(serve("--policy", policy(calls_in_flight=5), store=database.url))
    step = session.run("await asyncio.gather(*[lookup(str(n)) for n in range(20)])")
    order, answered = random.Random(1), []
    while step["result"] is None:
        # A restart under another policy changes the pending calls without a step.
        if len(answered) == 6:
            policy("[[rules]]\nneeds_approval = true", calls_in_flight=5)
            session.gateway.restart()
        if len(answered) == 12:
            policy(calls_in_flight=3)
            session.gateway.restart()
            step = session.send("GET", "").json
        made = order.choice(step["pending"])
        step = session.resume((made, {"value": 1}))
        answered.append((made, step))
        assert session.resume()["pending"] == step["pending"]
    session.gateway.restart()
    assert len(answered) == 20
    for made, step in answered:
        assert session.resume((made, {"value": 1})) == step


def test_a_response_with_many_scripts_is_stored_once(serve, upstream, database):
    upstream.play(*[[code("print('x' * 50_000)")] for _ in range(9)], [text("Ok.")])
    assert Chat(serve(store=database.url)).say().stop_reason == "end_turn"
    assert database.stored_bytes() < 2 * 9 * 50_000
