"""A scripted model on loopback that speaks both upstream protocols, as strictly as a real one."""

import itertools
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

IDS = itertools.count()


def text(words):
    return {"type": "text", "text": words}


def call(name, arguments):
    """A tool call. Arguments that are a string are sent as they are, valid or not."""
    return {"type": "tool_use", "id": f"toolu_m{next(IDS)}", "name": name, "input": arguments}


def code(source):
    return call("code_execution", {"code": source})


@dataclass
class Status:
    code: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)


@dataclass
class Turn:
    blocks: list
    stop_reason: str | None = None
    die_after: int | None = None  # events
    wait_at: int | None = None  # the event, or 0 for a whole response, that waits for `go`
    go: threading.Event = field(default_factory=threading.Event)


@dataclass
class Chunks:
    """Chat completion deltas, sent exactly as given."""

    deltas: list
    finish_reason: str = "tool_calls"


@dataclass
class Events:
    """The events of a stream, sent exactly as given."""

    events: list


class Upstream:
    """Plays `turns` in order, or asks `decide(request)` if that is set."""

    def __init__(self):
        self.turns, self.decide = [], None
        self.bodies, self.headers = [], []
        self.response_headers = {}
        # `get(path, headers)` gives the status, body and headers of the answer to a GET.
        self.get = lambda path, headers: (404, {}, {})
        self.server = Server(("127.0.0.1", 0), Handler)
        self.server.upstream = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def play(self, *turns):
        self.turns += turns

    @property
    def requests(self):
        return [json.loads(body) for body in self.bodies]

    def close(self):
        self.server.shutdown()
        self.server.server_close()


def results(request):
    """The text of every tool result in a request of either protocol."""
    found = []
    for message in request["messages"]:
        if message["role"] == "tool":
            found.append(message["content"])
        elif isinstance(message["content"], list):
            for block in message["content"]:
                if block["type"] == "tool_result":
                    content = block["content"]
                    plain = isinstance(content, str)
                    found.append(content if plain else "".join(b.get("text", "") for b in content))
    return found


def tool_names(request):
    return [tool.get("function", tool)["name"] for tool in request.get("tools", [])]


def check_anthropic(request):
    assert not {"container", "thread", "mcp_servers"} & set(request)
    for tool in request.get("tools", []):
        assert "allowed_callers" not in tool
        assert not tool.get("type", "").startswith(("code_execution", "tool_search", "mcp"))
    waiting = set()
    for message in request["messages"]:
        blocks = [] if isinstance(message["content"], str) else message["content"]
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        assert set(answered) == waiting, "every call takes one result, in the next message"
        assert all(block["type"] == "tool_result" for block in blocks[: len(answered)])
        assert not any(id.startswith("srvtoolu_") for id in answered)
        assert not any("needs_approval" in block for block in blocks)
        assert not any("caller" in block or block["type"] == "server_tool_use" for block in blocks)
        waiting = {block["id"] for block in blocks if block["type"] == "tool_use"}
    assert not waiting


def check_openai(request):
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in tool_names(request))
    waiting = set()
    for message in request["messages"]:
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting, "every call takes one result, straight after"
            waiting = {made["id"] for made in message.get("tool_calls", [])}
            assert all(re.fullmatch("[a-zA-Z0-9]{9}", id) for id in waiting)
    assert not waiting


def pieces(whole):
    return [whole[at : at + 7] for at in range(0, len(whole), 7)]


def arguments(block):
    return block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])


def anthropic_message(turn):
    calls = any(block["type"] == "tool_use" for block in turn.blocks)
    return {
        "id": "msg_upstream",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": turn.blocks,
        "stop_reason": turn.stop_reason or ("tool_use" if calls else "end_turn"),
        "stop_sequence": None,
        "usage": {"input_tokens": 100, "output_tokens": 10},
    }


def anthropic_events(turn):
    message = anthropic_message(turn)
    usage = {"input_tokens": 100, "output_tokens": 1}
    start = message | {"content": [], "stop_reason": None, "usage": usage}
    yield {"type": "message_start", "message": start}
    for index, block in enumerate(turn.blocks):
        kind, empty, deltas = block["type"], {}, []
        if kind == "tool_use":
            empty = {"input": {}}
            parts = pieces(arguments(block))
            deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
        elif kind in ("text", "thinking"):
            empty = {kind: ""}
            deltas = [{"type": f"{kind}_delta", kind: part} for part in pieces(block[kind])]
        if kind == "thinking":
            empty["signature"] = ""
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": 10}}
    yield {"type": "message_stop"}


def chat_completion(turn):
    def joined(kind):
        return "".join(block[kind] for block in turn.blocks if block["type"] == kind) or None

    calls = [
        {"id": "call_0", "function": {"name": block["name"], "arguments": arguments(block)}}
        for block in turn.blocks
        if block["type"] == "tool_use"
    ]
    message = {"content": joined("text"), "reasoning_content": joined("thinking")}
    reason = "length" if turn.stop_reason == "max_tokens" else "tool_calls" if calls else "stop"
    choice = {"message": message | {"tool_calls": calls}, "finish_reason": reason}
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    return {"model": "scripted", "choices": [choice], "usage": usage}


def chat_chunks(turn):
    if isinstance(turn, Turn):
        [choice] = chat_completion(turn)["choices"]
        message, deltas = choice["message"], [{"role": "assistant", "content": ""}]
        for key in ("reasoning_content", "content"):
            deltas += [{key: part} for part in pieces(message[key] or "")]
        for index, made in enumerate(message["tool_calls"]):
            first = {
                "index": index,
                "id": made["id"],
                "function": {"name": made["function"]["name"]},
            }
            parts = pieces(made["function"]["arguments"])
            rest = [{"index": index, "function": {"arguments": part}} for part in parts]
            deltas += [{"tool_calls": [fragment]} for fragment in [first, *rest]]
        turn = Chunks(deltas, choice["finish_reason"])
    for delta in turn.deltas:
        yield {"model": "scripted", "choices": [{"delta": delta, "finish_reason": None}]}
    yield {"choices": [{"delta": {}, "finish_reason": turn.finish_reason}]}
    yield {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}
    yield "[DONE]"


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """Gateways hang up and get killed on purpose."""


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_GET(self):
        self.send_json(*self.server.upstream.get(self.path, self.headers))

    def end_headers(self):
        for name, value in self.server.upstream.response_headers.items():
            self.send_header(name, value)
        super().end_headers()

    def do_POST(self):
        upstream = self.server.upstream
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        request = json.loads(body)
        upstream.bodies.append(body)
        upstream.headers.append(self.headers)
        if self.path == "/v1/messages/count_tokens":
            return self.send_json(200, {"input_tokens": 4242})
        chat = {"/v1/messages": False, "/v1/chat/completions": True}[self.path]
        try:
            (check_openai if chat else check_anthropic)(request)
            turn = upstream.decide(request) if upstream.decide else upstream.turns.pop(0)
        except (AssertionError, LookupError) as error:
            turn = Status(400, f"the scripted upstream refused: {error!r}")
        if isinstance(turn, Status):
            return self.send_json(turn.code, {"error": {"message": turn.message}}, turn.headers)
        if isinstance(turn, Events):
            return self.send_events(turn, turn.events)
        turn = Turn(turn) if isinstance(turn, list) else turn
        if request.get("stream") or isinstance(turn, Chunks):
            return self.send_events(turn, chat_chunks(turn) if chat else anthropic_events(turn))
        if turn.wait_at is not None:
            turn.go.wait(30)
        if turn.die_after is None:
            self.send_json(200, chat_completion(turn) if chat else anthropic_message(turn))

    def send_json(self, status, body, headers=None):
        data = json.dumps(body).encode()
        self.send_response(status)
        fixed = {"content-type": "application/json", "content-length": len(data)}
        for name, value in (fixed | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def send_events(self, turn, events):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for number, event in enumerate(events):
            if number == getattr(turn, "die_after", None):
                return
            if number == getattr(turn, "wait_at", None):
                turn.go.wait(30)
            name = f"event: {event['type']}\n" if "type" in event else ""
            data = event if isinstance(event, str) else json.dumps(event)
            self.wfile.write(f"{name}data: {data}\n\n".encode())
