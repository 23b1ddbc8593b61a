"""`bash_code_execution` and `text_editor_code_execution`."""

import base64
import json

import pytest

from .chat import CODE, LOOKUP, Chat, kinds, tool
from .container import BASH, EDITOR, NATIVE, Work, bash, contents, edit, needs_native
from .upstream import Status, call, code, results, text, tool_names

pytestmark = needs_native
PNG = b"\x89PNG\r\n\x1a\n\0\0"


@pytest.fixture
def work(serve, upstream):
    return Work(serve(*NATIVE), upstream)


def test_the_version_decides_which_tools_the_model_gets(serve, upstream):
    gateway, cached = serve(*NATIVE), {"cache_control": {"type": "ephemeral"}}
    all_three = ["code_execution", BASH, EDITOR]
    for tools, names in [
        ([CODE | {"type": "code_execution_20250522"}], ["code_execution"]),
        ([CODE | {"type": "code_execution_20250825"}], all_three),
        ([CODE | {"type": "code_execution_20260521"}], all_three),
        ([LOOKUP], all_three),
        ([CODE, tool(BASH)], ["code_execution", EDITOR, BASH]),
        ([tool("other")], ["other"]),
        ([CODE | cached], all_three),
    ]:
        upstream.play([text("Hi.")])
        Chat(gateway, tools).say()
        assert tool_names(upstream.requests[-1]) == names
    shown = upstream.requests[-1]["tools"]
    assert ["cache_control" in it for it in shown] == [False, False, True]


@pytest.mark.parametrize("api", ["anthropic", "openai"])
def test_a_turns_calls_come_first_and_run_in_order(serve, upstream, api, stream):
    work = Work(serve(*NATIVE, api=api), upstream, stream=stream)
    made = [
        edit("create", "/tmp/a/b.txt", file_text="one\n"),
        bash("cat /tmp/a/b.txt; echo two > here; echo bad >&2; exit 3"),
        code("print(open('/tmp/a/b.txt').read() + open('here').read(), end='')"),
    ]
    created, ran, cell = work.run(*made)
    results_in_order = [f"{block['name']}_tool_result" for block in made]
    assert kinds(work.last) == ["server_tool_use"] * 3 + results_in_order + ["text"]
    blocks = work.last.content
    assert [it.id for it in blocks[:3]] == [it.tool_use_id for it in blocks[3:6]]
    assert [it.input for it in blocks[:3]] == [it["input"] for it in made]
    assert blocks[0].caller is blocks[1].caller is None
    assert created.to_dict() == {"type": f"{EDITOR}_create_result", "is_file_update": False}
    assert ran.to_dict() == {
        "type": f"{BASH}_result",
        "stdout": "one\n",
        "stderr": "bad\n",
        "return_code": 3,
        "content": [],
    }
    assert cell.stdout == "one\ntwo\n"
    assert results(upstream.requests[1])[1].endswith("one\n[stderr]\nbad\n[exit code 3]")


def test_the_events_of_a_stream(serve, upstream):
    gateway = serve(*NATIVE)
    upstream.play([bash("echo hi")], [text("Done.")])
    chat = Chat(gateway, [CODE])
    chat.messages.append({"role": "user", "content": "Go."})
    lines = gateway.post(chat.request() | {"stream": True}).data.decode().splitlines()
    events = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
    start, opened, empty, given, closed, result, result_closed, *_, ending, _ = events
    assert "container" not in start["message"] and ending["delta"]["container"]["id"]
    assert opened["content_block"]["input"] == {} and empty["delta"]["partial_json"] == ""
    assert json.loads(given["delta"]["partial_json"]) == {"command": "echo hi"}
    assert result["content_block"]["content"]["stdout"] == "hi\n"
    assert closed["type"] == result_closed["type"] == "content_block_stop"


def test_32_turns_fit_in_a_response_unless_the_operator_says_otherwise(serve, upstream, tmp_path):
    upstream.decide = lambda asked: [bash("true") if len(results(asked)) < 32 else text("Done.")]
    message = Chat(serve(*NATIVE), [CODE]).say()
    assert (message.stop_reason, len(contents(message))) == ("end_turn", 32)
    (tmp_path / "serve.toml").write_text("max_model_turns = 10")
    for flags in [("--max-model-turns", 10), ("--config", tmp_path / "serve.toml")]:
        message = Chat(serve(*NATIVE, *flags), [CODE]).say()
        assert (message.stop_reason, len(contents(message))) == ("pause_turn", 10)


def test_the_errors_of_bash(serve, upstream, policy):
    work = Work(serve(*NATIVE, "--policy", policy(cpu_seconds=1)), upstream)
    *failures, after = work.run(
        call(BASH, {"restart": True}),
        call(BASH, {"command": ["ls"]}),
        bash("echo kept > /tmp/a; echo half > $OUTPUT_DIR/b; while :; do :; done"),
        bash("cat /tmp/a"),
    )
    assert [it.to_dict() for it in failures] == [
        {"type": f"{BASH}_tool_result_error", "error_code": error}
        for error in ["invalid_tool_input", "invalid_tool_input", "execution_time_exceeded"]
    ]
    assert (after.stdout, after.content) == ("kept\n", [])
    assert "ran too long" in results(upstream.requests[1])[2]


def test_a_command_waits_behind_a_paused_script_or_displaces_it(serve, upstream):
    chat = Chat(serve(*NATIVE))
    script = code("open('/tmp/row', 'w').write(await lookup({}))")
    upstream.play([script, bash("cat /tmp/row")], [text("Done.")])
    assert chat.say().stop_reason == "tool_use"
    assert contents(chat.answer("seven"))[1].stdout == "seven"

    upstream.play([script], [bash("echo free")], [text("Done.")])
    assert chat.say().stop_reason == "tool_use"
    chat.messages.clear()
    assert contents(chat.say("Another matter."))[0].stdout == "free\n"


def test_viewing_text(serve, upstream, policy):
    work = Work(serve(*NATIVE, "--policy", policy(output_kib=1)), upstream)
    work.stdout(
        r"cd /tmp; printf 'a\nb' > open; printf '\357\273\277é\r\n' > marked; : > empty; "
        r"mkdir d d/e; touch d/f; seq 1000 > long; printf %2000s > wide; printf 'caf\351\n' > old"
    )
    for path, more, content, lines in [
        ("/tmp/open", {}, "a\nb", (1, 2, 2)),
        ("$TMPDIR/marked", {}, "é\r\n", (1, 1, 1)),
        ("${HOME}/empty", {}, "", (1, 0, 0)),
        ("~/old", {}, "caf\ufffd\n", (1, 1, 1)),
        ("/tmp/d", {}, "e/\nf\n", (1, 2, 2)),
        ("/tmp/wide", {}, " " * 1024, (1, 0, 1)),
        ("/tmp/long", {"view_range": [999, -1]}, "999\n1000\n", (999, 2, 1000)),
        ("/tmp/long", {}, "".join(f"{n}\n" for n in range(1, 284)), (1, 283, 1000)),
    ]:
        [view] = work.run(edit("view", path, **more))
        assert (view.file_type, view.content) == ("text", content), path
        assert (view.start_line, view.num_lines, view.total_lines) == lines, path
    assert "283\n[283 whole lines of 1000, from line 1." in results(upstream.requests[-1])[-1]


def test_a_replacement_is_one_hunk_with_three_lines_of_context(work):
    numbers = "".join(f"line {number}\n" for number in range(1, 21))
    _, middle, first, again = work.run(
        edit("create", "a.txt", file_text=numbers),
        edit("str_replace", "a.txt", old_str="8\nline 9\nline 10", new_str="8!\nline 9\nx\ny"),
        edit("str_replace", "a.txt", old_str="line 1\n"),
        edit("create", "a.txt"),
    )
    assert middle.to_dict() == {
        "type": f"{EDITOR}_str_replace_result",
        **{"old_start": 5, "old_lines": 9, "new_start": 5, "new_lines": 10},
        "lines": [
            *(" line 5", " line 6", " line 7", "-line 8", "+line 8!", " line 9"),
            *("-line 10", "+x", "+y", " line 11", " line 12", " line 13"),
        ],
    }
    assert first.lines == ["-line 1", " line 2", " line 3", " line 4"]
    assert again.is_file_update and work.stdout("wc -c < a.txt") == "0\n"


def test_a_replacement_keeps_line_ends_other_encodings_and_the_mode(work):
    work.stdout(r"printf 'caf\351\r\nb\r\nc\r\n' > a; chmod 755 a")
    [edited] = work.run(edit("str_replace", "a", old_str="b\nc", new_str="$(x) '\"\\\nd"))
    assert edited.lines == [" caf\ufffd", "-b", "-c", "+$(x) '\"\\", "+d"]
    mode, data = work.stdout("stat -c %a a; base64 a").split()
    assert (mode, base64.b64decode(data)) == ("755", b"caf\xe9\r\n$(x) '\"\\\r\nd\r\n")


def test_the_editor_says_what_is_wrong_and_changes_nothing(work):
    work.stdout(r"printf 'aaa\nb\nb\n' > f; mkfifo pipe; printf 'a\0b' > binary")
    missing, invalid = "file_not_found", "invalid_tool_input"
    cases = [
        (edit("view", "gone"), missing, "gone: No such file"),
        (edit("str_replace", "gone", old_str="a", new_str="b"), missing, "gone"),
        (edit("str_replace", "f", old_str="z", new_str="y"), invalid, "not in it"),
        (edit("str_replace", "f", old_str="b", new_str="y"), invalid, "lines 2 and 3"),
        (edit("str_replace", "f", old_str="aa", new_str="y"), invalid, "more than once"),
        (edit("str_replace", "f", old_str="", new_str="y"), invalid, "old_str"),
        (edit("str_replace", "f", old_str="aaa", new="y"), invalid, "new_str: Field required"),
        (edit("create", "f", content="y"), invalid, "file_text: Field required"),
        (edit("create", "f", file_text="y" * 2**20), invalid, "limit code"),
        (edit("create", "/usr/bin/x", file_text="y"), invalid, "/usr/bin/x"),
        (edit("create", "$OUTPUT_DIR/x", file_text="y"), invalid, "`cp` with bash"),
        (edit("view", "$OUTPUT_DIR/x"), missing, "handed to the user"),
        (edit("view", "pipe"), invalid, "not a regular file"),
        (edit("view", "binary"), invalid, "NUL"),
        (edit("view", "a\0b"), invalid, "null byte"),
        (edit("view", "f", view_range=[0, 1]), invalid, "view_range"),
        (edit("view", "f", view_range=[4, 5]), invalid, "last line, which is 3"),
        (edit("insert", "f"), invalid, "expected view, create or str_replace"),
        (call(EDITOR, {"command": "view"}), invalid, "path: Field required"),
    ]
    failures = work.run(*[made for made, _, _ in cases])
    for failure, (_, error, words) in zip(failures, cases, strict=True):
        assert (failure.type, failure.error_code) == (f"{EDITOR}_tool_result_error", error), words
        assert words in failure.error_message
    assert work.stdout("cat f") == "aaa\nb\nb\n"


def test_the_editor_reaches_no_file_of_the_host(work, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("s3cret")
    work.stdout(f"ln -s {secret} link")
    for path in ["link", str(secret), f"$INPUT_DIR/../../..{secret}"]:
        viewed, replaced = work.run(
            edit("view", path), edit("str_replace", path, old_str="s3", new_str="no")
        )
        assert viewed.error_code == replaced.error_code == "file_not_found"
    work.run(edit("create", "link", file_text="no"), edit("create", str(secret), file_text="no"))
    assert secret.read_text() == "s3cret"


def test_a_picture_goes_to_a_model_that_takes_one(work, upstream):
    encoded = base64.b64encode(PNG).decode()
    work.stdout(f"echo {encoded} | base64 -d > chart; echo %PDF-1.4 > report")
    image, pdf = work.run(edit("view", "chart"), edit("view", "report"))
    assert (image.file_type, image.content, pdf.file_type) == ("image", encoded, "pdf")
    shown = [result["content"][0] for result in upstream.requests[-1]["messages"][-1]["content"]]
    assert [block["type"] for block in shown] == ["image", "document"]
    assert shown[0]["source"] == {"type": "base64", "media_type": "image/png", "data": encoded}

    upstream.play(Status(500, "image input is not supported"), [text("I cannot see.")])
    assert work.say().content[0].text == "I cannot see."
    assert "cannot be shown" in results(upstream.requests[-1])[-1]
    assert "media_type" not in upstream.bodies[-1]


@pytest.mark.parametrize("flags", [NATIVE, ()], ids=["native", "wasm"])
def test_a_history_that_the_service_wrote(serve, upstream, flags):
    def pair(number, name, given, kind, **content):
        id = f"srvtoolu_01AbC{number}"
        content = {"type": f"{name}_{kind}", **content}
        return [
            {"type": "server_tool_use", "id": id, "name": name, "input": given},
            {"type": f"{name}_tool_result", "tool_use_id": id, "content": content},
        ]

    files = [{"type": f"{BASH}_output", "file_id": "file_011Chosted"}]
    ran = {"stdout": "a\n", "stderr": "", "return_code": 0, "content": files}
    viewed = {"file_type": "text", "content": "x", "num_lines": None, "total_lines": None}
    said = [
        *pair(1, BASH, {"command": "ls"}, "result", **ran),
        *pair(2, EDITOR, {"command": "view"}, "view_result", **viewed),
        *pair(3, EDITOR, {"command": "create"}, "tool_result_error", error_code="unavailable"),
        *pair(4, EDITOR, {"command": "str_replace"}, "str_replace_result", lines=None),
    ]
    chat = Chat(serve(*flags), [CODE])
    chat.messages += [
        {"role": "user", "content": [{"type": "container_upload", "file_id": "file_011CThere"}]},
        {"role": "assistant", "content": said},
    ]
    upstream.play([text("Welcome.")])
    assert kinds(chat.say()) == ["text"]
    told = results(upstream.requests[0])
    assert told[:2] == ["a\n", "x"] and told[2].startswith("unavailable") and "edited" in told[3]
    assert "no longer available" in upstream.requests[0]["messages"][0]["content"][0]["text"]

    chat.messages.append({"role": "assistant", "content": pair(5, BASH, {"command": "id"}, "")[:1]})
    upstream.play([text("Done.")])
    [result] = contents(chat.send())
    assert "sandbox" in result.stdout if flags else result.error_code == "unavailable"
