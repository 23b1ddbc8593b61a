import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]

ECHO = {
    "name": "echo",
    "description": "Gives its argument back.",
    "input_schema": {"type": "object", "properties": {"x": {}}},
}


async def echo(x):
    return x


def printed(result):
    """The output of a script that must have succeeded."""
    assert (result.return_code, result.stderr, result.limit) == (0, "", None)
    return result.stdout


def python(*arguments, cwd=None, stdin="", **environment):
    """The output of a Python process that must succeed and warn of nothing."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        text=True,
        timeout=120,
        cwd=cwd,
        env={**os.environ, **environment},
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
