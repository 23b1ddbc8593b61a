"""The native engine from Python: commands, the prompt, kills and restores."""

import asyncio
import importlib.util
import json
import os
import re
import subprocess
import sys
import venv

import pytest

import toolcell

from .support import ECHO, echo, printed

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or sys.version_info < (3, 11), reason="needs Linux and Python 3.11"
)

PYTHON = os.environ.get("TOOLCELL_TEST_PYTHON", sys.executable)
LOST = "could not be brought back"
DESCRIBE_FILES = r"""find . "$TMPDIR/z" \( -type f -printf '%P %m %T@ ' -exec sh -c \
    'sha256sum < "$0"' {} \; -o -printf '%P %y %l\n' \) | sort | cat -v"""


def native(preload=(), **limits):
    policy = toolcell.Policy(**limits)
    return toolcell.Runtime(policy, engine="native", python=PYTHON, preload=preload)


@pytest.fixture(scope="module")
def runtime():
    return native()


@pytest.fixture(scope="module")
def other():
    """With a fork server of its own."""
    return native()


@pytest.fixture
def session(runtime):
    with runtime.session([echo]) as session:
        yield session


async def moved(session, runtime):
    return await runtime.restore(await session.checkpoint(), [echo])


async def test_a_command_starts_afresh_whatever_came_before(session):
    first = printed(await session.bash("pwd; export KEPT=1; mkdir inner; cd inner"))
    printed(await session.run("import os\nos.chdir('inner'); os.environ['KEPT'] = '2'"))
    assert printed(await session.bash("pwd; echo -n $KEPT; cat")) == first


@pytest.mark.parametrize(
    "command, stdout, return_code",
    [
        ("", "", 0),
        ("cat <<'END'\n$é \"'\\\nEND", "$é \"'\\\n", 0),
        ("absent-program", "", 127),
        ("kill -9 $$", "", 137),
        ("echo a; kill 0", "a\n", 143),
        ("sleep 600 & echo left", "left\n", 0),
        ("python -c 'print(6 * 7)'", "42\n", 0),
        pytest.param(f"x={'a' * 200_000}; echo ${{#x}}", "200000\n", 0, id="long"),
    ],
)
async def test_commands(session, command, stdout, return_code):
    result = await session.bash(command)
    assert (result.stdout, result.return_code, result.limit) == (stdout, return_code, None)


@pytest.mark.parametrize(
    "limits, command, limit",
    [
        ({"sleep_seconds": 0.1}, "sleep 600", "sleep"),
        ({"scratch_mib": 1}, "head -c 2000000 /dev/zero > big", "scratch"),
        ({}, "coproc cat; read <&${COPROC[0]}", "deadlock"),
    ],
)
async def test_a_command_is_under_the_limits(limits, command, limit):
    session = native(**limits).session()
    printed(await session.run("kept = 1"))
    assert (await session.bash(command)).limit == limit
    assert printed(await session.run("print(kept)")) == "1\n"


async def test_cancelling_the_task_stops_a_command(runtime):
    started = asyncio.Event()
    session = runtime.session(on_output=lambda *_: started.set())
    task = asyncio.create_task(session.bash("echo started; sleep 500"))
    await started.wait()
    task.cancel()
    await asyncio.wait([task])
    assert printed(await session.bash("echo next")) == "next\n"


async def test_a_command_needs_the_native_engine_and_an_idle_session(session):
    with pytest.raises(toolcell.SessionError, match="native engine"):
        await toolcell.Runtime().session().bash("true")
    await session.start("await echo(1)")
    with pytest.raises(toolcell.SessionError, match="running"):
        await session.bash("true")
    assert (await session.finish()).return_code == 0


@pytest.mark.parametrize(
    "options, message",
    [
        ({"engine": "native", "python": "/absent/python"}, "/absent/python"),
        ({"engine": "native", "preload": ["absent"]}, "cannot preload absent"),
        ({"engine": "native", "packages": ["."]}, "for the wasm engine"),
        ({"preload": ["json"]}, "for the native engine"),
        ({"engine": "docker"}, '"wasm" or "native"'),
    ],
)
def test_a_bad_choice_of_engine_is_named_in_one_line(options, message):
    with pytest.raises((toolcell.Error, ValueError), match=message) as raised:
        toolcell.Runtime(**options)
    assert "\n" not in str(raised.value)


async def test_the_prompt_describes_the_python_that_runs_the_package():
    runtime = toolcell.Runtime(engine="native")
    assert printed(await runtime.run("import sys\nprint(sys.prefix)")) == f"{sys.prefix}\n"
    prompt = runtime.catalog([echo]).code_tool()["description"]
    assert f"Python 3.{sys.version_info.minor} sandbox on Linux" in prompt
    assert "bash" in prompt and "32-bit" not in prompt and "def echo(" in prompt
    named = re.search("packages include (.*?);", prompt)[1].split(", ")
    assert "pandas" in named and all(map(importlib.util.find_spec, named))


@pytest.mark.parametrize(
    "end", ["while True: pass", "import ctypes; ctypes.string_at(0)", "bytearray(1 << 32)"]
)
async def test_a_kill_takes_back_variables_but_no_file_or_call(end):
    calls = []
    counted = toolcell.tool(lambda x: calls.append(x) or x, name="echo")
    session = native(cpu_seconds=1).session([counted])
    printed(await session.run("n = await echo(1)\nopen('log', 'a').write('first ')\npass"))
    killed = await session.run(f"n = await echo(2)\nopen('log', 'a').write('second')\n{end}")
    assert killed.return_code > 128 and "files are kept" in killed.stderr
    assert printed(await session.run("print(n, open('log').read())")) == "1 first second\n"
    assert calls == [1, 2]


@pytest.mark.parametrize(
    "value",
    [
        "[str(uuid.uuid4()), str(uuid.uuid1()), secrets.token_hex(), os.urandom(8).hex()]",
        "[random.random(), random.Random().random(), random.SystemRandom().random()]",
        "[time.time(), time.monotonic(), time.perf_counter_ns(), time.strftime('%c')]",
        "[datetime.now(), datetime.now(UTC), datetime.today(), time.sleep(0.01), time.time()]",
        "[list({'a', 'b', 'c', 'd', 'e'}), os.path.basename(tempfile.mkdtemp())]",
        "await asyncio.to_thread(lambda: time.sleep(0.05) or random.random())",
        "list(ThreadPoolExecutor(3).map(lambda n: asyncio.run(echo(n)), range(6)))",
        "subprocess.check_output('echo a >> log; cat log', shell=True, text=True)",
    ],
)
async def test_a_replay_makes_the_same_calls(session, other, value):
    printed(await session.run("import os, random, secrets, subprocess, tempfile, time, uuid"))
    code = "from concurrent.futures import ThreadPoolExecutor\nfrom datetime import UTC, datetime\n"
    printed(await session.run(code + f"seen = await echo({value})"))
    printed(await session.bash("echo b >> log"))
    step = await session.start("print(await echo([seen, time.time(), random.random()]))")

    restored, again = await moved(session, other)
    assert [(it.id, it.input) for it in again.pending] == [(it.id, it.input) for it in step.pending]
    assert printed(await restored.finish()) == printed(await session.finish())


@pytest.mark.parametrize(
    "names",
    [
        "os.listdir()",
        "glob.glob('*')",
        "next(os.walk('.'))[2]",
        "map(str, pathlib.Path().glob('*'))",
        "map(str, pathlib.Path().iterdir())",
    ],
)
async def test_a_folder_is_listed_in_one_order_however_it_was_filled(session, names):
    printed(await session.bash("touch z a m q b y c x"))
    result = await session.run(f"import glob, os, pathlib\nprint(*{names})")
    assert printed(result) == "a b c m q x y z\n"


async def test_a_script_that_sends_a_zip_is_restored_later(session, other):
    printed(await session.bash("mkdir d; touch -d 2020-01-02 d/old"))
    step = await session.start("""
import shutil, zipfile
open("d/new", "w").close()
await echo(open(shutil.make_archive("out", "zip", ".", "d"), "rb").read().hex())
print(zipfile.ZipFile("out.zip").getinfo("d/old").date_time[:3])""")
    # A zip counts time in steps of two seconds.
    await asyncio.sleep(2.1)
    restored, again = await moved(session, other)
    assert [it.id for it in again.pending] == [step.pending[0].id]
    assert printed(await restored.finish()) == "(2020, 1, 2)\n"


async def test_the_replaced_clock_and_entropy_act_as_the_real_ones(runtime):
    code = """
import copy, os, pickle, time
class Holder:
    now, draw = time.time, os.urandom
assert pickle.loads(pickle.dumps(Holder.now)) is copy.deepcopy(time.time)
assert len({Holder().draw(8) for _ in range(99)}) == 99
before = time.monotonic()
sum(range(3_000_000))
assert time.monotonic() - before > 0.001
print(Holder().now() - time.clock_gettime(time.CLOCK_REALTIME))"""
    assert abs(float(printed(await runtime.run(code)))) < 30


async def test_files_come_back_byte_for_byte(session, other):
    series = b""
    for command in [
        "mkdir -p a/empty gone; head -c 99999 /dev/urandom | tee a/x gone/y $TMPDIR/z > $'\\xff'",
        "rm -r gone; touch gone; ln -s /etc/hostname link; chmod 751 a/x; echo more >> a/x",
        "truncate -s 20000 $TMPDIR/z",
    ]:
        printed(await session.bash(command))
        printed(await session.run("open('log', 'ab').write(open('/dev/urandom', 'rb').read(9));"))
        increment = await session.checkpoint_increment()
        series += increment
    assert len(increment) < 10_000

    restored, _ = await other.restore(series)
    files = printed(await restored.bash(DESCRIBE_FILES))
    assert files == printed(await session.bash(DESCRIBE_FILES)) and files.count("\n") == 9
    described = toolcell.inspect(series)
    assert (described["format"], described["engine"]) == (2, "native")


async def test_a_restore_has_a_commands_result_and_does_not_run_it_again(session, other):
    command = "head -c 9 /dev/urandom | base64; python -c 'bytearray(200 << 20)'"
    result = await session.bash(command)
    restored, step = await moved(session, native(memory_mib=64))
    assert printed(step.result) == printed(result)
    assert printed(await restored.run("print(1)")) == "1\n"


async def test_a_python_in_the_temporary_folder_stays_in_view_after_a_replay(tmp_path):
    venv.create(tmp_path, symlinks=True)
    (next(tmp_path.glob("lib/*/site-packages")) / "stock.py").write_text("UNITS = 7")
    runtime = toolcell.Runtime(engine="native", python=tmp_path / "bin/python")
    session = runtime.session()
    printed(await session.run("n = 1"))
    restored, _ = await moved(session, runtime)
    for each in (session, restored):
        assert printed(await each.run("import stock\nprint(stock.UNITS + n)")) == "8\n"


UNREPEATABLE = "open('kept', 'a').write('x')\nnoise = open('/dev/urandom', 'rb').read(8).hex()\n"


async def test_a_paused_script_that_cannot_be_replayed_ends_and_says_so(session, other):
    await session.start(UNREPEATABLE + "await echo(noise)")
    restored, step = await moved(session, other)
    assert (step.pending, step.result.return_code) == ([], 137) and LOST in step.result.stderr
    assert printed(await restored.run("print('noise' in dir(), *open('kept'))")) == "False x\n"


@pytest.mark.parametrize(
    "code, note, is_kept",
    [("await echo(noise)", LOST, False), ("pass", "differently", True)],
)
async def test_the_caller_and_the_model_hear_of_lost_or_changed_variables(
    session, other, code, note, is_kept
):
    printed(await session.run(UNREPEATABLE + code))
    restored, step = await moved(session, other)
    assert note in step.result.stderr
    assert printed(await restored.bash("cat kept")) == "x"
    restored, _ = await moved(restored, other)
    result = await restored.run("print('noise' in dir())")
    assert result.stdout == f"{is_kept}\n" and note in result.stderr
    printed(await restored.run("pass"))


async def test_a_session_that_outgrows_its_journal_still_saves_its_files():
    runtime = native(journal_mib=2)
    session = runtime.session()
    printed(await session.run("n = 1"))
    for _ in range(3):
        printed(await session.bash("head -c 900000 /dev/urandom > data"))
    restored, step = await moved(session, runtime)
    assert LOST in step.result.stderr
    assert await restored.read_file("data") == await session.read_file("data")
    assert printed(await session.run("print(n)")) == "1\n"

    printed(await session.bash("head -c 3000000 /dev/urandom > data"))
    with pytest.raises(toolcell.JournalFull):
        await session.checkpoint()


async def test_a_checkpoint_holds_large_files_itself(session, other):
    printed(await session.bash("head -c 6000000 /dev/urandom > data"))
    restored, _ = await moved(session, other)
    assert await restored.read_file("data") == await session.read_file("data")


async def test_sessions_hibernate_and_wake():
    runtime = native(live_sessions=1)
    sessions = [runtime.session([echo]) for _ in range(3)]
    for n, session in enumerate(sessions):
        await session.start(f"log = open('log', 'a', 1)\nlog.write('a\\n')\nn = await echo({n})")
    assert runtime.stats().live_sessions == 1
    for n, session in enumerate(sessions):
        printed(await session.finish())
        result = await session.run("log.write('b\\n')\nprint(n, open('log').read().split())")
        assert printed(result) == f"{n} ['a', 'b']\n"


@pytest.mark.parametrize("preload", [[], ["--preload", "pandas"]])
def test_a_dataframe_with_uuid_keys_is_restored_in_another_process(
    toolcell_binary, tmp_path, preload
):
    (tmp_path / "tools.json").write_text(json.dumps([ECHO]))
    (tmp_path / "script.py").write_text("""
import uuid, numpy as np, pandas as pd
frame = pd.DataFrame({"key": [str(uuid.uuid4()) for _ in range(3)], "at": pd.Timestamp.now()})
frame["draw"] = np.random.rand(3) + np.random.default_rng().random(3)
frame["n"] = [await echo(x=row) for _, row in frame.iterrows()]
print(*frame.key, frame.n.sum())""")

    def run(*arguments, answers):
        command = [toolcell_binary, "run", *arguments, "--tools", "tools.json", "--json"]
        command += ["--checkpoint", "saved", "--engine", "native", "--python", PYTHON, *preload]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as process:
            lines = []
            for value in answers:
                lines.append(json.loads(process.stdout.readline()))
                reply = {"type": "tool_result", "tool_use_id": lines[-1]["id"], "content": value}
                print(json.dumps(reply), file=process.stdin, flush=True)
            lines.append(json.loads(process.stdout.readline()))
            process.kill()
        return lines

    answered, unanswered = run("script.py", answers=["1"])
    again, last, result = run("--restore", "saved", answers=["2", "4"])
    assert again == unanswered
    keys = [call["input"]["x"]["key"] for call in (answered, again, last)]
    assert result["stdout"].split() == [*keys, "7"] and result["stderr"] == ""
