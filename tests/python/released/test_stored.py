"""What a release stored opens whole."""

import base64
import json
import re
import sqlite3
import time
from contextlib import closing

import pytest
from gateway.chat import sdk
from gateway.database import PostgreSQL, psql
from gateway.process import Gateway
from gateway.upstream import Upstream, text

from .support import CASES, RELEASES, each_release, read, run_case

CHECKPOINTS = [
    pytest.param(saved, id=f"{release.name}-{saved.get('script') or saved['cells']}")
    for release in RELEASES
    for saved in map(json.loads, (release / "checkpoints.jsonl").read_text().splitlines())
]


@pytest.mark.parametrize("saved", CHECKPOINTS)
def test_a_checkpoint_gives_the_same_output_and_calls(saved, toolcell_binary, tmp_path):
    case = read(CASES / "scripts" / saved["script"]) if "script" in saved else saved
    (tmp_path / "saved").write_bytes(base64.b64decode(saved["checkpoint"]))
    result = run_case(toolcell_binary, tmp_path, case, "--restore", "saved")

    def outline(result):
        calls = sorted((call["id"], call["name"], call["input"]) for call in result["calls"])
        return result["stdout"], result["return_code"], calls

    assert outline(result) == outline(saved["result"])


def as_if_written_now(dump, then):
    """Moves the times in a dump forward, so that its containers and calls have not expired."""
    shift = round(time.time() * 1000) - then
    return re.sub(r"\b\d{13}\b", lambda found: str(int(found[0]) + shift), dump)


@pytest.fixture(params=["sqlite", "postgres"])
def opened(request, release, toolcell_binary, tmp_path):
    """A gateway on the release's store, its upstream, and what the store's clients hold."""
    held = read(release / f"{request.param}-client.json")
    dump = as_if_written_now((release / f"{request.param}.sql").read_text(), held["now"])
    if request.param == "postgres":
        store = PostgreSQL(request.getfixturevalue("postgres")).url
        psql(store, dump)
    else:
        store = None
        with closing(sqlite3.connect(tmp_path / "store.db")) as database:
            database.executescript(dump)
    with closing(Upstream()) as upstream:
        gateway = Gateway(toolcell_binary, tmp_path, "--upstream", upstream.url, store=store)
        yield gateway, upstream, held
        gateway.kill()


@each_release
def test_a_stored_conversation_goes_on(opened):
    gateway, upstream, held = opened
    repeated = gateway.post(held["answered"]).json
    assert [repeated[key] for key in ("id", "content")] == [
        held["response"][key] for key in ("id", "content")
    ]

    upstream.play([text("Done.")])
    result, words = gateway.post(held["next"]).json["content"]
    assert (result["content"]["stdout"], words) == ("first second " + held["kept"], text("Done."))

    # The same history, so that a provider's prompt cache and signed thinking still match.
    before, (after,) = json.loads(held["sent_upstream"])["messages"], upstream.requests
    assert after["messages"][: len(before)] == before


@each_release
def test_a_stored_session_goes_on(opened):
    gateway, _, held = opened
    session, (call,) = held["session"], held["pending"]
    assert [made["id"] for made in gateway.send("GET", session).json["pending"]] == [call["id"]]

    results = {"results": [{"tool_use_id": call["id"], "value": "two"}]}
    step = gateway.send("POST", f"{session}/resume", results).json
    assert step["result"]["stdout"] == "41 [1.5] two end\n"

    gateway.restart()
    step = gateway.send("POST", f"{session}/cells", {"code": "print(n, open('given.txt').read())"})
    assert step.json["result"]["stdout"] == "41 données\n"


@each_release
def test_a_migrated_store_takes_files(opened):
    files = sdk(opened[0]).files
    uploaded = files.upload(file=("a.txt", b"data"))
    assert list(files.list()) == [uploaded]
