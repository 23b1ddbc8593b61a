"""The Files API, as its clients see it."""

import json
import subprocess
from datetime import datetime, timedelta, timezone

import anthropic
import pytest

from .chat import sdk
from .file_store import END, MULTIPART, head, part, send
from .test_typescript import NODE

OLD_BETA = "files-api-2025-04-14"


@pytest.fixture
def gateway(serve):
    return serve(api=None)


def upload(gateway, name="a.txt", data=b"x", key="test-key", **options):
    return sdk(gateway, key).files.upload(file=(name, data), **options)


def test_a_file_from_upload_to_deletion(stored):
    gateway = stored.start()
    files = sdk(gateway).files
    file = files.upload(file=("sales.csv", b"a,b\n1,2\n", "text/csv"))
    assert (file.type, file.filename, file.mime_type) == ("file", "sales.csv", "text/csv")
    assert (file.size_bytes, file.downloadable, file.expires_at) == (8, False, None)
    assert abs(datetime.now(timezone.utc) - file.created_at) < timedelta(minutes=5)
    assert stored.sizes() == [8]

    gateway.restart()
    assert [files.retrieve_metadata(file.id)] == list(files.list()) == [file]
    assert send(gateway, "GET", f"/v1/files/{file.id}").json["id"] == file.id
    with pytest.raises(anthropic.BadRequestError) as refusal:
        files.download(file.id)
    assert refusal.value.error_code == "file_not_downloadable"

    deleted = send(gateway, "DELETE", f"/v1/files/{file.id}")
    assert deleted.json == {"id": file.id, "type": "file_deleted"}
    assert stored.is_empty() and not list(files.list())
    with pytest.raises(anthropic.NotFoundError):
        files.delete(file.id)


def test_another_keys_file_is_as_an_unknown_one(serve, store):
    gateway = serve(store=store)
    file = upload(gateway, key="owner")
    for method, path in [("GET", ""), ("GET", "/content"), ("DELETE", "")]:
        ids = [file.id, file.id[:-1] + "_", "file_unknown", "%00", "..%2F..%2Fstore.db"]
        answers = [send(gateway, method, f"/v1/files/{id}{path}", key="other") for id in ids]
        assert {answer.status for answer in answers} == {404}
        assert all(answer.json["error"] == answers[0].json["error"] for answer in answers)
    other = sdk(gateway, "other").files
    assert list(other.list()) == list(other.list(ids=[file.id])) == []
    assert sdk(gateway, "owner").files.retrieve_metadata(file.id) == file


def test_lists_are_paged_newest_first(stored):
    gateway = stored.start()
    files = sdk(gateway).files
    ids = [upload(gateway).id for _ in range(6)][::-1]
    assert [[file.id for file in page.data] for page in files.list(limit=3).iter_pages()] == [
        ids[:3],
        ids[3:],
    ]
    chosen = files.list(ids=[ids[4], "file_unknown", ids[1], ids[4]])
    assert ([file.id for file in chosen], chosen.next_page) == ([ids[1], ids[4]], None)
    assert [files.delete(file.id).id for file in files.list(limit=2)] == ids


def test_the_old_beta_pages_by_id(gateway):
    def page(query):
        found = send(gateway, "GET", f"/v1/files?beta=true&limit=2{query}", beta=OLD_BETA).json
        return found | {"data": [file["id"] for file in found["data"]]}

    def of(ids, has_more):
        return {"data": ids, "first_id": ids[0], "last_id": ids[-1], "has_more": has_more}

    assert page("") == {"data": [], "first_id": None, "last_id": None, "has_more": False}
    ids = [upload(gateway).id for _ in range(5)][::-1]
    assert page("") == of(ids[:2], True)
    assert page(f"&before_id={ids[4]}") == of(ids[2:4], True)
    assert page(f"&before_id={ids[2]}") == of(ids[:2], False)
    # A loop that deletes as it lists goes on from a file that is gone.
    sdk(gateway).files.delete(ids[2])
    assert page(f"&after_id={ids[2]}") == of(ids[3:], False)


def test_a_bad_query_names_its_parameter(gateway):
    many = "&".join(f"ids[]=file_{n}" for n in range(101))
    for query in [
        "limit=0",
        "limit=1001",
        "limit=x",
        "page=2",
        "after_id=x",
        "ids=a&limit=5",
        many,
    ]:
        answer = send(gateway, "GET", f"/v1/files?{query}")
        assert answer.status == 400
        assert answer.message.startswith(query.partition("=")[0].removesuffix("[]"))


def test_names_and_types(gateway):
    for given, content_type, filename, mime_type in [
        ("../../etc/report.pdf", None, "report.pdf", "application/pdf"),
        (r"C:\Users\me\Chart.PNG", "application/octet-stream", "Chart.PNG", "image/png"),
        ("données 表.csv", "Text/Plain; charset=utf-8", "données 表.csv", "text/plain"),
        ("", "text/plain", "unnamed.txt", "text/plain"),
        (None, "image/jpeg", "unnamed.jpg", "image/jpeg"),
        ("folder/", None, "unnamed", "application/octet-stream"),
        ("é" * 255, None, "é" * 255, "application/octet-stream"),
    ]:
        file = send(gateway, "POST", "/v1/files", part("file", b"", given, content_type)).json
        assert (file["filename"], file["mime_type"], file["size_bytes"]) == (filename, mime_type, 0)
    for name in ["..", "a/.", "a" * 256, "a\tb", "a:b", "a*", "<a>", "a|b", "a?"]:
        answer = send(gateway, "POST", "/v1/files", part("file", b"x", name))
        assert (answer.status, answer.message[:12]) == (400, "file: a name"), name


def test_an_expiry_may_come_before_or_after_the_file(gateway):
    file = upload(gateway, expires_in_seconds=3600)
    assert file.expires_at - file.created_at == timedelta(hours=1)
    parts = part("file", b"x", "a.txt"), part("expires_in_seconds", b"7776000")
    file = anthropic.types.FileMetadata(**send(gateway, "POST", "/v1/files", *parts).json)
    assert file.expires_at - file.created_at == timedelta(days=90)


def test_a_bad_form_says_why_and_leaves_nothing(stored):
    gateway = stored.start()
    file = part("file", b"data", "a.txt")
    for body, reason in [
        (file + part("expires_in_seconds", b"3599") + END, "from 3600 to 7776000"),
        (part("expires_in_seconds", b"soon") + file + END, "from 3600 to 7776000"),
        (file + file + END, "one file"),
        (part("purpose", b"x") + END, "file: Field required"),
        (part("upload", b"x", "a.txt") + END, "must be named `file`"),
        (file + part("x", b"") * 8 + END, "too many parts"),
        (file, "cannot be read"),
        (file + END[:-4], "cannot be read"),
        (b"no boundary " * 500_000, "a boundary or the end of a header is missing"),
        (head("file")[:-4] + b"x" * 6_000_000, "a boundary or the end of a header is missing"),
    ]:
        answer = gateway.send("POST", "/v1/files", body, headers=MULTIPART)
        assert answer.status == 400 and reason in answer.message
    assert "multipart/form-data" in gateway.send("POST", "/v1/files", {"file": "x"}).message
    assert stored.is_empty()


def test_the_typescript_sdk(gateway):
    if not (NODE / "node_modules/@anthropic-ai/sdk").is_dir():
        pytest.skip("run `npm install` in tests/node")
    done = subprocess.run(
        ["node", NODE / "files.mjs", gateway.url], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "listed": [["b.png", "image/png", 1], ["a.csv", "text/csv", 4]],
        "lifetime": 3600_000,
        "download": "FileNotDownloadableError",
        "skill": ["Crates", ["Second.", "First."], "PK"],
        "left": [],
    }
