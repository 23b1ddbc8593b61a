"""Replies that reach `toolcell run` while a person is being asked about another call."""

import contextlib
import fcntl
import json
import os
import pty
import subprocess
import termios
import time

import pytest

CALL_SECONDS = 3

POLICY = f"""
[limits]
call_seconds = {CALL_SECONDS}
[[rules]]
tools = "refund"
needs_approval = true
"""

SCRIPT = """
outcomes = await asyncio.gather(fetch(), slow(), refund(), return_exceptions=True)
print([type(it).__name__ if isinstance(it, Exception) else it for it in outcomes])
"""


@pytest.fixture
def prompting(toolcell_binary, tmp_path):
    """A run in JSON-lines mode with a terminal for its prompts, and that terminal's keyboard."""
    tools = [{"name": name, "input_schema": {}} for name in ["fetch", "slow", "refund"]]
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    (tmp_path / "policy.toml").write_text(POLICY)
    (tmp_path / "script.py").write_text(SCRIPT)
    keyboard, device = pty.openpty()
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, keyboard)
        stack.callback(os.close, device)
        process = subprocess.Popen(
            [toolcell_binary, "run", "script.py", "--tools=tools.json", "--policy=policy.toml"],
            cwd=tmp_path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=device,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(device, termios.TIOCSCTTY, 0),
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        yield process, keyboard


def test_a_reply_counts_from_when_it_arrived(prompting):
    process, keyboard = prompting

    def read():
        return json.loads(process.stdout.readline())

    def answer(call):
        result = {"tool_use_id": call["id"], "content": call["name"]}
        print(json.dumps(result), file=process.stdin, flush=True)

    answer(read())
    slow = read()
    time.sleep(CALL_SECONDS + 0.1)
    answer(slow)
    os.write(keyboard, b"y\n")
    answer(read())
    assert read()["stdout"] == "['fetch', 'ToolTimeoutError', 'refund']\n"
