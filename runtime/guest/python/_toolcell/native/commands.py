"""Runs the cells that are for bash."""

import os
import shlex
import signal
import sys
from subprocess import PIPE, Popen

from .. import errors, folders
from . import editor

_NOT_FOUND = 127


class Shell:
    """Each command starts from the session's first folder and environment, whatever scripts do."""

    def __init__(self) -> None:
        self._folder, self._environment = os.getcwd(), dict(os.environ)
        # Models call `python`, and a system's own may be only `python3`.
        if not os.path.exists(os.path.join(os.path.dirname(sys.executable), "python")):
            function = f'() {{ {shlex.quote(sys.executable)} "$@"; }}'
            self._environment["BASH_FUNC_python%%"] = function

    def run(self, command: bytes, convention: str) -> tuple[int, str]:
        """Returns the return code, and the limit that the command failed on or ""."""
        if not command:  # As in a replay.
            return 0, ""
        environment = self._environment | (folders.prepare() if convention == "hosted" else {})
        if command.startswith(editor.MARK):
            return self._edit(command, environment), ""
        # An argument could hold only 128 KiB. This also leaves the command an empty stdin.
        arguments = ["bash", "-c", 'eval "$(cat)"']
        try:
            # In a group of its own, so that `kill 0` spares the interpreter.
            bash = Popen(arguments, stdin=PIPE, cwd=self._folder, env=environment, process_group=0)
        except OSError as error:
            print(f"toolcell: cannot start bash: {error.strerror}.", file=sys.stderr)
            return _NOT_FOUND, ""
        try:
            bash.communicate(command)
        except errors.DeadlockError as error:
            bash.kill()
            bash.wait()
            print(f"toolcell: {error}.", file=sys.stderr)
            return 1, "deadlock"
        code = bash.returncode if bash.returncode >= 0 else 128 - bash.returncode
        return code, "scratch" if code == 128 + signal.SIGXFSZ else ""

    def _edit(self, command: bytes, environment: dict[str, str]) -> int:
        try:
            editor.serve(command, self._folder, environment)
        except Exception as error:
            print(f"toolcell: the editor failed: {error!r}.", file=sys.stderr)
            return 1
        return 0
