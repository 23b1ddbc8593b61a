"""Sees to it that what a script wrote reaches the host, however the script ends."""

import builtins
import contextlib
import functools
import io
import sys
import weakref
from typing import Any

_streams: dict[str, io.TextIOWrapper] = {}
_opened: weakref.WeakSet[Any] = weakref.WeakSet()
_SETTINGS: dict[str, Any] = {
    "encoding": "utf-8",
    "errors": "backslashreplace",
    "write_through": True,
}


class _Output(io.FileIO):
    def close(self) -> None:
        """Logging handlers and later cells still hold it."""

    def seekable(self) -> bool:
        """Not for asking the descriptor, which is another one in a fork server."""
        return False


class _StandsForItsBase(type):
    def __instancecheck__(cls, instance: object) -> bool:
        base = cls.__base__ if cls is _TextIOWrapper else None
        return isinstance(instance, base) if base else super().__instancecheck__(instance)


class _TextIOWrapper(io.TextIOWrapper, metaclass=_StandsForItsBase):  # type: ignore[metaclass]
    """Scripts wrap `sys.stdout.buffer` to set its encoding. That must not start buffering."""

    def __init__(self, buffer: Any, *args: Any, **options: Any) -> None:
        super().__init__(buffer, *args, **options)
        if isinstance(buffer, _Output):
            self.reconfigure(write_through=True)


def install() -> None:
    vars(io)["TextIOWrapper"] = _TextIOWrapper
    plain_open = io.open

    @functools.wraps(plain_open)
    def remembering_open(*args: Any, **options: Any) -> Any:
        file = plain_open(*args, **options)
        _opened.add(file)
        return file

    # As a class attribute the real one is not bound as a method, so neither is this.
    builtins.open = io.open = staticmethod(remembering_open)


def flush_files() -> None:
    """CPython flushes files that were left open as it exits, and a session never does."""
    if _opened:
        for file in list(_opened):
            with contextlib.suppress(OSError, ValueError):
                file.flush()


def restore() -> None:
    """Flushes the script's streams and puts back unbuffered ones, whose output survives a kill."""
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        current, ours = getattr(sys, name, None), _streams.get(name)
        if current is not ours:
            with contextlib.suppress(Exception):  # The script may have put anything there.
                current.flush()  # type: ignore[union-attr]
        if ours is None or ours.buffer is None:
            ours = _streams[name] = _TextIOWrapper(_Output(descriptor, "w"), **_SETTINGS)
            setattr(sys, f"__{name}__", ours)
        elif (ours.encoding, ours.write_through) != ("utf-8", True):
            ours.reconfigure(**_SETTINGS)
        setattr(sys, name, ours)
