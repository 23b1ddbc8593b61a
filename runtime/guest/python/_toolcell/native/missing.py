"""What the jail refuses names what to use. The kernel enforces; this only explains."""

import socket
import tempfile
import traceback

from .. import advice

_PACKAGES = "This Python does not have it, and packages cannot be installed."
_MANAGER = (
    "multiprocessing.Manager needs a socket, which the sandbox lacks. "
    "Return results from a Pool, or use multiprocessing.Queue, Value or Array."
)


def advice_for(error: BaseException) -> str | None:
    if isinstance(error, ModuleNotFoundError):
        return f"{_PACKAGES} Tools are already globals."
    is_in_tmp = isinstance(error, PermissionError) and str(error.filename).startswith("/tmp/")
    if is_in_tmp and tempfile.tempdir != "/tmp":
        return "There is no /tmp to write in. Use a relative path, or the module tempfile."
    # The manager's own process is refused its socket, and the script only sees that process end.
    if isinstance(error, EOFError) and any(
        frame.f_code.co_qualname == "BaseManager.start"
        for frame, _ in traceback.walk_tb(error.__traceback__)
    ):
        return _MANAGER
    # Libraries wrap the socket's error in their own.
    seen = []
    cause: BaseException | None = error
    while cause is not None and cause not in seen:
        frames = traceback.walk_tb(cause.__traceback__)
        is_from_socket = any(frame.f_code.co_filename == socket.__file__ for frame, _ in frames)
        if isinstance(cause, socket.gaierror) or (
            isinstance(cause, PermissionError) and is_from_socket
        ):
            return advice.NETWORK
        seen.append(cause)
        cause = cause.__cause__ or cause.__context__
    return None
