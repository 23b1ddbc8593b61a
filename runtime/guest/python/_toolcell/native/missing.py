"""What the jail refuses names what to use. The kernel enforces; this only explains."""

import socket
import traceback

from .. import advice

_PACKAGES = "This Python does not have it, and packages cannot be installed."


def advice_for(error: BaseException) -> str | None:
    if isinstance(error, ModuleNotFoundError):
        return f"{_PACKAGES} Tools are already globals."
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
