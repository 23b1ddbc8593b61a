"""Lists folders by name.

The kernel's order depends on the file system and on the order in which the files were made. Both
change in a restore, so a script that calls a tool for each file would not replay.
"""

import os
import posix
import sys
from os import listdir as _real_listdir
from os import scandir as _real_scandir
from typing import Any, Self

from .builtin import like


class _Entries:
    """What `os.scandir` returns."""

    def __init__(self, entries: list[os.DirEntry[Any]]) -> None:
        self._rest = iter(entries)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> os.DirEntry[Any]:
        return next(self._rest)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._rest = iter([])


def _listdir(path: Any = None) -> list[Any]:
    return sorted(_real_listdir(path))


def _scandir(path: Any = None) -> _Entries:
    with _real_scandir(path) as entries:
        return _Entries(sorted(entries, key=lambda entry: entry.name))


def install() -> None:
    listdir, scandir = like(_real_listdir, _listdir), like(_real_scandir, _scandir)
    for module in (os, posix):
        vars(module).update(listdir=listdir, scandir=scandir)
    os.supports_fd.update([listdir, scandir])
    # In 3.13, `Path.glob` uses the function that `glob` found when it was imported.
    globber: Any = getattr(sys.modules.get("glob"), "_StringGlobber", None)
    if getattr(globber, "scandir", None) is _real_scandir:
        globber.scandir = scandir
