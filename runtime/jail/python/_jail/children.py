"""Finds, collects and ends the processes below this one."""

import contextlib
import os
import signal
from collections.abc import Container, Iterator

from .steps import LIBC

_PR_SET_CHILD_SUBREAPER = 36
_ANY_KIND = 0x40000000  # __WALL: also a child that was made to send no SIGCHLD.


def adopt_orphans() -> None:
    if LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError("cannot become a subreaper")


def open_notifier() -> int:
    """A descriptor that is readable when a child has ended. In a fork it serves that process."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGCHLD])
    mask = (1 << signal.SIGCHLD - 1).to_bytes(128, "little")
    notifier: int = LIBC.signalfd(-1, mask, os.O_CLOEXEC)
    return notifier


def collect(notifier: int) -> dict[int, int]:
    """The children that have ended, each with its exit code, or its signal as a negative."""
    os.read(notifier, 4096)
    ended = {}
    with contextlib.suppress(ChildProcessError):
        while (found := os.waitpid(-1, os.WNOHANG | _ANY_KIND))[0]:
            ended[found[0]] = os.waitstatus_to_exitcode(found[1])
    return ended


def descendants(spared: Container[int] = ()) -> Iterator[int]:
    """Each is given before its children are looked up, so it can be stopped from making more."""
    left = _children(os.getpid())
    while left:
        if (pid := left.pop()) not in spared:
            yield pid
            left += _children(pid)


def _children(pid: int) -> list[int]:
    children: list[int] = []
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/children") as file:
                children += map(int, file.read().split())
    return children


def kill_descendants(spared: Container[int] = ()) -> None:
    for pid in descendants(spared):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def end_all() -> None:
    """Returns when no process is left below this one."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.getpid() == 1:
                # The first process of a namespace reaches all the others in it, and only those.
                with contextlib.suppress(ProcessLookupError):
                    os.kill(-1, signal.SIGKILL)
            else:
                kill_descendants()
            # A process that was missed comes to us when its parent ends, which wakes us.
            os.waitpid(-1, _ANY_KIND)
            while os.waitpid(-1, os.WNOHANG | _ANY_KIND)[0]:
                pass
