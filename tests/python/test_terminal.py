"""What `toolcell run` does differently on a terminal."""

import contextlib
import json
import os
import pty
import subprocess
import sys

import pytest

OURS = "\x1b[1mtoolcell:\x1b[0m"

# Makes the new terminal the controlling one, as a shell would have, so that /dev/tty is it.
LOGIN = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


@pytest.fixture
def on_terminal(toolcell_binary, tmp_path):
    def run(code, *flags, keys=""):
        (tmp_path / "script.py").write_text(code, encoding="utf-8")
        (tmp_path / "tools.json").write_text(
            json.dumps([{"name": "charge", "input_schema": {"type": "object"}}])
        )
        (tmp_path / "replies.json").write_text(
            json.dumps([{"tool": "charge", "result": "x" * 2000}])
        )
        command = [
            toolcell_binary,
            "run",
            "script.py",
            "--tools",
            "tools.json",
            "--replies",
            "replies.json",
            *flags,
        ]
        screen, device = pty.openpty()
        os.write(screen, keys.encode())
        with subprocess.Popen(
            [sys.executable, "-c", LOGIN, *command],
            cwd=tmp_path,
            stdin=device,
            stdout=device,
            stderr=device,
        ):
            os.close(device)
            shown = b""
            # Linux reports the end of a terminal's output as an error.
            with contextlib.suppress(OSError):
                while piece := os.read(screen, 4096):
                    shown += piece
        os.close(screen)
        return shown.decode().replace("\r\n", "\n")

    return run


def test_the_summary_has_a_line_of_its_own(on_terminal):
    shown = on_terminal("await charge(); await charge(); print('done', end='')")
    assert (
        f"done\n{OURS} 2 tool calls and 4.0 KB stayed in the sandbox; 4 bytes came out (" in shown
    )


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_no_control_character_of_a_script_reaches_the_terminal(on_terminal, flags):
    code = r"""
import sys
for stream in sys.stdout, sys.stderr:
    print('\x1b[1mtoolcell:\x1b[0m \x9b2J \r\x08\x07\u202e é', file=stream)
"""
    shown = on_terminal(code, *flags)
    # JSON has both streams again, in its `text`.
    copies = 4 if flags else 2
    assert shown.count(r"\u001b[1mtoolcell:") == copies
    assert shown.count("é") == copies
    assert shown.replace(OURS, "").replace("\n", "").isprintable()


def test_the_person_decides_on_each_call_or_on_all(on_terminal):
    code = """
outcomes = []
for n in range(6):
    try: outcomes.append(len(await charge(note='\\x9b\\nfine')))
    except ToolError: outcomes.append('refused')
print(outcomes)
"""
    shown = on_terminal(code, "--policy", "strict", keys="y\nn\n\na\n")
    assert "[2000, 'refused', 'refused', 2000, 2000, 2000]" in shown
    assert (
        shown.count(OURS + r' the script wants to call "charge" with {"note":"\u009b\nfine"}') == 4
    )


def test_approver_none_asks_nobody(on_terminal):
    shown = on_terminal("await charge()", "--policy", "strict", "--approver", "none", keys="y\n")
    assert "refused" in shown
    assert "allow it?" not in shown
