#!/usr/bin/env python3
"""Writes the profile that the wasm image is optimised by, from the scripts in `training/`.

    TOOLCELL_COUNTING_IMAGE=1 pip install .
    benches/profile_guest.py

Run it when CPython or a `.wat` file changes. A stale profile costs speed and nothing else. The
scripts are not those of the benchmarks, which would then flatter it.
"""

import asyncio
import math
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from speed_tools import TOOLS

import toolcell

HERE = Path(__file__).parent
PROFILE = HERE.parent / "runtime/guest/build/fuse/profile.txt"
HEADER = "# Written by benches/profile_guest.py. profile.rs describes the format.\n"

# Short scripts are run often enough for the work around a cell to count.
REPEATS = {"calls": 150, "small": 1000}
# As in `counting.rs`.
PART_BYTES = 8 << 20
SAVE = "import os\nwith open('counters', 'wb') as file:\n    os.fsync(file)"

LEAST_BLOCKS_RUN = 20_000
LEAST_TARGET_RUNS = 5_000
LEAST_TARGET_SHARE = 0.15


async def train() -> bytes:
    async with toolcell.Runtime().session(TOOLS) as session:
        for script in sorted(HERE.glob("training/*.py")):
            for _ in range(REPEATS.get(script.stem, 1)):
                result = await session.run(script.read_text())
                if result.return_code:
                    raise SystemExit(f"{script.name} failed:\n{result.text}")
        await session.run(SAVE)
        return await session.read_file("counters")


def level(runs: int) -> str:
    return chr(ord("0") + (round(2 * math.log2(runs)) + 1 if runs else 0))


def profile_lines(counters: bytes) -> Iterator[str]:
    names = [line.split(" ") for line in counters[:PART_BYTES].rstrip(b"\0").decode().splitlines()]
    slots = {int(words[1]): words[2] for words in names if words[0] == "slot"}
    blocks = memoryview(counters[PART_BYTES : 2 * PART_BYTES]).cast("Q")
    targets: dict[int, Counter[str]] = defaultdict(Counter)
    for call, slot, runs in struct.iter_unpack("<IIQ", counters[2 * PART_BYTES :]):
        targets[call][slots.get(slot, "")] += runs

    first_block, first_call = 0, 1
    for _, block_count, call_count, name in (it for it in names if it[0] == "function"):
        own = blocks[first_block : first_block + int(block_count)]
        words = [name, "".join(map(level, own))]
        for call in range(int(call_count)):
            seen = targets[first_call + call]
            least = max(LEAST_TARGET_RUNS, LEAST_TARGET_SHARE * seen.total())
            usual = [(target, runs) for target, runs in seen.most_common(3) if runs >= least]
            words += [f"{call}:{target}:{level(runs)}" for target, runs in usual]
        first_block, first_call = first_block + len(own), first_call + int(call_count)
        if sum(own) >= LEAST_BLOCKS_RUN:
            yield " ".join(words) + "\n"


if __name__ == "__main__":
    if not (saved := asyncio.run(train())):
        raise SystemExit("toolcell was not built with TOOLCELL_COUNTING_IMAGE=1")
    PROFILE.write_text(HEADER + "".join(sorted(profile_lines(saved))))
