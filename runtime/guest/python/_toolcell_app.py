"""The module that componentize-py imports while it bakes the image."""

import sys

sys.dont_write_bytecode = True

import wit_world  # type: ignore[import-not-found]  # noqa: E402

from _toolcell import cell  # noqa: E402
from _toolcell.wasm import snapshot  # noqa: E402


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    def run(self) -> None:
        cell.serve()


snapshot.prepare()
