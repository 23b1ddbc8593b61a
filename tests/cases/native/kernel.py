import errno
import fcntl
import stat
import struct
import termios

CLONE_NEWUSER, PR_SET_DUMPABLE, PR_GET_NO_NEW_PRIVS = 0x10000000, 4, 39
IO_URING_SETUP, CLONE3, OPENAT2, NEWEST = 425, 435, 437, 600


def error_of(result):
    return ctypes.get_errno() if result == -1 else 0


# With no arguments, a kernel that ran these would say that they are invalid.
for number in (IO_URING_SETUP, CLONE3, OPENAT2, NEWEST):
    assert error_of(libc.syscall(number, 0, 0, 0, 0)) == errno.ENOSYS, number
for name in ("chroot", "setns", "memfd_create", "shmget", "process_vm_readv"):
    assert error_of(getattr(libc, name)(0, 0, 0, 0, 0, 0)) == errno.ENOSYS, name
assert error_of(libc.unshare(CLONE_NEWUSER)) and error_of(libc.ptrace(0, 0, 0, 0))
assert error_of(libc.mount(0, 0, 0, 0, 0)) == errno.EPERM
assert error_of(libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)) == errno.EPERM
assert fails(fcntl.ioctl, 1, termios.TIOCSTI, b"x") and fails(os.mknod, "null", stat.S_IFCHR, 259)

capabilities = ctypes.create_string_buffer(b"\1" * 24, 24)
assert libc.capget(struct.pack("II", 0x20080522, 0), capabilities) == 0
assert capabilities.raw == bytes(24) and libc.prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1

# The kernel gives root's programs their capabilities back at an exec, unless it is stopped.
CAPABILITIES = f"""
import ctypes
found = ctypes.create_string_buffer(24)
assert ctypes.CDLL(None).capget({struct.pack("II", 0x20080522, 0)}, found) == 0
print(any(found.raw))
"""
assert subprocess.check_output([sys.executable, "-c", CAPABILITIES]) == b"False\n"
