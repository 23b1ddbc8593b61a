"""Keeps the standard library and time zones in the image: their files exist only in the bake."""

import importlib.machinery
import io
import marshal
import sys
import zlib
import zoneinfo
import zoneinfo._common
from collections.abc import Sequence
from pathlib import Path
from types import CodeType, ModuleType

_LIBRARY = Path("/python")
_ZONES = Path("/0/zones")

# These need a terminal, a screen, processes or a compiler.
_LEFT_OUT = """
    __phello__ antigravity ctypes curses ensurepip idlelib multiprocessing site-packages tkinter
    turtle turtledemo venv
"""

_modules: dict[str, tuple[str, bytes]] = {}
_zones: dict[str, bytes] = {}


class _Importer:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in _modules:
            return None
        origin = _modules[name][0]
        is_package = origin.endswith("/__init__.py")
        spec = importlib.machinery.ModuleSpec(name, self, origin=origin, is_package=is_package)  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def get_code(self, name: str) -> CodeType:
        code: CodeType = marshal.loads(zlib.decompress(_modules[name][1]))
        return code

    def exec_module(self, module: ModuleType) -> None:
        exec(self.get_code(module.__name__), vars(module))


def _open_zone(key: str) -> io.BytesIO:
    if key not in _zones:
        raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
    return io.BytesIO(_zones[key])


def install() -> None:
    for path in sorted(_LIBRARY.rglob("*.py")):
        parts = path.relative_to(_LIBRARY).with_suffix("").parts
        if parts[0] not in _LEFT_OUT.split():
            code = compile(path.read_bytes(), str(path), "exec", dont_inherit=True)
            _modules[".".join(parts).removesuffix(".__init__")] = (
                str(path),
                zlib.compress(marshal.dumps(code)),
            )
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), _Importer())

    for path in sorted(_ZONES.rglob("*")):
        if path.is_file():
            _zones[str(path.relative_to(_ZONES))] = path.read_bytes()
    zoneinfo.reset_tzpath([])
    zoneinfo._common.load_tzdata = _open_zone  # type: ignore[assignment]
    zoneinfo.available_timezones = lambda: set(_zones)
