#!/usr/bin/env python3
"""Runs the token harness on real catalogs and conversations: data-tokens.py BINARY DATA_DIR.

Prints the figures that docs/token-savings.md publishes, and checks the harness's reading of the
files against counts that are made here.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any


def bench(binary: str, option: str, file: Path) -> Any:
    command = [binary, "bench", "tokens", "--json", option, str(file)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    if done.returncode != 0:
        sys.exit(f"FAIL {' '.join(command)}: {done.stderr}")
    return json.loads(done.stdout)


def require(holds: bool, claim: str) -> None:
    if not holds:
        sys.exit(f"FAIL {claim}")


def check_catalog(binary: str, file: Path) -> None:
    tools = json.loads(file.read_text(encoding="utf-8"))
    report = bench(binary, "--tools", file)["definitions"][0]
    direct, search, code = (report["modes"][mode] for mode in ("direct", "search", "code"))
    print(
        f"{file.stem}: {report['tools']} tools; tokens in each request: "
        f"{direct['definition_tokens']} direct, {code['definition_tokens']} as Python, "
        f"{search['definition_tokens']} with search; over three turns search changes tokens by "
        f"{-search['saving']:+.1%} and warm-cache cost by "
        f"{search['cost_warm'] / direct['cost_warm'] - 1:+.0%}"
    )
    require(report["tools"] == len(tools), f"{file.stem}: every tool is counted")
    sent = [{key: tool[key] for key in ("name", "description", "input_schema")} for tool in tools]
    size = len(json.dumps(sent, separators=(",", ":"), ensure_ascii=False).encode())
    require(3.5 < size / direct["definition_tokens"] < 5.5, f"{file.stem}: 4 or 5 bytes a token")
    require(len(tools) < 100 or search["saving"] >= 0.85, f"{file.stem}: search saves 85%")


def check_conversations(binary: str, file: Path) -> None:
    conversations = json.loads(file.read_text(encoding="utf-8"))
    messages = [message for conversation in conversations for message in conversation["traj"]]
    report = bench(binary, "--transcripts", file)["transcripts"]
    total, bound = report["input_tokens"] + report["output_tokens"], report["upper_bound"]["code"]
    shares = ", ".join(f"{kind} {it / total:.1%}" for kind, it in report["tokens_by_kind"].items())
    print(f"{file.stem}: {report['conversations']} conversations, {total} tokens: {shares}")
    print(
        f"upper bound for code: {bound['saving']:.1%} of tokens, "
        f"{1 - bound['cost_warm'] / report['cost_warm']:.1%} of warm-cache cost, "
        f"{report['turns']} turns down to {bound['turns']}; it exceeds the cost of the prompt in "
        f"{report['conversations_where_code_could_pay']} conversations"
    )
    results = Counter(message["name"] for message in messages if message["role"] == "tool")
    require(report["conversations"] == len(conversations), "every conversation is read")
    require(report["turns"] == sum(it["role"] == "assistant" for it in messages), "turns agree")
    calls = sum(len(message.get("tool_calls") or []) for message in messages)
    require(report["tool_calls"] == calls, "calls agree")
    by_tool = {name: tool["results"] for name, tool in report["results_by_tool"].items()}
    require(by_tool == results, "results agree, tool by tool")
    require(sum(report["tokens_by_kind"].values()) == total, "the kinds add up to the total")
    results_share = report["tokens_by_kind"]["tool_results"] / total
    require(results_share <= bound["saving"] < 1, "the bound covers at least every result")


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    binary, data = sys.argv[1], Path(sys.argv[2])
    catalogs = sorted((data / "catalogs").glob("*.json"))
    require(bool(catalogs), f"there are catalogs in {data}")
    for file in catalogs:
        check_catalog(binary, file)
    check_conversations(binary, data / "tasks/tau_bench/airline/gpt-4o-airline.json")


if __name__ == "__main__":
    main()
