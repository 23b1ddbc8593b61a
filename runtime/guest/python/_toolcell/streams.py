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


def install() -> None:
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
        try:
            if current is not None:
                current.flush()
        except Exception:
            pass  # The script closed or broke it.
        # Freeing the script's wrapper closes the file under it, so that comes before the check.
        setattr(sys, name, ours)
        del current
        if not _is_usable(ours):
            raw = io.FileIO(descriptor, "w", closefd=False)
            ours = _streams[name] = io.TextIOWrapper(
                raw, "utf-8", "backslashreplace", write_through=True
            )
            setattr(sys, name, ours)
            setattr(sys, f"__{name}__", ours)


def _is_usable(stream: io.TextIOWrapper | None) -> bool:
    return stream is not None and stream.buffer is not None and not stream.closed
