"""PostgreSQL as it is deployed: behind PgBouncer, and with a stricter default isolation."""

import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from .process import wait_until
from .session import Session
from .test_durability import converse, write_script_then_answer


@pytest.fixture
def pgbouncer(own_postgres, tmp_path):
    """The URL of a PgBouncer in transaction mode, whose other settings are the defaults."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("pgbouncer is not installed; `.ci/postgres.sh start` installs it")
    server = urlsplit(own_postgres.url)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "users.txt").write_text(f'"{server.username}" "{server.password}"\n')
    (tmp_path / "pgbouncer.ini").write_text(f"""
[databases]
* = host={server.hostname} port={server.port or 5432}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = transaction
; So that a client's transactions do go to different connections.
default_pool_size = 3
server_round_robin = 1
""")
    # It refuses to run as root.
    user = ["--user", "nobody"] if os.geteuid() == 0 else []
    log = tmp_path / "pgbouncer.log"
    with log.open("w") as stderr:
        process = subprocess.Popen([program, *user, "pgbouncer.ini"], cwd=tmp_path, stderr=stderr)
    try:
        wait_until(lambda: "process up" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield server._replace(
            netloc=f"{server.username}:{server.password}@127.0.0.1:{port}"
        ).geturl()
    finally:
        process.kill()
        process.wait()


@pytest.fixture(params=["direct", "pgbouncer"])
def url(request, own_postgres):
    return own_postgres.url if request.param == "direct" else request.getfixturevalue("pgbouncer")


@pytest.fixture(params=["read committed", "repeatable read", "serializable"])
def replicas(request, serve, own_postgres, url):
    """Three, started at once on an empty database."""
    own_postgres.set("default_transaction_isolation", request.param)
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda _: serve(store=url), range(3)))


def test_replicas_serve_and_race_without_an_error(replicas, upstream, own_postgres):
    upstream.decide = write_script_then_answer
    session = Session(replicas[0])
    step = session.run("print(sum([await lookup() for _ in range(20)]))")
    with ThreadPoolExecutor(8) as pool:
        conversations = [pool.submit(converse, replicas) for _ in range(4)]
        for number in range(20):
            body = {"results": [{"tool_use_id": step["pending"][0]["id"], "value": number}]}
            path = f"{session.path}/resume"
            sending = [pool.submit(replica.send, "POST", path, body) for replica in replicas]
            copies = [future.result() for future in sending]
            assert {(copy.status, copy.data) for copy in copies} == {(200, copies[0].data)}
            step = copies[0].json
        for conversation in conversations:
            conversation.result()
    assert step["result"]["stdout"] == "190\n"
    assert own_postgres.ask("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == "0"
    replicas[0].restart()
    assert replicas[0].send("GET", "/health").status == 200
    assert session.run("print(1)")["result"]["stdout"] == "1\n"
    assert session.send("DELETE", "").status == 204
    assert not any("the store failed" in replica.log.read_text() for replica in replicas)
