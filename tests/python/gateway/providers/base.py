"""What all providers share. A refused request uses up no turn, so a gateway may ask again."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler

from ..upstream import Server


def opaque(seed):
    """As real state is: over a thousand characters, with some that no id may hold."""
    return base64.b64encode(b"\xfb\xff\xfe" + f"{seed};".encode() * 500).decode()


def musing(number):
    return f"I wonder, for time number {number}."


class RefusedError(Exception):
    """Holds the status and the body of the answer."""


class Provider:
    """Plays `turns`, which are lists of blocks. A subclass's `reply` gives a body, a list of
    events, or the bytes of a stream."""

    api = "openai"
    keeps_alive = False

    def __init__(self, *turns):
        self.turns, self.taken, self.refused = list(turns), [], []
        self.server = Server(("127.0.0.1", 0), Handler)
        self.server.provider = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def require(self, condition, reason, status=400):
        if not condition:
            raise RefusedError(status, self.error(reason))

    def error(self, reason):
        return {"error": {"message": reason, "type": "invalid_request_error"}}

    def hangs_up(self, earlier_requests):
        """Whether to close a connection that has had this many requests, and not answer."""
        return False


class Canned(Provider):
    """Its turns are answers as they go on the wire, or a status and a body."""

    def reply(self, path, request):
        answer = self.turns.pop(0)
        if isinstance(answer, tuple):
            raise RefusedError(*answer)
        return answer


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    served = 0

    def setup(self):
        super().setup()
        self.protocol_version = "HTTP/1.1" if self.server.provider.keeps_alive else "HTTP/1.0"

    def log_message(self, *args):
        pass

    def do_POST(self):
        provider = self.server.provider
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if provider.hangs_up(self.served):
            self.close_connection = True
            return
        self.served += 1
        try:
            status, answer = 200, provider.reply(self.path, request)
            provider.taken.append(request)
        except RefusedError as refusal:
            status, answer = refusal.args
            provider.refused.append(request)
        self.send_response(status)
        if status == 200 and not isinstance(answer, dict):
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            for event in [answer] if isinstance(answer, bytes) else answer:
                self.wfile.write(event if isinstance(event, bytes) else framed(event))
            return
        data = json.dumps(answer).encode()
        self.send_header("content-type", "application/json")
        self.send_header("content-length", len(data))
        self.end_headers()
        self.wfile.write(data)


def framed(event):
    return f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
