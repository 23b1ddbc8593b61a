"""Anthropic's Messages API: thinking that is bound to all before it, and hosted web tools."""

import hashlib
import json

from ..upstream import Turn, anthropic_events, anthropic_message
from .base import Provider, musing, opaque

# Stands in a turn for thinking, which is signed when it is played.
THINK = {"type": "thinking"}


def blocks_of(request, role):
    messages = [message for message in request["messages"] if message["role"] == role]
    return [block for message in messages for block in message["content"]]


def has_sandbox(request):
    return any(
        tool.get("type", "").endswith("_20260209") and tool.get("allowed_callers") != ["direct"]
        for tool in request.get("tools", [])
    )


def signature(request, before):
    """Covers the system prompt, the tools that are loaded, and all earlier content but thinking."""
    said = [
        (message["role"], block)
        for message in request["messages"][:before]
        for block in message["content"]
        if block["type"] != "thinking"
    ]
    text = json.dumps(said, sort_keys=True)
    tools = [
        tool
        for tool in request.get("tools", [])
        if not tool.get("defer_loading") or f'"tool_name": "{tool["name"]}"' in text
    ]
    return hashlib.sha256(json.dumps([request.get("system"), tools, text]).encode()).hexdigest()


def web_search(in_sandbox):
    """The blocks of a search, as the service makes them from its sandbox or directly."""
    page = {"type": "web_search_result", "url": "https://example.com", "title": "Example"}
    found = [page | {"encrypted_content": opaque("page")}]
    search = [
        {"type": "server_tool_use", "id": "srvtoolu_01W", "name": "web_search", "input": {"q": 1}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_01W", "content": found},
    ]
    if not in_sandbox:
        return search
    cell = {"type": "server_tool_use", "id": "srvtoolu_01C", "name": "code_execution"}
    caller = {"caller": {"type": "code_execution_20260120", "tool_id": cell["id"]}}
    printed = {"type": "encrypted_code_execution_result", "encrypted_stdout": opaque("stdout")}
    printed |= {"stderr": "", "return_code": 0, "content": []}
    return [
        cell | {"input": {"code": "print(await web_search({'q': 1}))"}},
        *(block | caller for block in search),
        {"type": "code_execution_tool_result", "tool_use_id": cell["id"], "content": printed},
    ]


class Anthropic(Provider):
    api = "anthropic"

    def rules(self, request):
        names = [tool["name"] for tool in request.get("tools", [])]
        is_taken = "code_execution" in names and has_sandbox(request)
        self.require(not is_taken, "Auto-injecting tools would conflict with existing tool names")
        for at, message in enumerate(request["messages"]):
            for block in message["content"]:
                self.require(block["type"] != "redacted_thinking", "Invalid `data` in block")
                if block["type"] == "thinking":
                    is_bound = block["signature"] == signature(request, at)
                    self.require(is_bound, f"messages.{at}: bound to a different conversation")

    def reply(self, path, request):
        self.rules(request)
        signed = {"thinking": musing(len(self.taken))}
        signed["signature"] = signature(request, len(request["messages"]))
        turn = Turn([block | signed if block is THINK else block for block in self.turns.pop(0)])
        sandbox = {"container": {"id": "container_01Up", "expires_at": "2030-01-01T00:00:00Z"}}
        sandbox = sandbox if has_sandbox(request) else {}
        if not request.get("stream"):
            return anthropic_message(turn) | sandbox
        *events, ending, stop = anthropic_events(turn)
        return [*events, ending | {"delta": ending["delta"] | sandbox}, stop]


class Compatible(Anthropic):
    """A server that has the Messages API without its tool search."""

    def rules(self, request):
        is_plain = not any("defer_loading" in tool for tool in request["tools"])
        self.require(is_plain, "tools.1.defer_loading: Extra inputs are not permitted")
        self.require("tool_reference" not in json.dumps(request), "Unknown block type")
