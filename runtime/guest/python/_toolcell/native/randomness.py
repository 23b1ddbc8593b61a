"""Every session is a copy of the fork server, and so are the random generators that it made."""

import ctypes
import functools
import gc
import os
import random
import sys
from collections.abc import Callable
from typing import Any


def find_seeders() -> list[Callable[[], object]]:
    """For each generator that exists now, a function that gives it fresh entropy."""
    seeders: list[Callable[[], object]] = [functools.partial(_seed_c, ctypes.CDLL(None).srandom)]
    numpy: Any = sys.modules.get("numpy.random")
    for found in gc.get_objects():
        kind = type(found)
        if issubclass(kind, random.Random):
            # The one behind `random.random` is reseeded first, and at each fork.
            if found is not vars(random)["_inst"]:
                seeders.append(found.seed)
        elif numpy and issubclass(kind, numpy.BitGenerator):
            seeders.append(functools.partial(_seed_bit_generator, found))
        elif numpy and issubclass(kind, numpy.RandomState):
            seeders.append(functools.partial(_forget_spare_normal, found))
    if torch := sys.modules.get("torch"):
        seeders.append(torch.seed)
    return seeders


def _seed_c(srandom: Callable[[int], object]) -> None:
    srandom(int.from_bytes(os.urandom(4), "little"))


def _seed_bit_generator(generator: Any) -> None:
    """In place, because generators hold its address. Spawning from it starts afresh too."""
    generator.__init__()


def _forget_spare_normal(legacy: Any) -> None:
    """It draws normal numbers in pairs, and keeps the second."""
    state = legacy.get_state(legacy=False)
    if state["has_gauss"]:
        legacy.standard_normal()
