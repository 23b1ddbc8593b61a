"""A session's two first processes: the supervisor, and the worker that it starts in the jail."""

import contextlib
import ctypes
import json
import os
import select
import signal
import socket
from collections.abc import Callable
from typing import Any, NoReturn

from . import broker, children, steps


class Rules:
    """What all sessions have in common, made ready once."""

    def __init__(
        self,
        settings: dict[str, Any],
        serve: Callable[[int], object],
        preloaded: set[int],
        host_end: list[int],
    ) -> None:
        number, flags = settings["clone"]
        self._clone = [ctypes.c_long(it) for it in (number, flags | signal.SIGCHLD, 0, 0, 0, 0)]
        self.confine = steps.parse(settings["confine"])
        self.broker = settings["broker"] and steps.Step(**settings["broker"])
        self.brokered = {int(number): name for number, name in settings["brokered"].items()}
        self.filters = steps.parse(settings["filters"])
        self.serve = serve
        self.preloaded_descriptors = preloaded - {0, 1, 2}
        self.host_end = host_end

    def fork(self, reports: socket.socket) -> int | None:
        """As `os.fork`, which cannot make a process namespace without forking once more."""
        pid: int = steps.LIBC.syscall(*self._clone)
        if pid < 0:
            report(reports, failed=f"cannot start a session: {os.strerror(ctypes.get_errno())}")
            return None
        if pid:
            report(reports, forked=pid)
        return pid


def report(reports: socket.socket, **message: object) -> None:
    with contextlib.suppress(OSError):  # The host has gone, which the next read finds.
        reports.send(json.dumps(message).encode())


def supervise(
    rules: Rules, message: bytes, reports: socket.socket, descriptors: list[int], notifier: int
) -> NoReturn:
    """Stays outside the jail, and ends all that is in it when the worker or the host is gone."""
    code = -signal.SIGKILL.value
    try:
        request = json.loads(message)
        steps.run(steps.parse(request["prepare"]))
        children.adopt_orphans()
        ours, theirs = socket.socketpair()
        worker = os.fork()
        if worker == 0:
            ours.detach()
            _work(rules, request, reports, theirs, *descriptors)
        theirs.close()
        for descriptor in descriptors:
            os.close(descriptor)
        listeners = socket.recv_fds(ours, 1, 1)[1] if rules.broker else []
        folders = request["working"], request["temporary"], request["transferred"]
        brokers = {it: broker.Broker(it, rules.brokered, folders) for it in listeners}
        code = _watch(worker, reports, notifier, brokers, rules.host_end)
    except BaseException as error:
        report(reports, failed=str(error))
    finally:
        try:
            children.end_all()
            report(reports, ended=code)
        finally:
            os._exit(0)


def _watch(
    worker: int,
    reports: socket.socket,
    notifier: int,
    brokers: dict[int, broker.Broker],
    host_end: list[int],
) -> int:
    watched = select.poll()
    for descriptor in (reports.fileno(), notifier, *brokers, *host_end):
        watched.register(descriptor, select.POLLIN)
    while True:
        for descriptor, events in watched.poll():
            if descriptor == notifier:
                if (code := children.collect(notifier).get(worker)) is not None:
                    return code
            elif descriptor in host_end:
                return -signal.SIGKILL
            elif descriptor not in brokers:
                if not (number := reports.recv(16)):
                    return -signal.SIGKILL
                os.kill(worker, int(number))
            elif events & select.POLLIN:
                brokers[descriptor].answer()
            else:
                watched.unregister(descriptor)


def _work(
    rules: Rules,
    request: dict[str, Any],
    reports: socket.socket,
    supervisor: socket.socket,
    channel: int,
    stdout: int,
    stderr: int,
    ruleset: int = -1,
) -> NoReturn:
    try:
        try:
            null = os.open(os.devnull, os.O_RDWR)
            # What preloaded modules opened is taken away, and the numbers stay in use.
            for descriptor in (0, *rules.preloaded_descriptors):
                os.dup2(null, descriptor, inheritable=descriptor == 0)
            os.dup2(stdout, 1)
            os.dup2(stderr, 2)
            os.set_inheritable(channel, False)
            os.chdir(request["working"])
            os.environ.update(HOME=request["temporary"], TMPDIR=request["temporary"])
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal.pthread_sigmask(signal.SIG_SETMASK, [])

            steps.run(rules.confine, ruleset)
            steps.run(steps.parse(request["limit"]))
            if rules.broker:
                socket.send_fds(supervisor, [b"."], [rules.broker.run()])
            steps.run(rules.filters)
        except Exception as error:
            report(reports, failed=str(error))
            raise
        report(reports, ready=0)
        reports.detach()
        supervisor.detach()
        _close_all_but({0, 1, 2, channel, *rules.preloaded_descriptors})
        rules.serve(channel)
    finally:
        os._exit(1)


def _close_all_but(kept: set[int]) -> None:
    ends = sorted(kept)
    for low, high in zip(ends, [*ends[1:], 1024], strict=True):
        if low + 1 < high:
            os.closerange(low + 1, high)
