"""Servers of chat completions. `rules` checks a request, and `state` adds to a turn's message."""

from itertools import pairwise

from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

from ..upstream import arguments, pieces
from .base import Provider, RefusedError, musing, opaque


def assistants(request):
    return [message for message in request["messages"] if message["role"] == "assistant"]


def callers(messages):
    return [message for message in messages if "tool_calls" in message]


class Plain(Provider):
    def rules(self, request):
        pass

    def state(self, message, number):
        pass

    def reply(self, path, request):
        self.require(path.endswith("/v1/chat/completions"), "No such route.", 404)
        self.rules(request)
        messages = request["messages"]
        asked = [made["id"] for message in callers(messages) for made in message["tool_calls"]]
        answered = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
        self.require(sorted(asked) == sorted(answered), "Each call takes one result.")

        blocks, number = self.turns.pop(0), len(self.taken)
        message = {"role": "assistant", "content": "".join(b.get("text", "") for b in blocks)}
        for at, block in enumerate(b for b in blocks if b["type"] == "tool_use"):
            function = {"name": block["name"], "arguments": arguments(block)}
            made = {"id": f"call-{number}-{at}", "type": "function", "function": function}
            message["tool_calls"] = [*message.get("tool_calls", []), made]
        self.state(message, number)
        reason = "tool_calls" if "tool_calls" in message else "stop"
        usage = {"usage": {"prompt_tokens": 30, "completion_tokens": 3}}
        if not request.get("stream"):
            return {"choices": [{"message": message, "finish_reason": reason}]} | usage
        chunks = [{"choices": [{"delta": delta}]} for delta in deltas(message)]
        return [*chunks, {"choices": [{"delta": {}, "finish_reason": reason}]} | usage, "[DONE]"]


def deltas(message):
    for detail in message.get("reasoning_details", []):
        parts = [{"text": part} for part in pieces(detail.get("text", ""))] or [{}]
        yield from ({"reasoning_details": [detail | part]} for part in parts)
    for key, value in reversed(message.items()):
        if isinstance(value, str) and key != "role":
            yield from ({key: part} for part in pieces(value))
    if isinstance(message["content"], list):
        yield from ({"content": [part]} for part in message["content"])
    for index, made in enumerate(message.get("tool_calls", [])):
        function = made["function"]
        opening = made | {"index": index, "function": {"name": function["name"]}}
        yield {"tool_calls": [opening]}
        for part in pieces(function["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": part}}]}


class Gemini(Plain):
    """Wants a signature on the first call of each step since the user last spoke."""

    def error(self, reason):
        return [{"error": {"code": 400, "message": reason, "status": "INVALID_ARGUMENT"}}]

    def rules(self, request):
        messages = request["messages"]
        roles = [message["role"] for message in messages]
        for message in callers(messages[len(roles) - roles[::-1].index("user") :]):
            signed = "extra_content" in message["tool_calls"][0]
            self.require(signed, "Function call is missing a thought_signature.")

    def state(self, message, number):
        if "tool_calls" in message:
            google = {"thought_signature": opaque(number)}
            message["tool_calls"][0]["extra_content"] = {"google": google}


class DeepSeek(Plain):
    """Thinks unasked, and wants all of it back when there are tools."""

    def rules(self, request):
        for message in assistants(request) if "tools" in request else []:
            reason = "The `reasoning_content` in the thinking mode must be passed back to the API."
            self.require("reasoning_content" in message, reason)

    def state(self, message, number):
        message["reasoning_content"] = musing(number)


class OpenRouter(Plain):
    """In front of Gemini, whose encrypted reasoning names its call."""

    def error(self, reason):
        cause = {"raw": reason, "provider_name": "Google"}
        return {"error": {"message": "Provider returned error", "code": 400, "metadata": cause}}

    def rules(self, request):
        for message in callers(request["messages"]):
            named = [detail.get("id") for detail in message.get("reasoning_details", [])]
            self.require(message["tool_calls"][0]["id"] in named, "Reasoning was not preserved.")

    def state(self, message, number):
        details = [{"type": "reasoning.text", "text": musing(number)}]
        for made in message.get("tool_calls", [])[:1]:
            details += [{"type": "reasoning.encrypted", "data": opaque(number), "id": made["id"]}]
        message["reasoning"] = musing(number)
        message["reasoning_details"] = [d | {"format": "gemini-v1", "index": 0} for d in details]


class Ollama(Plain):
    """As vLLM does, it writes `reasoning` and ignores the other name."""

    def state(self, message, number):
        message["reasoning"] = musing(number)


class Cerebras(Ollama):
    """As Groq does, it refuses the other name."""

    def error(self, reason):
        return {"message": reason, "type": "invalid_request_error", "code": "wrong_api_format"}

    def rules(self, request):
        for message in assistants(request):
            for key in message.keys() - {"role", "content", "reasoning", "tool_calls"}:
                self.require(False, f"property 'messages.assistant.{key}' is unsupported")


class Novel(Plain):
    """A provider that does not exist, with state under names of its own."""

    def state(self, message, number):
        message["scratchpad"] = opaque(number)
        for made in message.get("tool_calls", []):
            made["seal"] = {"of": [made["function"]["name"]]}


class Qwen(Plain):
    """Its chat template raises an exception, which a server reports as a 500."""

    def rules(self, request):
        later = [message["role"] for message in request["messages"][1:]]
        self.require("system" not in later, "System message must be at the beginning.", 500)


class Mistral(Plain):
    def error(self, reason):
        return {"object": "error", "message": reason, "type": "invalid_request_message_order"}

    def rules(self, request):
        for earlier, later in pairwise(message["role"] for message in request["messages"]):
            is_valid = earlier != "tool" or later in ("tool", "assistant")
            self.require(is_valid, f"Unexpected role '{later}' after role 'tool'")
        for message in assistants(request):
            self.require(message["content"] or "tool_calls" in message, "Empty assistant message.")


class Magistral(Mistral):
    """Its thinking is a part of the content."""

    def state(self, message, number):
        thought = {"type": "thinking", "thinking": [{"type": "text", "text": musing(number)}]}
        words = [{"type": "text", "text": message["content"]}] if message["content"] else []
        message["content"] = [thought, *words]


class OpenAI(Plain):
    """A model that reasons by default, and on this endpoint takes tools only if it does not."""

    def rules(self, request):
        for key in request.keys() - CompletionCreateParamsStreaming.__annotations__.keys():
            self.require(False, f"Unknown parameter: '{key}'.")
        self.require("max_tokens" not in request, "Use 'max_completion_tokens' instead.")
        self.require(len(request.get("user", "")) <= 64, "Invalid 'user': string too long.")
        if "tools" in request and request.get("reasoning_effort") != "none":
            reason = "Function tools with reasoning_effort are not supported on this endpoint."
            raise RefusedError(400, self.error(reason))
