"""Imports the guest, then forks a supervisor for each request. `server.rs` is the other end.

It never sees a script, a tool's result or the host's environment, so no session inherits any.
"""

import contextlib
import gc
import importlib
import json
import os
import select
import signal
import socket
import sys
from typing import NoReturn

from . import children, session, steps

_LONGEST_MESSAGE = 1 << 17
_MOST_DESCRIPTORS = 8
_PIDFD_OPEN = 434  # Some builds of Python lack `os.pidfd_open`.


def main() -> NoReturn:
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    host, lifeline = socket.socket(fileno=os.dup(0)), os.dup(1)
    os.dup2(2, 1)
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.close(null)
    os.chdir(os.environ["HOME"])
    os.umask(0o022)
    settings = json.loads(host.recv(_LONGEST_MESSAGE))
    host_end = _open_end_of(settings["host"])

    guest = importlib.import_module(settings["guest"])
    try:
        guest.prepare(settings["preload"])
    except ImportError as error:
        session.report(host, failed=" ".join(str(error).split())[:300])
        os._exit(1)
    _leave_threads_behind()
    try:
        steps.run(steps.parse(settings["server"]))
    except steps.RefusedError as error:
        session.report(host, failed=f"the jail needs seccomp: {error}")
        os._exit(1)
    preloaded = _open_descriptors() - {host.fileno(), lifeline, *host_end}
    _serve(host, lifeline, session.Rules(settings, guest.serve, preloaded, host_end))


def _open_end_of(host: int) -> list[int]:
    """A descriptor that is readable once the host has ended, if the kernel has such.

    Its sockets do not tell, since a fork of the host keeps them open.
    """
    descriptor: int = steps.LIBC.syscall(_PIDFD_OPEN, host, 0)
    return [descriptor] if descriptor >= 0 else []


def _leave_threads_behind() -> None:
    """A fork has only the thread that made it. `Rules.fork` is safe only without others."""
    if len(os.listdir("/proc/self/task")) > 1 and (child := os.fork()):
        os.closerange(0, os.sysconf("SC_OPEN_MAX"))
        os.waitpid(child, 0)
        os._exit(0)


def _open_descriptors() -> set[int]:
    names = os.listdir("/proc/self/fd")
    return {int(name) for name in names if os.path.lexists(f"/proc/self/fd/{name}")}


def _serve(host: socket.socket, lifeline: int, rules: session.Rules) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    children.adopt_orphans()
    notifier = children.open_notifier()
    supervisors: set[int] = set()
    sys.stdout.flush()
    gc.collect()
    gc.freeze()  # A collection would make a session copy every page that holds an object.
    session.report(host, ready=os.getpid())

    host_left_a_fork = False
    while not host_left_a_fork:
        readable = select.select([host.fileno(), notifier, *rules.host_end], [], [])[0]
        if notifier in readable:
            ended = children.collect(notifier)
            supervisors -= ended.keys()
            if any(ended.values()):
                # A supervisor was killed, and what it supervised has come to us.
                children.kill_descendants(spared=supervisors)
        if host.fileno() in readable:
            request, descriptors, _, _ = socket.recv_fds(host, _LONGEST_MESSAGE, _MOST_DESCRIPTORS)
            if not request:
                break
            reports = socket.socket(fileno=descriptors[0])
            if pid := rules.fork(reports):
                supervisors.add(pid)
            elif pid == 0:
                host.close()
                session.supervise(rules, request, reports, descriptors[1:], notifier)
            reports.close()
            for descriptor in descriptors[1:]:
                os.close(descriptor)
        else:
            host_left_a_fork = any(it in readable for it in rules.host_end)

    with contextlib.suppress(ChildProcessError):
        for pid in supervisors:
            os.waitpid(pid, 0)
    if host_left_a_fork:
        # The fork holds the lifeline too, so the keeper would wait for it to end.
        with contextlib.suppress(BrokenPipeError):
            os.write(lifeline, b".")
    os._exit(0)
