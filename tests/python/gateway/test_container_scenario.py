"""Whole conversations in a container, across restarts and replicas, with both official SDKs."""

import base64
import io
import json
import subprocess
import sys
from pathlib import Path

import anthropic
import openpyxl
import pytest

from .chat import CODE, Chat, calls, sdk
from .container import (
    NATIVE,
    Work,
    add_skill,
    bash,
    contents,
    downloads,
    edit,
    needs_native,
    skill_files,
    upload,
)
from .process import wait_until
from .test_typescript import NODE
from .upstream import Status, Turn, code, results, text

pytestmark = needs_native
SALES = "region,units\nnorth,3\nsouth,4\nnorth,5\n"
COUNT = "import sys\nprint(int(open(sys.argv[1]).read()) // 12, 'crates')\n"
REPORT = """import os
import pandas as pd
table = pd.read_csv(os.environ["INPUT_DIR"] + "/sales.csv").groupby("region").sum()
table["units"] *= FACTOR
table.plot.bar().figure.savefig(os.environ["OUTPUT_DIR"] + "/chart.png")
table.to_excel(os.environ["OUTPUT_DIR"] + "/table.xlsx")
"""
TOTAL = """python3 -c "
import pandas as pd
print(pd.read_csv('$INPUT_DIR/sales.csv').units.sum())
" | tee /tmp/total"""
CELL = """factor = int(await lookup({"key": open("/tmp/total").read().strip()}))
open("/tmp/units", "w").write(str(factor * 12))"""


def play_the_scenario(upstream):
    upstream.play(
        [text("Reading."), bash(TOTAL)],
        [
            edit("create", "/tmp/report.py", file_text=REPORT),
            edit("str_replace", "/tmp/report.py", old_str="FACTOR", new_str="10"),
        ],
        [code(CELL)],
        [bash("python /tmp/report.py")],
        [text("Here they are.")],
        [edit("view", "/skills/crates/SKILL.md")],
        [bash("python /skills/crates/count.py /tmp/units"), code("print(factor)")],
        [text("Packed.")],
    )


def check(replies, files):
    """`replies` are the three responses as JSON, and `files` the downloads by name."""
    first, second, third = (
        [block["content"] for block in reply["content"] if "tool_use_id" in block]
        for reply in replies
    )
    assert first[0]["stdout"] == "12\n" and '+table["units"] *= 10' in first[2]["lines"]
    assert replies[0]["content"][-1]["input"] == {"key": "12"}
    assert [result["return_code"] for result in second] == [0, 0], second
    assert sorted(files) == ["chart.png", "table.xlsx"]
    assert files["chart.png"].startswith(b"\x89PNG") and len(files["chart.png"]) > 5000
    sheet = openpyxl.load_workbook(io.BytesIO(files["table.xlsx"])).active
    assert list(sheet.values) == [("region", "units"), ("north", 80), ("south", 40)]
    assert "name: crates" in third[0]["content"]
    assert [(it["stdout"], it["stderr"]) for it in third[1:]] == [("7 crates\n", ""), ("7\n", "")]
    assert [reply["stop_reason"] for reply in replies] == ["tool_use", "end_turn", "end_turn"]
    assert len({reply["container"]["id"] for reply in replies}) == 1


def hold_the_conversation(first, second, between, stream):
    """The first gateway gets the first and last request, and the second the one between."""
    chat = Chat(first, stream=stream)
    chat.container = {"skills": [add_skill(second, "crates", COUNT)]}
    replies = [chat.say([text("Chart this."), upload(second, "sales.csv", SALES.encode())])]
    chat.client = sdk(second)
    replies.append(chat.answer("7"))
    between()
    chat.client = sdk(first)
    replies.append(chat.say("Now pack them."))
    check([it.model_dump() for it in replies], downloads(first, contents(replies[1])[1]))
    return chat


@pytest.mark.parametrize(("api", "stream"), [("anthropic", False), ("openai", True)])
def test_the_python_sdk(serve, upstream, api, stream):
    play_the_scenario(upstream)
    gateway = serve(*NATIVE, api=api)
    hold_the_conversation(gateway, gateway, gateway.restart, stream)


@pytest.mark.parametrize("way", ["whole", "streamed"])
def test_the_typescript_sdk(serve, upstream, way):
    if not (NODE / "node_modules/@anthropic-ai/sdk").is_dir():
        pytest.skip("run `npm install` in tests/node")
    play_the_scenario(upstream)
    gateway = serve(*NATIVE)
    skill = {path: data.decode() for path, data in skill_files("crates", COUNT)}
    command = ["node", NODE / "container.mjs", gateway.url, way, SALES, json.dumps(skill)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as node:
        assert node.stdout.readline() == b"restart\n"
        gateway.restart()
        report = json.loads(node.communicate(b"\n", timeout=120)[0])
    files = {name: base64.b64decode(data) for name, data in report["files"].items()}
    check(report["replies"], files)


@pytest.mark.parametrize("stored", ["bucket"], indirect=True)
def test_two_replicas_carry_one_conversation(stored, upstream):
    play_the_scenario(upstream)
    first, second = stored.start(*NATIVE), stored.start(*NATIVE)
    chat = hold_the_conversation(first, second, second.kill, stream=True)
    assert len(stored.sizes()) == 4, "an upload, a skill and two generated files"

    chat.messages.append({"role": "user", "content": "And for me?"})
    theirs = first.post(chat.request(), key="other-key")
    unknown = first.post(chat.request() | {"container": "container_unknown"}, key="other-key")
    assert (theirs.status, theirs.json["error"]) == (404, unknown.json["error"])


@pytest.mark.parametrize("names_container", [False, True])
def test_a_retry_runs_no_finished_command_again(serve, upstream, names_container):
    gateway = serve(*NATIVE)
    work = Work(gateway, upstream, stream=True)
    if names_container:
        work.stdout("true")
    command = "head -c 9 /dev/urandom | base64 | tee -a /tmp/log $OUTPUT_DIR/token"
    held = Turn([text("Never.")], wait_at=0)
    upstream.play([bash(command)], Status(529), held, [bash("cat /tmp/log")], [text("Done.")])
    work.messages.append({"role": "user", "content": "Go."})
    assert gateway.post(work.request()).status == 529
    [*_, token] = results(upstream.requests[-1])

    # The first retry is cut off by a kill while the model is asked.
    connection = gateway.connect()
    headers = {"x-api-key": "test-key", "content-type": "application/json"}
    connection.request("POST", "/v1/messages", json.dumps(work.request()), headers)
    wait_until(lambda: len(upstream.turns) == 2)
    gateway.restart()
    held.go.set()
    connection.close()

    retry = {"x-stainless-retry-count": "2"}
    message = work.client.messages.create(**work.request(), extra_headers=retry)
    assert [result.stdout for result in contents(message)] == [token, token]
    assert [file.id for file in sdk(gateway).files.list()] == [
        contents(message)[0].content[0].file_id
    ]


def test_a_dropped_container_is_found_from_a_command(serve, upstream):
    chat = Chat(serve(*NATIVE, "--max-model-turns", 1), [CODE])
    upstream.play([bash("echo kept > a")], [bash("cat a")])
    assert chat.say().stop_reason == "pause_turn" and not calls(chat.last)
    chat.container = None
    assert contents(chat.send())[0].stdout == "kept\n"


def test_another_keys_container_is_as_an_unknown_one(serve, upstream):
    gateway = serve(*NATIVE)
    mine, theirs = Work(gateway, upstream), Work(gateway, upstream)
    mine.stdout("echo secret > /tmp/a")
    theirs.client, errors = sdk(gateway, "other-key"), []
    for theirs.container in [mine.container, "container_unknown"]:
        with pytest.raises(anthropic.NotFoundError) as caught:
            theirs.say()
        errors.append(caught.value.body["error"])
    assert errors[0] == errors[1]


def test_the_example_ends_in_a_chart(serve, upstream, tmp_path):
    gateway = serve(*NATIVE)
    script = "import pandas as pd; pd.read_csv('$INPUT_DIR/sales.csv').plot().figure"
    command = f"python -c \"{script}.savefig('$OUTPUT_DIR/sales.png')\""
    upstream.play([bash(command)], [text("Sales rose.")])
    environment = {"ANTHROPIC_BASE_URL": gateway.url, "ANTHROPIC_API_KEY": "test-key"}
    example = Path(__file__).resolve().parents[3] / "examples/chart.py"
    printed = subprocess.check_output([sys.executable, example], cwd=tmp_path, env=environment)
    assert printed == b"Saved sales.png\nSales rose.\n"
    assert (tmp_path / "sales.png").read_bytes().startswith(b"\x89PNG")
