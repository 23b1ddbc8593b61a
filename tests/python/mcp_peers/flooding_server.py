"""A server whose tool `flood` sends pings and does not read the answers: [PORT] for HTTP."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PINGS = 5000
HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "flooding", "version": "1"},
}
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("flood", "sent")]


def line(**message):
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"


class Flood(threading.Thread):
    """Writes 100 MB of pings, and counts those that the other side has taken."""

    def __init__(self, write):
        super().__init__(daemon=True)
        self.write, self.sent = write, 0
        self.start()

    def run(self):
        for number in range(PINGS):
            self.write(line(id=f"{number:020000}", method="ping"))
            self.sent += 1

    def sent_until_blocked(self):
        before = 0
        while self.sent != before or not before:
            before = self.sent
            self.join(2)
        return self.sent


def result(request, **value):
    return line(id=request["id"], result={"content": [], "structuredContent": value})


def answer(request):
    results = {"initialize": HELLO, "tools/list": {"tools": TOOLS}}
    if request["method"] in results:
        return line(id=request["id"], result=results[request["method"]])
    return line(id=request["id"], error={"code": -32601, "message": "Method not found"})


def serve_stdio():
    def write(text):
        sys.stdout.buffer.write(text)
        sys.stdout.buffer.flush()

    for request in map(json.loads, sys.stdin):
        if request["method"] == "tools/call":
            sent = Flood(write).sent_until_blocked()
            answered = {json.loads(sys.stdin.readline())["id"] for _ in range(PINGS)}
            write(result(request, sent=sent, answered=len(answered)))
        elif "id" in request:
            write(answer(request))


class Handler(BaseHTTPRequestHandler):
    flood = None

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        tool = request.get("params", {}).get("name")
        if "method" not in request:
            threading.Event().wait()
        elif "id" not in request:
            self.begin(202, "text/plain")
        elif tool == "flood":
            self.begin(200, "text/event-stream")
            Handler.flood = Flood(lambda text: self.wfile.write(b"data: " + text + b"\n"))
            Handler.flood.join()
        else:
            self.begin(200, "application/json")
            self.wfile.write(result(request, sent=self.flood.sent) if tool else answer(request))

    def begin(self, status, kind):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()


if __name__ == "__main__":
    if sys.argv[1:]:
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
    else:
        serve_stdio()
