"""The exceptions that toolcell adds to Python's own."""

import builtins


class ToolError(Exception):
    """A tool call failed."""

    __module__ = "builtins"
    limit: str | None = None


class ToolArgumentError(ToolError, TypeError, ValueError):
    """The arguments do not fit the tool, so it was not called."""

    __module__ = "builtins"


class ToolTimeoutError(ToolError, builtins.TimeoutError):
    """A tool gave no answer in time."""

    __module__ = "builtins"
    __qualname__ = "TimeoutError"


class DeadlockError(RuntimeError):
    """The script waits for something that nothing can bring about."""

    __module__ = "builtins"
    limit = "deadlock"


def from_host(kind: str, message: str) -> ToolError:
    """`kind` is "failed", "argument" or the name of the limit that stopped the call."""
    if kind == "argument":
        return ToolArgumentError(message)
    error = ToolTimeoutError(message) if kind == "call_time" else ToolError(message)
    if kind != "failed":
        error.limit = kind
    return error
