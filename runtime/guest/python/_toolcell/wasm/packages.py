"""Lets scripts import the host's packages, and explains why a compiled one cannot load."""

import os
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import FileFinder, SourceFileLoader

from . import missing

_FOLDER = "/packages"
_COMPILED = (".so", ".pyd")
_NEEDS_NATIVE = "which the wasm engine cannot load: it needs the native engine (--engine native)"


def _source_finder(folder: str) -> FileFinder:
    if not (folder + "/").startswith(_FOLDER + "/"):
        raise ImportError("not one of the host's packages")
    return FileFinder(folder, (SourceFileLoader, [".py"]))


class _ExplainsExtensions:
    """Asked last, so a package that has the same module in Python uses that."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> None:
        start = name.rpartition(".")[2] + "."
        for folder in filter(os.path.isdir, [_FOLDER] if path is None else path):
            if any(it.startswith(start) and it.endswith(_COMPILED) for it in os.listdir(folder)):
                message = f"{name} is a compiled extension, {_NEEDS_NATIVE}"
                raise ModuleNotFoundError(message, name=name)


def _is_compiled(package: str) -> bool:
    folders = os.walk(f"{_FOLDER}/{package}")
    return any(name.endswith(_COMPILED) for _, _, names in folders for name in names)


def advice_for(error: BaseException) -> str | None:
    if not os.path.isdir(_FOLDER):
        return missing.advice_for(error)
    if _NEEDS_NATIVE in str(error):
        return None
    # A package may fail on something else that it lacks, or put the failure in its own words.
    if isinstance(error, ImportError):
        for frame, _ in traceback.walk_tb(error.__traceback__):
            file = frame.f_code.co_filename
            if file.startswith(_FOLDER + "/") and _is_compiled(package := file.split("/")[2]):
                return f"{package} has compiled extensions, {_NEEDS_NATIVE}."
    hint = missing.advice_for(error)
    return hint and hint.replace(missing._PACKAGES, "The sandbox lacks it, and cannot install it.")


def install() -> None:
    """Part of the image, so that a session's start costs nothing. The folder may be absent."""
    sys.path.append(_FOLDER)
    sys.path_hooks.insert(0, _source_finder)
    sys.meta_path.append(_ExplainsExtensions())
