"""Answers the system calls that Landlock does not govern, for a session that has no namespaces.

A signal may go only to the session's own processes. A file's mode, times and length may change
only in its own folders. The script can change a path while we look at it, so those changes are made
here, on the file that was checked. See seccomp_unotify(2).
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import struct
from collections.abc import Iterator

from . import children
from .steps import LIBC

_RECEIVE, _SEND, _IS_VALID = 0xC0502100, 0xC0182101, 0x80082102
_REQUEST = struct.Struct("QIIiIQ6Q")
_RESPONSE = struct.Struct("QqiI")
_LET_IT_RUN = 1

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH = -100, 0x100, 0x1000
_LONGEST_PATH = 4096
_TWO_TIMES_BYTES = 32


def _int(register: int) -> int:
    return ctypes.c_int(register).value


class Broker:
    def __init__(self, listener: int, names: dict[int, str], folders: tuple[str, ...]) -> None:
        self._listener, self._names = listener, names
        self._folders = tuple(folder + "/" for folder in folders)
        self._id = self._caller = 0

    def answer(self) -> None:
        request = bytearray(_REQUEST.size)
        with contextlib.suppress(FileNotFoundError):  # The caller was interrupted, or has ended.
            fcntl.ioctl(self._listener, _RECEIVE, request)
            self._id, self._caller, _, number, _, _, *arguments = _REQUEST.unpack(request)
            try:
                failure, flags = 0, self._decide(self._names[number], *arguments[:5])
            except OSError as error:
                failure, flags = error.errno or errno.EPERM, 0
            except (OverflowError, ValueError):
                failure, flags = errno.EINVAL, 0
            fcntl.ioctl(self._listener, _SEND, _RESPONSE.pack(self._id, 0, -failure, flags))

    def _decide(self, name: str, a: int, b: int, c: int, d: int, e: int) -> int:
        match name:
            case "kill" | "tkill" | "tgkill":
                self._check_target(_int(a), may_be_group=name == "kill")
                return _LET_IT_RUN
            case "truncate":
                with self._own_file(_AT_FDCWD, a) as file:
                    os.truncate(file, b)
            case "chmod":
                self._change_mode(_AT_FDCWD, a, b)
            case "fchmod":
                self._change_mode(a, 0, b)
            case "fchmodat":
                self._change_mode(a, b, c)
            case "utimensat":
                times = self._read(c, _TWO_TIMES_BYTES).ljust(_TWO_TIMES_BYTES) if c else None
                with self._own_file(a, b, d) as file:
                    if LIBC.utimensat(_AT_FDCWD, file.encode(), times, 0) != 0:
                        raise OSError(ctypes.get_errno(), "utimensat")
            case _:
                # Files keep their owner. Programs that run as root expect no error for that.
                places = {
                    "chown": (_AT_FDCWD, a, 0),
                    "lchown": (_AT_FDCWD, a, _AT_SYMLINK_NOFOLLOW),
                    "fchown": (a, 0, 0),
                    "fchownat": (a, b, e),
                }
                with self._own_file(*places[name]):
                    pass
        return 0

    def _check_target(self, target: int, may_be_group: bool) -> None:
        """No group reaches outside, because the worker starts a process session of its own."""
        if may_be_group and target == 0:
            return
        for pid in children.descendants():
            with contextlib.suppress(ProcessLookupError):
                if may_be_group and target < -1 and os.getpgid(pid) == -target:
                    return
            if target > 0 and os.path.exists(f"/proc/{pid}/task/{target}"):
                return
        raise ProcessLookupError(errno.ESRCH, "not a process of this session")

    def _change_mode(self, folder: int, address: int, mode: int) -> None:
        with self._own_file(folder, address) as file:
            os.chmod(file, mode & 0o1777)

    @contextlib.contextmanager
    def _own_file(self, folder: int, address: int, flags: int = 0) -> Iterator[str]:
        """A path that stays with the file that the caller named, if that is the session's own."""
        caller, folder = f"/proc/{self._caller}/", _int(folder)
        start = caller + ("cwd" if folder == _AT_FDCWD else f"fd/{folder}")
        path = os.fsdecode(
            self._read(address, _LONGEST_PATH).partition(b"\0")[0] if address else b""
        )
        if address and not path and not flags & _AT_EMPTY_PATH:
            raise FileNotFoundError(errno.ENOENT, "the path is empty")
        if path.startswith("/proc/self/"):
            path = caller + path.removeprefix("/proc/self/")
        follow = os.O_NOFOLLOW if path and flags & _AT_SYMLINK_NOFOLLOW else 0

        descriptor = os.open(os.path.join(start, path) if path else start, os.O_PATH | follow)
        try:
            # The caller's process id is still its own.
            fcntl.ioctl(self._listener, _IS_VALID, struct.pack("Q", self._id))
            file = f"/proc/self/fd/{descriptor}"
            if not (os.readlink(file) + "/").startswith(self._folders):
                raise PermissionError(errno.EPERM, "not a file of this session")
            yield file
        finally:
            os.close(descriptor)

    def _read(self, address: int, size: int) -> bytes:
        with open(f"/proc/{self._caller}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, address)
