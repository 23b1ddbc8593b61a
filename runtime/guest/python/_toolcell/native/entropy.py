"""The entropy that Python-level code sees, which comes from the seed of its cell."""

import hashlib
import itertools
import os
import posix
import random
import uuid
from os import urandom as _real
from typing import Any

from .builtin import like

# None in the fork server.
_seed: bytes | None = None
_draws = itertools.count()
_for_child = b""


def seed(chosen: bytes) -> None:
    global _seed, _draws
    _seed, _draws = chosen, itertools.count()


def urandom(size: int, /) -> bytes:
    if _seed is None or size <= 0:
        return _real(size)
    return hashlib.shake_256(_seed + next(_draws).to_bytes(8)).digest(int(size))


def _draw_for_child() -> None:
    global _for_child
    _for_child = urandom(16)


def _seed_child() -> None:
    if _seed is not None:
        seed(_for_child)
        random.seed()


def install() -> None:
    seed_generator, replacement = random.Random.seed, like(_real, urandom)

    def seed_from_entropy(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed_generator(self, int.from_bytes(urandom(32)) if a is None else a, version)

    random.Random.seed = seed_from_entropy  # type: ignore[method-assign]
    vars(random).update(_urandom=urandom, seed=vars(random)["_inst"].seed)
    for module in (os, posix):
        vars(module)["urandom"] = replacement
        vars(module)["getrandom"] = lambda size, flags=0: urandom(size)
    # Without the C library's help, `uuid1` is made of our clock and our entropy.
    vars(uuid).update(_generate_time_safe=None, _has_stable_extractable_node=False)
    os.register_at_fork(before=_draw_for_child, after_in_child=_seed_child)
