#!/usr/bin/env python3
"""Measures recall on the labelled dev queries: data-search.py BINARY DATA_DIR.

Recall@k is the share of a query's gold tools among the first k hits, averaged over the queries.
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import mean

LEAST_RECALL_AT_5 = {"bfcl_live": 91, "metatool": 65, "seal_tools": 84}


def recall(gold: list[set[str]], hits: list[list[str]], k: int) -> float:
    pairs = zip(gold, hits, strict=True)
    return 100 * mean(len(wanted & set(found[:k])) / len(wanted) for wanted, found in pairs)


def main() -> int:
    binary, data = sys.argv[1:]
    failed = False
    for name, least in LEAST_RECALL_AT_5.items():
        folder = Path(data, "retrieval", name)
        tools, queries = folder / "tools.json", folder / "dev.jsonl"
        command = [binary, "search", "--tools", str(tools), "--queries", str(queries)]
        done = subprocess.run(command, capture_output=True, check=False)
        if done.returncode != 0:
            sys.exit(f"FAIL {' '.join(command)}: {done.stderr.decode()}")
        hits = [json.loads(line) for line in done.stdout.splitlines()]
        gold = [set(json.loads(line)["gold"]) for line in queries.read_bytes().splitlines()]
        at_1, at_5 = recall(gold, hits, 1), recall(gold, hits, 5)
        failed |= at_5 < least
        verdict = "FAIL" if at_5 < least else "ok"
        print(f"{verdict} {name}: recall@1 {at_1:.1f}, recall@5 {at_5:.1f} (at least {least})")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
