import ctypes
import os
import subprocess
import sys

libc = ctypes.CDLL(None, use_errno=True)


def fails(attempt, *arguments, **options):
    try:
        attempt(*arguments, **options)
    except OSError:
        return True
    return False


def command_fails(command):
    return subprocess.run(["bash", "-c", command], capture_output=True).returncode != 0
