"""A handshake-only stdio server that says what a test gives it: SPEC.json [ARG...]

The keys of the spec:
    pages         the results of `tools/list`, by cursor; the first is under "first"
    results       by tool, the result of its call
    lines         by tool, the line to answer with, in which $ID stands for the request's id
    instructions  what it says of itself
    ignores       true if unknown methods get no answer

The tool `where` gives its arguments. Each call is noted in SPEC.log.
"""

import json
import sys
from pathlib import Path

path = Path(sys.argv[1])
spec = json.loads(path.read_text())
results, lines = spec.get("results", {}), spec.get("lines", {})
tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("where", *results, *lines)]
pages = spec.get("pages", {"first": {"tools": tools}})
where = {"content": [{"type": "text", "text": json.dumps(sys.argv[2:])}]}

for request in map(json.loads, sys.stdin):
    method, params = request["method"], request.get("params") or {}
    reply = {"error": {"code": -32601, "message": "Method not found"}}
    if method == "initialize":
        hello = {"capabilities": {"tools": {}}, "serverInfo": {"name": "scripted", "version": "1"}}
        hello["instructions"] = spec.get("instructions")
        reply = {"result": {"protocolVersion": "2025-06-18", **hello}}
    elif method == "tools/list":
        page = pages.get(params.get("cursor", "first"))
        reply = {"result": page} if page else {"error": {"code": -32602, "message": "Bad cursor"}}
    elif method == "tools/call":
        with path.with_suffix(".log").open("a") as log:
            print(params["name"], file=log)
        if line := lines.get(params["name"]):
            print(line.replace("$ID", json.dumps(request["id"])), flush=True)
            continue
        reply = {"result": results.get(params["name"], where)}
    elif "id" not in request or spec.get("ignores"):
        continue
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
