#!/usr/bin/env python3
"""Checks that a script recorded on Anthropic's service prints the same bytes here.

Usage: data-dice.py BINARY DATA_DIR
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROLL_DIE = {
    "name": "rollDie",
    "input_schema": {"type": "object", "properties": {"player": {"type": "string"}}},
}


def main(binary: str, data: str) -> int:
    recording = Path(data, "recordings/ptc-dice-stream.chunks.txt").read_bytes()
    events = [json.loads(line) for line in recording.splitlines() if line.strip()]
    pieces = (event.get("delta", {}).get("partial_json", "") for event in events)
    code = json.loads("".join(pieces))["code"]
    blocks = []
    for event in events:
        if event["type"] == "message_start":
            blocks += event["message"]["content"]
        elif event["type"] == "content_block_start":
            blocks.append(event["content_block"])
    inputs = [block["input"] for block in blocks if block["type"] == "tool_use"]
    (recorded,) = (b["content"] for b in blocks if b["type"] == "code_execution_tool_result")

    # The recording has no requests, so the tool's results are read off what the script printed.
    rolls = re.findall(r"rolls: (\d)", recorded["stdout"])
    replies = [{"tool": "rollDie", "result": roll} for roll in rolls]

    with tempfile.TemporaryDirectory() as folder:
        command = [binary, "run", "-", "--convention", "hosted", "--json"]
        for flag, value in {"tools": [ROLL_DIE], "replies": replies}.items():
            Path(folder, flag).write_text(json.dumps(value))
            command += [f"--{flag}", str(Path(folder, flag))]
        done = subprocess.run(command, input=code.encode(), stdout=subprocess.PIPE, check=True)
    result = json.loads(done.stdout)

    pairs = {key: (result[key], recorded[key]) for key in ("stdout", "stderr", "return_code")}
    pairs["calls"] = ([call["input"] for call in result["calls"]], inputs)
    faults = [
        f"{key}: {got!r}, recorded {want!r}" for key, (got, want) in pairs.items() if got != want
    ]
    size = len(recorded["stdout"].encode())
    print("\n".join(faults) or f"dice: the same {len(inputs)} calls and {size} bytes of stdout")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
