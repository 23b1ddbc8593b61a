"""Uploads, generated files and skills in a container."""

import hashlib
import random
import shlex
from pathlib import Path

import anthropic
import pytest

from .chat import CODE, LOOKUP, Chat, sdk, tool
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
from .process import Gateway
from .test_file_store import memory
from .upstream import code, text

FOLDERS = "import os\nIN, OUT = os.environ['INPUT_DIR'], os.environ['OUTPUT_DIR']\n"


@pytest.fixture(params=[pytest.param(NATIVE, marks=needs_native), ()], ids=["native", "wasm"])
def engine(request):
    return request.param


def first_words(request):
    return [block["text"] for block in request["messages"][0]["content"]]


def test_a_cell_reads_uploads_and_hands_over_what_it_leaves(serve, upstream, engine):
    gateway = serve(*engine)
    work = Work(gateway, upstream, [CODE, LOOKUP])
    given = upload(gateway, "ventes d'été.csv", b"secret,1\n")
    script = """
for name in os.listdir(IN):
    open(f"{OUT}/copy of {name}", "wb").write(open(f"{IN}/{name}", "rb").read().upper())
os.mkdir(f"{OUT}/inner"); open(f"{OUT}/inner/a", "w").close(); open(f"{OUT}/empty", "w").close()
print(os.listdir("."))"""
    made, next_one = work.run(
        code(FOLDERS + script), code("print(os.listdir(OUT))"), saying=[given]
    )
    assert (made.stdout, made.content[0].type) == ("[]\n", "code_execution_output")
    assert downloads(gateway, made) == {"copy of ventes d'été.csv": b"SECRET,1\n", "empty": b""}
    assert (next_one.stdout, next_one.content) == ("[]\n", [])
    assert "$INPUT_DIR/ventes d'été.csv (9 bytes)" in first_words(upstream.requests[0])[1]
    assert "OUTPUT_DIR" in upstream.bodies[0] and "secret" not in upstream.bodies[-1]


def test_a_cell_that_did_not_finish_hands_over_no_older_file(serve, upstream, engine, policy):
    work = Work(serve(*engine, "--policy", policy(cpu_seconds=0.5, code_kib=1)), upstream)
    write = FOLDERS + "open(f'{OUT}/a', 'w').write('a')"
    for ending in ["while True: pass", "os._exit(0)", "#" * 2000]:
        made, after = work.run(code(write), code(ending))
        assert (len(made.content), after.content) == (1, []), ending


def test_a_file_written_before_a_pause_outlives_a_restart(serve, upstream, engine):
    gateway = serve(*engine)
    chat = Chat(gateway)
    script = "open(f'{OUT}/a', 'w').write(open(f'{IN}/in').read())\nawait lookup({})"
    upstream.play([code(FOLDERS + script)], [text("Done.")])
    chat.say([upload(gateway, "in", b"data")])
    gateway.restart()
    request = chat.prepare("row")
    [result] = contents(chat.send())
    assert downloads(gateway, result) == {"a": b"data"}
    assert contents(chat.client.messages.create(**request)) == [result]
    assert len(sdk(gateway).files.list().data) == 2


def test_an_upload_is_placed_once_under_a_name_of_its_own(serve, upstream, engine):
    gateway = serve(*engine)
    work = Work(gateway, upstream)
    first, second = upload(gateway, "a.csv", b"1"), upload(gateway, "a.csv", b"2")
    long = upload(gateway, "é" * 200 + ".txt", b"3")
    work.run(code(FOLDERS + "open(f'{IN}/a.csv', 'a').write('+')"), saying=[first])
    sdk(gateway).files.delete(first["file_id"])
    gateway.restart()
    listing = "print([(name, open(f'{IN}/{name}').read()) for name in sorted(os.listdir(IN))])"
    [listed] = work.run(code(listing), saying=[second, first, long])
    assert listed.stdout == f"{[('a-2.csv', '2'), ('a.csv', '1+'), ('é' * 122 + '.txt', '3')]}\n"
    assert first_words(upstream.requests[-1]) == first_words(upstream.requests[0])


def test_an_upload_is_placed_even_if_the_model_runs_nothing(serve, upstream, engine):
    gateway = serve(*engine)
    work, given = Work(gateway, upstream), upload(gateway, "late", b"1")
    work.run(code(FOLDERS))
    upstream.play([text("Noted.")])
    work.say([given])
    sdk(gateway).files.delete(given["file_id"])
    work.messages.clear()
    assert work.run(code("print(os.listdir(IN))"))[0].stdout == "['late']\n"


def test_uploads_that_are_refused(serve, upstream, policy):
    gateway = serve("--policy", policy(scratch_mib=1))
    theirs = upload(gateway, "a", b"a", key="other-key")

    def refusal(block, tools=(CODE,)):
        with pytest.raises(anthropic.APIStatusError) as caught:
            Chat(gateway, tools).say([block])
        return caught.value.status_code, caught.value.body["error"]["message"]

    assert refusal(theirs) == refusal(theirs | {"file_id": "file_unknown"})
    assert refusal(theirs)[0] == 404
    status, message = refusal(upload(gateway, "a", b"a"), [tool("other")])
    assert status == 400 and "code execution tool" in message
    status, message = refusal(upload(gateway, "big.csv", bytes(2**20 + 1)))
    assert status == 400 and "big.csv" in message and "scratch_mib" in message
    assert not upstream.requests


def test_tokens_are_counted_with_an_uploads_name(serve, upstream):
    gateway = serve()
    block = upload(gateway, "a.csv", b"1") | {"cache_control": {"type": "ephemeral"}}
    messages = [{"role": "user", "content": [block]}]
    sdk(gateway).messages.count_tokens(model="m", tools=[CODE], messages=messages)
    [note] = upstream.requests[0]["messages"][0]["content"]
    assert note == text("[Uploaded: $INPUT_DIR/a.csv (1 bytes)]") | {
        "cache_control": block["cache_control"]
    }


def test_files_that_cannot_be_handed_over_are_named(serve, upstream, engine):
    work = Work(serve(*engine, "--file-quota-mib", 1), upstream)
    [large] = work.run(code(FOLDERS + "open(f'{OUT}/big', 'wb').write(bytes(2**21))"))
    assert large.content == [] and '"big" was not handed over' in large.stderr
    [many] = work.run(code("for n in range(201): open(f'{OUT}/{n}', 'w').close()"))
    assert len(many.content) == 200 and "only the first 200 files" in many.stderr


@needs_native
def test_links_and_odd_names_hand_over_nothing_of_the_host(serve, upstream, tmp_path):
    (tmp_path / "host").mkdir()
    (tmp_path / "host/secret").write_text("s3cret")
    gateway = serve(*NATIVE)
    work = Work(gateway, upstream)
    linked, replaced, named = work.run(
        bash(f"cd $OUTPUT_DIR; ln -s {tmp_path}/host/secret a; ln -s {tmp_path}/host b; mkfifo c"),
        bash(f"for d in $OUTPUT_DIR $INPUT_DIR; do rmdir $d; ln -s {tmp_path}/host $d; done"),
        bash(r"cd $OUTPUT_DIR; echo 1 > $'..\\..\\a\nb\xff'; chmod 0 .??* ."),
    )
    assert linked.content == replaced.content == [] and replaced.return_code == 0
    [(name, data)] = downloads(gateway, named).items()
    assert data == b"1\n" and not set(name) & set("/\\\n")

    work.stdout(f"rmdir $INPUT_DIR; ln -s {tmp_path}/host $INPUT_DIR")
    given = upload(gateway, "../../secret", b"mine")
    assert work.stdout("cat $INPUT_DIR/secret", saying=[given]) == "mine"
    assert [path.read_text() for path in (tmp_path / "host").iterdir()] == ["s3cret"]


@needs_native
def test_a_large_upload_is_outside_the_quota_and_comes_back(serve, upstream, policy):
    gateway = serve(*NATIVE, "--policy", policy(scratch_mib=1))
    data = random.randbytes(3_000_000)
    chat, given = Chat(gateway), upload(gateway, "big", data)
    script = "import hashlib\nkey = hashlib.sha1(open(f'{IN}/big', 'rb').read()).hexdigest()\n"
    script += "await lookup({'key': key})\nprint(key)"
    upstream.play([code(FOLDERS + script), bash("echo >> $INPUT_DIR/big")], [text("Done.")])
    chat.say([given])
    gateway.restart()
    cell, command = contents(chat.answer("row"))
    assert (cell.stdout, cell.stderr) == (hashlib.sha1(data).hexdigest() + "\n", "")
    assert "Read-only" in command.stderr


@needs_native
def test_large_files_pass_through_a_container_in_little_memory(serve, upstream, policy):
    gateway = serve(*NATIVE, "--policy", policy(scratch_mib=1024))
    work, given = Work(gateway, upstream), upload(gateway, "in", bytes(120_000_000))
    work.stdout("true")
    Path(f"/proc/{gateway.process.pid}/clear_refs").write_text("5")
    before = memory(gateway, "VmRSS")
    copied, oversized = work.run(
        bash("cp $INPUT_DIR/in $OUTPUT_DIR/out"),
        bash("truncate -s 500000001 $OUTPUT_DIR/huge"),
        saying=[given],
    )
    assert memory(gateway, "VmHWM") - before < 50_000_000
    files = sdk(gateway).files
    assert files.retrieve_metadata(copied.content[0].file_id).size_bytes == 120_000_000
    assert oversized.error_code == "output_file_too_large"
    for file in files.list().data:
        files.delete(file.id)


@needs_native
def test_skills_are_read_only_folders_that_the_prompt_lists(serve, upstream):
    gateway = serve(*NATIVE)
    pears, apples = (add_skill(gateway, name, "print(1)") for name in ["pears", "apples"])
    work = Work(gateway, upstream, system="Be brief.")
    upstream.play([text("Hello.")])
    work.container = {"skills": [pears, apples]}
    loaded = [skill.to_dict() for skill in work.say().container.skills]
    latest = [sdk(gateway).skills.retrieve(it["skill_id"]).latest_version_id for it in loaded]
    assert loaded == [pears | {"version": latest[0]}, apples | {"version": latest[1]}]
    theirs, ours = upstream.requests[0]["system"]
    assert theirs == text("Be brief.") and "Run count.py" not in upstream.bodies[0]
    assert ours["text"].splitlines()[1:] == [
        f"- {name} (/skills/{name}/SKILL.md): Counts {name} for you."
        for name in ["apples", "pears"]
    ]

    # The container keeps them when a request gives only its id.
    gateway.restart()
    viewed, ran = work.run(
        edit("view", "/skills/pears/SKILL.md"),
        bash("python /skills/pears/count.py; rm -r /skills/pears || touch /skills/new"),
    )
    assert viewed.content.endswith("Run count.py.\n") and len(work.last.container.skills) == 2
    assert (ran.stdout, ran.return_code) == ("1\n", 1) and "Read-only" in ran.stderr
    assert upstream.requests[-1]["system"] == upstream.requests[0]["system"]

    sdk(gateway).skills.versions.create(pears["skill_id"], files=skill_files("pears", "print(2)"))
    for chosen, printed in [(pears, "pears\n2\n"), (loaded[0], "pears\n1\n")]:
        work.container = {"id": work.container, "skills": [chosen]}
        assert work.stdout("ls /skills; python /skills/pears/count.py") == printed
    assert Work(gateway, upstream).stdout("ls /skills") == ""


@needs_native
def test_anthropics_skills_come_from_the_operator(serve, upstream, tmp_path):
    for path, data in skill_files("xlsx", "print('mine')"):
        (tmp_path / "skills" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "skills" / path).write_bytes(data)
    work = Work(serve(*NATIVE, "--skills", tmp_path / "skills"), upstream)
    work.container = {"skills": [{"type": "anthropic", "skill_id": "xlsx", "version": "20251013"}]}
    assert work.stdout("python /skills/xlsx/count.py") == "mine\n"
    work.container = {"skills": [{"type": "anthropic", "skill_id": "pptx"}]}
    with pytest.raises(anthropic.BadRequestError, match=r"`pptx`.*--skills DIR"):
        work.say()


def test_skills_that_are_refused(serve, upstream):
    gateway = serve()
    mine = add_skill(gateway, "pears", "")

    def refusal(skills, tools=(CODE,), key="test-key"):
        chat = Chat(gateway, tools, container={"skills": skills})
        chat.messages.append({"role": "user", "content": "Go."})
        response = gateway.post(chat.request(), key=key)
        assert response.status == 400
        return response.message

    assert "--engine native" in refusal([mine])
    assert "code execution tool" in refusal([mine], tools=[])
    assert "two skills are named `pears`" in refusal([mine, add_skill(gateway, "pears", "")])
    assert "at most 20" in refusal([mine] * 21)
    assert "no version `skver_0`" in refusal([mine | {"version": "skver_0"}])
    assert "--skills DIR" in refusal([{"type": "anthropic", "skill_id": "pdf"}])
    of_another = refusal([mine], key="other-key")
    sdk(gateway).skills.delete(mine["skill_id"])
    assert of_another == refusal([mine]) and not upstream.requests


@needs_native
def test_without_namespaces_the_model_is_given_variables(toolcell_binary, tmp_path, upstream):
    """As under Docker's defaults. The limit that is lowered is that of a namespace of our own."""
    inner = f'echo 0 > /proc/sys/user/max_user_namespaces; exec "{toolcell_binary}" "$@"'
    wrapper = tmp_path / "toolcell"
    wrapper.write_text(f'#!/bin/sh\nexec unshare -Ur sh -c {shlex.quote(inner)} sh "$@"\n')
    wrapper.chmod(0o755)
    gateway = Gateway(wrapper, tmp_path, "--upstream", upstream.url, *NATIVE)
    try:
        work = Work(gateway, upstream)
        script = "import sys; print(len(open(sys.argv[1]).read()))"
        work.container = {"skills": [add_skill(gateway, "pears", script)]}
        given = [upload(gateway, "small", b"abc"), upload(gateway, "large", bytes(17 << 20))]
        command = "for f in $INPUT_DIR/*; do python $SKILLS_DIR/pears/count.py $f; done"
        work.run(edit("create", "$TMPDIR/go", file_text=command), saying=given)
        gateway.restart()
        ran, refused = work.run(
            bash("bash $TMPDIR/go > out; cp -p out $OUTPUT_DIR"),
            edit("create", "$SKILLS_DIR/pears/count.py"),
        )
        assert (ran.stderr, downloads(gateway, ran)) == ("", {"out": b"17825792\n3\n"})
        assert "Permission denied" in refused.error_message
        assert "$SKILLS_DIR/pears/SKILL.md" in upstream.bodies[0]
        assert "keep your work in $TMPDIR" in upstream.bodies[0]
    finally:
        gateway.kill()


@needs_native
def test_files_too_many_for_the_journal_are_reported_once_and_stored_again_when_they_fit(
    serve, upstream, policy
):
    gateway = serve(*NATIVE, "--policy", policy(journal_mib=1))
    work = Work(gateway, upstream)
    grow = "mkdir many; seq -f many/%0200g 5000 | xargs touch"
    in_a_cell = code(f"import subprocess; subprocess.run({grow!r}, shell=True)")
    work.stdout("echo kept > small")
    for crossing in bash(grow), in_a_cell:
        crossed, later = work.run(crossing, bash("ls many | wc -l"))
        assert (later.stdout, later.stderr) == ("5000\n", "")
        work.stdout("rm -r many")
        assert gateway.log.read_text().count("outgrew") == 1
        gateway.restart()
        assert work.run(bash("cat *"))[0].stdout == "kept\n"
        assert crossed.return_code == 0
        assert "1 MiB" in crossed.stderr and "journal_mib" in crossed.stderr
