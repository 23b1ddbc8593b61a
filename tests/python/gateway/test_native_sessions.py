"""The sessions API on the native engine."""

import sys

import pytest

from .session import Session

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or sys.version_info < (3, 11), reason="needs Linux and Python 3.11"
)


@pytest.fixture
def session(serve):
    return Session(serve("--engine", "native", "--python", sys.executable, api=None))


def bash(session, command, **fields):
    return session.send("POST", "/bash", {"command": command, **fields})


def test_commands_files_and_a_paused_script_outlive_a_restart(session):
    assert f"Python 3.{sys.version_info.minor} sandbox on Linux" in session.created["prompt"]
    command = "head -c 6 /dev/urandom | base64 | tee -a keys"
    first = bash(session, command, id="once").json
    session.gateway.restart()
    assert bash(session, command, id="once").json == first

    step = session.run("import uuid\nprint(await lookup(str(uuid.uuid4())), *open('keys'), end='')")
    assert bash(session, "true").status == 409
    session.gateway.restart()
    assert session.answer(step, 7)["result"]["stdout"] == f"7 {first['result']['stdout']}"


def test_a_script_that_cannot_be_replayed_ends_and_keeps_its_files(session):
    code = "key = open('/dev/urandom', 'rb').read(6).hex()\nopen('key', 'w').write(key)\n"
    step = session.run(code + "await lookup(key)")
    session.gateway.restart()
    assert "could not be brought back" in session.answer(step, 7)["result"]["stderr"]
    assert [bash(session, "cat key").json["result"]["stdout"]] == [
        *step["calls"][0]["input"].values()
    ]


def test_the_wasm_engine_refuses_a_command(serve):
    refused = bash(Session(serve(api=None)), "true")
    assert refused.status == 400 and "native engine" in refused.message


def test_a_variable_or_the_file_chooses_the_engine(serve, tmp_path):
    (tmp_path / "serve.toml").write_text(f"python = '{sys.executable}'\npreload = ['wave']")
    flags = ["--config", tmp_path / "serve.toml"]
    session = Session(serve(*flags, api=None, env={"TOOLCELL_ENGINE": "native"}))
    step = session.run("import sys\nprint(sys.prefix, 'wave' in sys.modules)")
    assert step["result"]["stdout"] == f"{sys.prefix} True\n"
