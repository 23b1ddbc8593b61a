"""An MCP server that starts at once, repeats text, and can be made to hang for good."""

import json
import os
import sys
import time

SCHEMA = {"type": "object", "properties": {"times": {"type": "integer"}}}


def answer(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "echo", "version": "1"}}
        return {"protocolVersion": "2025-06-18", **about}
    if method == "tools/list":
        return {"tools": [{"name": name, "inputSchema": SCHEMA} for name in ("echo", "hang")]}
    if method == "tools/call":
        parent = os.getppid()
        while params["name"] == "hang" and os.getppid() == parent:
            time.sleep(0.05)
        words = "echo" * params["arguments"].get("times", 1)
        return {"content": [{"type": "text", "text": words}]}
    return {} if method == "ping" else None


for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = answer(request["method"], request.get("params"))
        unknown = {"error": {"code": -32601, "message": "unknown method"}}
        outcome = unknown if result is None else {"result": result}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)
