"""Where the bytes of files go, what they cost, and when they are freed."""

import hashlib
import json
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anthropic
import pytest

from .chat import sdk
from .database import SQLite
from .file_store import END, MULTIPART, Bucket, Folder, begin_upload, head, part, send
from .process import clean_environment, wait_until

MIB = 1 << 20


@pytest.fixture
def folder(serve, tmp_path):
    return Folder(serve, SQLite(tmp_path / "store.db"))


def memory(gateway, field):
    status = Path(f"/proc/{gateway.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) << 10


def test_one_replica_reads_and_deletes_what_another_stored(stored):
    one, other = sdk(stored.start()).files, sdk(stored.start()).files
    # Around the size of a stored piece.
    for size in [0, 1, 4 * MIB - 1, 4 * MIB, 9 * MIB + 1]:
        data = random.randbytes(size)
        file = one.upload(file=("résumé 1.html", data))
        stored.as_if_generated()
        download = other.download(file.id)
        assert download.read() == data and sum(stored.sizes()) == size
        assert download.headers["content-type"] == "text/html"
        disposition = download.headers["content-disposition"]
        assert disposition == "attachment; filename*=UTF-8''r%C3%A9sum%C3%A9%201.html"
        other.delete(file.id)
        assert stored.is_empty()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_400_mb_go_in_and_out_in_under_50_mb_of_memory(stored):
    gateway = stored.start()
    # Resets the peak, which starting up has raised.
    Path(f"/proc/{gateway.process.pid}/clear_refs").write_text("5")
    before = memory(gateway, "VmRSS")
    sent, received, noise = hashlib.sha1(), hashlib.sha1(), random.randbytes(1_000_000 - 3)
    connection = begin_upload(gateway, 400_000_000)
    for number in range(400):
        block = b"%03d" % number + noise
        connection.send(block)
        sent.update(block)
    connection.send(b"\r\n" + END)
    file = json.load(connection.getresponse())
    assert file["size_bytes"] == 400_000_000

    stored.as_if_generated()
    with sdk(gateway).files.with_streaming_response.download(file["id"]) as download:
        for block in download.iter_bytes():
            received.update(block)
    rise = memory(gateway, "VmHWM") - before
    print(f"memory rose by {rise / 1e6:.0f} MB")
    assert received.digest() == sent.digest() and rise < 50_000_000
    sdk(gateway).files.delete(file["id"])


def test_a_file_over_500_mb_is_refused(folder):
    gateway = folder.start()
    # A stated size is refused before the bytes come.
    assert begin_upload(gateway, 501_000_000).getresponse().status == 413

    chunks = [head("file", "a.bin"), *[bytes(1_000_000)] * 500, b"x\r\n" + END]
    answer = gateway.send("POST", "/v1/files", iter(chunks), headers=MULTIPART)
    assert (answer.status, answer.message) == (413, "A file may be 500 MB at most.")
    assert folder.is_empty()


def test_an_upload_that_is_cut_off_leaves_nothing(stored):
    gateway = stored.start()
    connection = begin_upload(gateway, 100 * MIB)
    connection.send(bytes(9 * MIB))
    wait_until(stored.sizes)
    assert list(sdk(gateway).files.list()) == []
    connection.close()
    wait_until(stored.is_empty, 20)
    assert list(sdk(gateway).files.list()) == []


def test_what_a_killed_gateway_was_writing_is_swept(stored):
    gateway = stored.start()
    kept = sdk(gateway).files.upload(file=("kept.txt", b"kept"))
    connection = begin_upload(gateway, 100 * MIB)
    connection.send(bytes(9 * MIB))
    wait_until(lambda: sum(stored.sizes()) > 8 * MIB)
    gateway.restart()
    # As if half a minute had passed.
    stored.database.ask("UPDATE blobs SET remove_at = remove_at - 30000000 RETURNING id")
    wait_until(lambda: stored.sizes() == [4], 20)
    assert list(sdk(gateway).files.list()) == [kept]


def test_a_slow_upload_is_not_swept(folder):
    connection = begin_upload(folder.start(), 1)
    removal = "SELECT max(remove_at) FROM blobs"
    first = wait_until(lambda: folder.database.ask(removal))
    wait_until(lambda: folder.database.ask(removal) > first)
    connection.send(b"x\r\n" + END)
    assert json.load(connection.getresponse())["size_bytes"] == 1


def test_each_key_has_a_quota_that_replicas_share(stored):
    replicas = [stored.start("--file-quota-mib", 1) for _ in range(2)]

    def upload(number, size=MIB // 4, key="test-key"):
        file = part("file", bytes(size), "a.bin")
        return send(replicas[number % 2], "POST", "/v1/files", file, key=key)

    with ThreadPoolExecutor(10) as pool:
        answers = sorted(pool.map(upload, range(10)), key=lambda answer: answer.status)
    assert [answer.status for answer in answers] == [200] * 4 + [400] * 6
    assert sum(stored.sizes()) == MIB

    files = sdk(replicas[0]).files
    with pytest.raises(anthropic.BadRequestError) as refusal:
        files.upload(file=("a.bin", bytes(40 * MIB)))
    assert refusal.value.error_code == "storage_quota_exceeded"
    assert upload(0, MIB, key="other").status == 200
    files.delete(answers[0].json["id"])
    assert [upload(0, MIB // 4 + 1).status, upload(0).status] == [400, 200]


def test_an_expired_file_loses_its_bytes_and_stays_listed(stored):
    gateway = stored.start("--file-ttl-seconds", 1, "--file-quota-mib", 1)
    files = sdk(gateway).files
    file = files.upload(file=("a.bin", bytes(MIB)), expires_in_seconds=3600)
    assert (file.expires_at - file.created_at).total_seconds() == 1
    wait_until(stored.is_empty)
    with pytest.raises(anthropic.NotFoundError) as refusal:
        files.download(file.id)
    assert refusal.value.error_code == "file_expired"
    assert list(files.list()) == [files.retrieve_metadata(file.id)] == [file]

    # The quota has room again, and a month later the files are forgotten.
    files.upload(file=("b.bin", bytes(MIB)))
    month = 31 * 86400 * 10**6
    stored.database.ask(f"UPDATE files SET expires_at = expires_at - {month} RETURNING id")
    gateway.restart()
    wait_until(lambda: not list(files.list()))


def test_the_folder_is_private_and_damage_is_an_error(folder):
    gateway = folder.start()
    file = sdk(gateway).files.upload(file=("a.txt", b"whole"))
    assert folder.path.stat().st_mode & 0o777 == 0o700
    folder.as_if_generated()
    (piece,) = (path for path in folder.path.rglob("*") if path.is_file())
    piece.write_bytes(b"who")
    assert send(gateway, "GET", f"/v1/files/{file.id}/content").status == 500
    piece.unlink()
    assert "same --file-store" in send(gateway, "GET", f"/v1/files/{file.id}/content").message


def test_a_full_disk_fails_the_upload_and_not_the_next(folder):
    gateway = folder.start()
    file = part("file", b"data", "a.txt")
    with folder.database.unwritable(gateway):
        assert send(gateway, "POST", "/v1/files", file).status == 503
    assert send(gateway, "POST", "/v1/files", file).status == 200
    assert folder.sizes() == [4]


def test_a_store_in_memory_keeps_files_there(serve):
    files = sdk(serve(store="sqlite::memory:")).files
    file = files.upload(file=("a.txt", b"data"))
    assert files.delete(file.id).id == file.id


def refusal_at_start(binary, tmp_path, env):
    command = [binary, "serve", "--store", f"sqlite:{tmp_path}/s.db", "--listen", "127.0.0.1:0"]
    done = subprocess.run(
        command, env=clean_environment() | env, capture_output=True, text=True, timeout=120
    )
    assert done.returncode != 0 and "cannot use the file store" in done.stderr
    return done.stderr


def test_a_bad_setting_stops_the_start(toolcell_binary, tmp_path, upstream):
    (tmp_path / "file").touch()
    # Whatever the gateway might ask is this test's own server.
    env = {"AWS_ENDPOINT_URL": upstream.url, "AWS_METADATA_ENDPOINT": upstream.url}
    for setting, reason in [
        ("s3://bucket", "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"),
        ("s3://key:hidden@bucket", "must be s3://BUCKET"),
        ("gs://bucket", "must be s3://BUCKET"),
        (f"{tmp_path}/file", "Not a directory"),
    ]:
        said = refusal_at_start(toolcell_binary, tmp_path, env | {"TOOLCELL_FILE_STORE": setting})
        assert reason in said and "hidden" not in said


def test_wrong_keys_stop_the_start(toolcell_binary, tmp_path, s3):
    env = Bucket(None, None, s3).env | {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    said = refusal_at_start(toolcell_binary, tmp_path, env)
    assert "403" in said and "not-the-secret" not in said
