"""Runs the cells that are for bash."""

import os
import signal
import sys
from subprocess import PIPE, Popen

from .. import errors

_NOT_FOUND = 127


class Shell:
    """Each command starts from the session's first folder and environment, whatever scripts do."""

    def __init__(self) -> None:
        self._folder, self._environment = os.getcwd(), dict(os.environ)

    def run(self, command: bytes) -> tuple[int, str]:
        """Returns the return code, and the limit that the command failed on or ""."""
        if not command:  # As in a replay.
            return 0, ""
        # An argument could hold only 128 KiB. This also leaves the command an empty stdin.
        arguments = ["bash", "-c", 'eval "$(cat)"']
        try:
            bash = Popen(arguments, stdin=PIPE, cwd=self._folder, env=self._environment)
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
