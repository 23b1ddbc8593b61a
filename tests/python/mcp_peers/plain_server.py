"""A handshake-only stdio server without an SDK, so that it can misbehave and write exact JSON.

Flags: --stubborn ignores SIGTERM and the end of stdin; --fragile exits on an unknown method.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

MOVE = {"source": {"type": "string"}, "destination": {"type": "string"}}
NAMES = ["echo", "pid", "environment", "fail", "crash", "hang", "grow", "picture", "cancelled"]
tools = [
    *({"name": name, "inputSchema": {"type": "object"}} for name in NAMES),
    {
        "name": "move-file",
        "description": "Relocates a document.",
        "inputSchema": {"type": "object", "properties": MOVE},
    },
    {"name": "wait", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
    {"description": "It has no name."},
]
cancelled = []


def text(value, **more):
    return json.dumps({"content": [{"type": "text", "text": value}], **more})


def send(line):
    sys.stdout.buffer.write(line.encode() + b"\r\n")
    sys.stdout.buffer.flush()


def call(name, arguments):
    """The result as JSON text. `arguments` is the text that came."""
    match name:
        case "echo" | "move-file" | "grown":
            return f'{{"content": [], "structuredContent": {arguments}}}'
        case "pid":
            return text(str(os.getpid()))
        case "environment":
            return text(json.dumps(sorted(os.environ)))
        case "fail":
            return text(f"bad token {os.environ.get('API_TOKEN')}", isError=True)
        case "crash":
            os._exit(3)
        case "hang":
            time.sleep(600)
        case "grow":
            tools.append({"name": "grown", "inputSchema": {"type": "object"}})
            send('{"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}')
            return text("done")
        case "picture":
            image = {"type": "image", "data": "AA==", "mimeType": "image/png"}
            return json.dumps({"content": [image], "structuredContent": {"width": 1}})
        case "cancelled":
            return text(str(len(cancelled)))
    return None


def answer(message, line):
    params = message.get("params") or {}
    match message["method"]:
        case "initialize":
            return json.dumps(
                {
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"tools": {"listChanged": True}},
                    "serverInfo": {"name": "plain", "version": "1"},
                    "instructions": "# Odds and ends\nMore than a summary needs.",
                }
            )
        case "tools/list":
            start = int(params.get("cursor", 0))
            more = {"nextCursor": str(start + 3)} if start + 3 < len(tools) else {}
            return json.dumps({"tools": tools[start : start + 3], **more})
        case "tools/call":
            rest = line.split('"arguments":', 1)[1]
            return call(params["name"], rest[: json.JSONDecoder().raw_decode(rest)[1]])
        case "notifications/cancelled":
            cancelled.append(params)
            return None
    if "id" in message:
        if "--fragile" in sys.argv:
            sys.exit(1)
        error = {"code": -32601, "message": "Method not found"}
        send(json.dumps({"jsonrpc": "2.0", "id": message["id"], "error": error}))
    return None


if path := os.environ.get("PID_FILE"):
    Path(path).write_text(str(os.getpid()))
if "--stubborn" in sys.argv:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.stdout.buffer.write(b"A banner that is not protocol, nor UTF-8: \xff\n")
for raw in sys.stdin.buffer:
    request = json.loads(raw)
    if result := answer(request, raw.decode()):
        send(f'{{"jsonrpc": "2.0", "id": {json.dumps(request["id"])}, "result": {result}}}')
if "--stubborn" in sys.argv:
    time.sleep(600)
