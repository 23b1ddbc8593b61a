"""The official TypeScript SDK, driven by tests/node/gateway.mjs."""

import json
import subprocess
from pathlib import Path

import pytest

from .upstream import call, code, results, text

NODE = Path(__file__).resolve().parents[2] / "node"


def search_then_mixed_turn(request):
    if not results(request):
        return [text("Searching."), call("tool_search_tool_bm25", {"query": "stock"})]
    if len(results(request)) == 1:
        script = "print(sum(map(int, await asyncio.gather(*(stock({'key': k}) for k in 'ab')))))"
        return [call("weather", {"key": "Oslo"}), code(script)]
    return [text(" ".join(results(request)[1:]))]


def test_the_typescript_sdk(gateway, upstream):
    if not (NODE / "node_modules/@anthropic-ai/sdk").is_dir():
        pytest.skip("run `npm install` in tests/node")
    upstream.decide = search_then_mixed_turn
    done = subprocess.run(
        ["node", NODE / "gateway.mjs", gateway.url], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    runs = json.loads(done.stdout)
    assert runs["create"] == runs["stream"]
    assert [[block["type"] for block in reply["content"]] for reply in runs["create"]] == [
        ["text", "server_tool_use", "tool_search_tool_result", "tool_use", "server_tool_use"],
        ["tool_use", "tool_use"],
        ["code_execution_tool_result", "text"],
    ]
    assert runs["create"][-1]["content"][-1]["text"] == runs["runner"] == "sunny 42\n"
