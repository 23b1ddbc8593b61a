"""The store: restarts, replicas, outages and kill -9, on SQLite and on PostgreSQL."""

import http.client
import random
import socket
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from urllib.parse import urlsplit

from .chat import CODE, LOOKUP, Chat, output
from .process import wait_until
from .upstream import code, results, text

KILLS = 100
STEPS = 6
# A repeated call would show as a second id for one step, or as a second token.
CHARGES = f"""
import time, uuid
token = f"{{uuid.uuid4()}}@{{time.time()}}"
receipts = [await lookup({{"key": f"{{step}} {{token}}"}}) for step in range({STEPS})]
print(*receipts)
"""


def write_script_then_answer(request):
    return [text(results(request)[0])] if results(request) else [code(CHARGES)]


def test_a_paused_script_and_its_responses_outlive_the_process(serve, upstream, store):
    gateway = serve(store=store)
    upstream.play([code("kept = await lookup({}) + await lookup({})")], [text("Ok.")])
    chat = Chat(gateway)
    chat.say()
    before = gateway.post(chat.prepare("a"))
    gateway.restart()
    assert chat.send().id == before.json["id"]
    chat.answer("b")
    gateway.restart()
    upstream.play([code("print(kept)")], [text("Ok.")])
    assert output(chat.say()).stdout == "ab\n"


def test_replicas_that_race_agree(serve, upstream, store):
    replicas = [serve(store=store), serve(store=store)]
    upstream.decide = write_script_then_answer
    chat = Chat(replicas[0])
    chat.say()
    with ThreadPoolExecutor(4) as pool:
        for step in range(STEPS):
            request = chat.prepare(str(step))
            copies = list(
                pool.map(lambda replica, body: replica.post(body), replicas * 2, [request] * 4)
            )
            assert {(copy.status, copy.data) for copy in copies} == {(200, copies[0].data)}
            chat.send()
    assert output(chat.last).stdout == "0 1 2 3 4 5\n"


def test_of_two_different_results_only_one_is_taken(serve, upstream, store):
    replicas = [serve(store=store), serve(store=store)]
    upstream.play([code("await lookup({'key': await lookup({})}); await lookup({})")])
    chat = Chat(replicas[0])
    chat.say()
    first = chat.prepare("left")
    chat.messages.pop()
    with ThreadPoolExecutor(2) as pool:
        copies = pool.map(
            lambda replica, body: replica.post(body), replicas, [first, chat.prepare("right")]
        )
        assert sorted(copy.status for copy in copies) == [200, 400]


def converse(gateways):
    """One conversation by a client that retries for as long as it takes. Each call is a charge."""

    def post(body):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            with suppress(OSError, http.client.HTTPException):
                response = random.choice(gateways).post(body)
                assert response.status == 200, response.data
                return response.json
            time.sleep(0.01)
        raise TimeoutError("no gateway came back")

    messages, container, charges = [{"role": "user", "content": "Go."}], None, []
    fields = {"model": "m", "max_tokens": 10, "tools": [CODE, LOOKUP]}
    while (reply := post(fields | {"messages": messages, "container": container}))[
        "stop_reason"
    ] == "tool_use":
        made, container = reply["content"][-1], reply["container"]["id"]
        charges.append((made["id"], *made["input"]["key"].split()))
        receipt = {"type": "tool_result", "tool_use_id": made["id"], "content": made["id"]}
        messages += [
            {"role": "assistant", "content": reply["content"]},
            {"role": "user", "content": [receipt]},
        ]
    ids, steps, tokens = zip(*charges, strict=True)
    assert steps == tuple(map(str, range(STEPS))) and len(set(tokens)) == 1
    assert reply["content"][-1]["text"] == " ".join(ids) + "\n"


def kill_under_load(gateways, upstream):
    upstream.decide = write_script_then_answer
    done = threading.Event()

    def client():
        conversations = 0
        while not done.is_set():
            converse(gateways)
            conversations += 1
        return conversations

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(client) for _ in range(4)]
        try:
            for _ in range(KILLS):
                victim = random.choice(gateways)
                # Waiting for an answer makes the kills fall among steps, however slow the machine.
                wait_until(
                    lambda victim=victim: (
                        victim.metric('requests_total{route="/v1/m')
                        or any(c.done() for c in clients)
                    )
                )
                time.sleep(random.uniform(0, 0.1))
                victim.restart()
        finally:
            done.set()
        print(f"{sum(client.result() for client in clients)} conversations across {KILLS} kills")


def test_kill_9_loses_nothing_and_repeats_nothing(serve, upstream):
    kill_under_load([serve()], upstream)


def test_kill_9_of_replicas_on_postgresql(serve, upstream, postgres):
    kill_under_load([serve(store=postgres), serve(store=postgres)], upstream)


class Relay:
    """Stands between a gateway and the test's database, and can be cut."""

    def __init__(self, url):
        self.target, self.up, self.connections = urlsplit(url), True, []
        self.listener = socket.create_server(("127.0.0.1", 0))
        address = self.target.netloc.rpartition("@")[2]
        self.url = url.replace(address, f"127.0.0.1:{self.listener.getsockname()[1]}")
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            near = self.listener.accept()[0]
            if not self.up:
                near.close()
                continue
            far = socket.create_connection((self.target.hostname, self.target.port or 5432))
            self.connections += [near, far]
            for ends in ((near, far), (far, near)):
                threading.Thread(target=self.copy, args=ends, daemon=True).start()

    def copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    def cut(self):
        self.up = False
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


def assert_waits_for_the_store(gateway, upstream, take_down, bring_back):
    upstream.play([code("print(await lookup({}))")], [text("Ok.")])
    chat = Chat(gateway)
    chat.say()
    take_down()
    refused = gateway.post(chat.prepare("row"))
    assert (refused.status, refused.headers["retry-after"]) == (503, "1")
    bring_back()
    assert output(chat.send()).stdout == "row\n"


def test_postgresql_being_down_loses_nothing(serve, upstream, postgres):
    relay = Relay(postgres)
    gateway = serve(store=relay.url)

    def bring_back():
        assert gateway.send("GET", "/health").status == 503
        relay.up = True

    assert_waits_for_the_store(gateway, upstream, relay.cut, bring_back)


def test_a_step_that_cannot_be_written_is_not_sent(serve, upstream, tmp_path):
    gateway = serve()
    with closing(sqlite3.connect(tmp_path / "store.db")) as writer:
        assert_waits_for_the_store(
            gateway, upstream, lambda: writer.execute("BEGIN IMMEDIATE"), writer.rollback
        )


def test_expired_containers_are_deleted(serve, upstream, tmp_path):
    gateway = serve("--container-ttl-seconds", 2)
    upstream.play([code("await lookup({})")])
    chat = Chat(gateway)
    chat.say()
    with closing(sqlite3.connect(tmp_path / "store.db")) as database:

        def rows():
            tables = ("containers", "steps", "aliases")
            return [
                database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables
            ]

        assert rows() == [1, 1, 2]
        wait_until(lambda: rows() == [0, 0, 0])
    response = gateway.post(chat.prepare("row"))
    assert response.status == 404 and "expired" in response.message
    wait_until(lambda: gateway.metric("cached_containers") == 0)


def test_a_container_that_left_the_cache_is_read_back(serve, upstream):
    gateway = serve("--cached-containers", 0)
    upstream.play([code("print(await lookup({}))")], [text("Ok.")])
    chat = Chat(gateway)
    chat.say()
    wait_until(lambda: gateway.metric("cached_containers") == 0)
    assert (output(chat.answer("row")).stdout, gateway.metric("restores_total")) == ("row\n", 1)


def test_a_container_past_its_journal_budget_lasts_as_long_as_its_process(
    serve, upstream, tmp_path
):
    (tmp_path / "policy.toml").write_text("[limits]\njournal_mib = 1\n")
    gateway = serve("--policy", tmp_path / "policy.toml")
    upstream.play(
        [code("for _ in range(3): await lookup({})")], [code("print('anew')")], [text("Ok.")]
    )
    chat = Chat(gateway)
    chat.say()
    chat.answer("x" * (2 << 20))
    assert chat.answer("small").stop_reason == "tool_use"
    gateway.restart()
    reply = chat.answer("small")
    assert (reply.content[0].content.error_code, output(reply).stdout) == ("unavailable", "anew\n")


def test_the_store_is_private_wherever_it_is(serve, tmp_path):
    serve(store=f"sqlite:{tmp_path}/né w 100%25/store.db")
    folder = tmp_path / "né w 100%"
    modes = {path.name: path.stat().st_mode & 0o777 for path in [folder, *folder.iterdir()]}
    assert modes.pop(folder.name) == 0o700
    assert modes == dict.fromkeys(["store.db", "store.db-wal", "store.db-shm"], 0o600)
