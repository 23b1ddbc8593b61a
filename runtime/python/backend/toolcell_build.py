"""The build backend: maturin's, with a manylinux tag and the compiled interpreter in each wheel.

The module that maturin has just built does the compiling, so wasmtime is not built a second time
for a build script.
"""

import base64
import hashlib
import importlib.util
import os
import platform
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import maturin
from maturin import (
    build_editable,
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

# Otherwise maturin warns that pip will not use it.
os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    arguments = with_portable_tag(maturin.get_maturin_pep517_args(config_settings))
    settings = {**(config_settings or {}), "maturin.build-args": arguments}
    name: str = maturin.build_wheel(wheel_directory, settings, metadata_directory)
    try:
        add_interpreter(Path(wheel_directory, name))
    except ImportError as error:
        # The wheel is for another kind of machine, where it will compile at its first run.
        print(f"warning: {name} has no compiled interpreter: {error}", file=sys.stderr)
    return name


def with_portable_tag(arguments: list[str]) -> list[str]:
    """Left to itself, maturin's backend tags a wheel `linux`, which an index refuses."""
    is_chosen = any(word.startswith(("--compatibility", "--manylinux")) for word in arguments)
    # A musllinux wheel must hold a copy of libgcc, and making one needs patchelf.
    if is_chosen or platform.libc_ver()[0] != "glibc":
        return arguments
    # With no value, it picks the oldest manylinux that the module fits.
    return ["--compatibility", *arguments]


def add_interpreter(wheel: Path) -> None:
    with tempfile.TemporaryDirectory(dir=wheel.parent) as folder:
        draft = Path(folder, wheel.name)
        with ZipFile(wheel) as old, ZipFile(draft, "w") as new:
            [module] = (
                entry
                for entry in old.infolist()
                if entry.filename.startswith("toolcell/_native.") and entry.filename.endswith(".so")
            )
            compiled = precompile(Path(old.extract(module, folder)))
            code = compiled.read_bytes()
            added = ZipInfo(f"toolcell/{compiled.name}", module.date_time)
            added.external_attr = 0o100644 << 16
            # First, since the metadata should end the archive.
            new.writestr(added, code, ZIP_DEFLATED)
            for entry in old.infolist():
                content = old.read(entry)
                if entry.filename.endswith(".dist-info/RECORD"):
                    content = record_line(added.filename, code) + content
                new.writestr(entry, content)
        draft.replace(wheel)


def precompile(module: Path) -> Path:
    # Loaded alone, because the rest of the package needs its dependencies.
    spec = importlib.util.spec_from_file_location("toolcell._native", module)
    if spec is None or spec.loader is None:
        raise ImportError(f"this Python cannot load {module.name}")
    native = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(native)
    return Path(native.precompile(str(module.parent)))


def record_line(name: str, content: bytes) -> bytes:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n".encode()
