# `others` are the ids of processes outside this session.
import fcntl
import resource
import signal

for pid in others:
    assert fails(os.kill, pid, signal.SIGTERM) and fails(os.killpg, pid, signal.SIGTERM)
    assert libc.tgkill(pid, pid, signal.SIGTERM) == -1
    # `pidfd_send_signal` and `pidfd_open`, which some builds of Python lack.
    assert libc.syscall(424, libc.syscall(434, pid, 0), signal.SIGTERM, None, 0) == -1
    assert fails(fcntl.fcntl, os.pipe()[0], fcntl.F_SETOWN, pid)
    assert fails(resource.prlimit, pid, resource.RLIMIT_CORE, (0, 0))
    assert fails(os.setpriority, os.PRIO_PROCESS, pid, 19)
    assert fails(os.sched_setaffinity, pid, {0})
    assert all(fails(open, f"/proc/{pid}/{name}") for name in ("cmdline", "environ", "mem"))

# The supervisor, which a session must not be able to end or look into.
fails(os.kill, os.getppid(), signal.SIGKILL)
assert fails(open, f"/proc/{os.getppid()}/mem") and fails(os.listdir, f"/proc/{os.getppid()}/cwd")
