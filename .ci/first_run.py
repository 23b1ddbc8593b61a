"""Runs the budget example with a command, from an empty cache, and compares the runs' times."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXPECTED = """\
Engineer 04 (staff) spent $9,481.36 of $8,000
Engineer 11 (staff) spent $10,120.07 of $8,000
Engineer 17 (staff) spent $9,348.70 of $8,000
"""
LATER_RUNS = 5


def timed(command: list[str], cache: str) -> tuple[float, str]:
    """The milliseconds that it took, and its stderr."""
    environment = {**os.environ, "TOOLCELL_CACHE_DIR": cache}
    start = time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    elapsed = time.perf_counter() - start
    if done.returncode != 0 or done.stdout != EXPECTED:
        sys.exit(f"{command} gave {done.returncode}, and printed:\n{done.stdout}{done.stderr}")
    return elapsed * 1000, done.stderr


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("label")
    parser.add_argument(
        "expected",
        choices=["mapped", "unpacked", "compiled"],
        help="how the first run should get its interpreter",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as cache:
        first, said = timed(args.command, cache)
        is_cached = any(Path(cache).iterdir())
        later = statistics.median(timed(args.command, cache)[0] for _ in range(LATER_RUNS))
    found = "compiled" if "compiling" in said else "unpacked" if is_cached else "mapped"
    if found != args.expected or (said and found != "compiled"):
        sys.exit(f"{args.label}: the interpreter was not {args.expected}.\n{said}")
    print(f"{args.label}: first run {first:.0f} ms, later {later:.0f} ms, {first / later:.1f}x")


if __name__ == "__main__":
    main()
