"""OpenAI's Responses API. What it takes and what it gives are checked against the SDK's types."""

from collections.abc import Iterable
from functools import cache

from openai.types import responses as sdk
from openai.types.responses.input_token_count_params import InputTokenCountParams
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from openai.types.responses.response_input_item_param import FunctionCallOutput
from pydantic import TypeAdapter, ValidationError

from ..upstream import arguments, pieces
from .base import Provider, musing, opaque

ITEMS = {
    "reasoning": sdk.ResponseReasoningItemParam,
    "function_call": sdk.ResponseFunctionToolCallParam,
    "function_call_output": FunctionCallOutput,
    "compaction": sdk.ResponseCompactionItemParamParam,
}
adapter = cache(TypeAdapter)


def read_all(value):
    """pydantic checks the entries of an `Iterable` only as they are read."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        for inner in value.values() if isinstance(value, dict) else value:
            read_all(inner)


def item_type(item):
    if "role" not in item:
        return ITEMS[item["type"]]
    return sdk.ResponseOutputMessageParam if "id" in item else sdk.EasyInputMessageParam


class Responses(Provider):
    """A reasoning model. `ending` replaces fields of its next response."""

    api = "responses"

    def __init__(self, *turns):
        super().__init__(*turns)
        self.ending, self.issued = {}, []
        self.mid_text = lambda: None

    def conform(self, value, kind):
        try:
            read_all(adapter(kind).validate_python(value, extra="forbid"))
        except ValidationError as error:
            self.require(False, str(error))

    def rules(self, request, parameters):
        for key in request.keys() - parameters.__annotations__.keys():
            self.require(False, f"Unknown parameter: '{key}'.")
        self.require(len(request.get("user", "")) <= 64, "Invalid 'user': string too long.")
        self.require(request.get("max_output_tokens", 16) >= 16, "Invalid 'max_output_tokens'.")
        for tool in request.get("tools", []):
            self.conform(tool, sdk.FunctionToolParam)
        if isinstance(request.get("tool_choice"), dict):
            self.conform(request["tool_choice"], sdk.ToolChoiceFunctionParam)
        self.conform(request.get("text", {}), sdk.ResponseTextConfigParam)
        items = request["input"]
        for item, following in zip(items, [*items[1:], {}], strict=True):
            self.conform(item, item_type(item))
            if item.get("type") == "reasoning":
                self.require("encrypted_content" in item, "Items are not persisted.", 404)
                self.require(item in self.issued, "The encrypted content could not be verified.")
                self.require("id" in following, "Reasoning lacks its required following item.")
        asked, answered = (
            sorted(item["call_id"] for item in items if item.get("type") == kind)
            for kind in ("function_call", "function_call_output")
        )
        self.require(asked == answered, "No tool output found for function call.")

    def reply(self, path, request):
        if path == "/v1/responses/input_tokens":
            self.rules(request, InputTokenCountParams)
            return {"object": "response.input_tokens", "input_tokens": 321}
        self.require(path == "/v1/responses", "No such route.", 404)
        self.rules(request, ResponseCreateParamsStreaming)
        output = list(self.output(self.turns.pop(0), request))
        self.issued += output
        usage = {"input_tokens": 30, "output_tokens": 3, "total_tokens": 33}
        usage["input_tokens_details"] = {"cached_tokens": 20, "cache_write_tokens": 4}
        usage["output_tokens_details"] = {"reasoning_tokens": 1}
        response = {"id": "resp_1", "object": "response", "created_at": 0, "model": "gpt"}
        response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        response |= {"status": "completed", "output": output, "usage": usage} | self.ending
        self.ending = {}
        sdk.Response.model_validate(response)
        return self.stream(response) if request.get("stream") else response

    def output(self, blocks, request):
        number = len(self.taken)
        summary = [{"type": "summary_text", "text": musing(number)}]
        summary = summary if "summary" in request.get("reasoning", {}) else []
        reasoning = {"type": "reasoning", "id": f"rs_{number}", "summary": summary}
        yield reasoning | {"encrypted_content": opaque(number)}
        for at, block in enumerate(blocks):
            item = {"id": f"item_{number}_{at}", "status": "completed"}
            if block["type"] == "text":
                part = {"type": "output_text", "text": block["text"], "annotations": []}
                phase = "final_answer" if block is blocks[-1] else "commentary"
                yield item | {
                    "type": "message",
                    "role": "assistant",
                    "phase": phase,
                    "content": [part],
                }
            elif block["type"] == "tool_use":
                made = {"call_id": f"call_{number}_{at}", "name": block["name"]}
                yield item | made | {"type": "function_call", "arguments": arguments(block)}
            else:
                yield block

    def stream(self, response):
        for number, (kind, fields) in enumerate(self.events(response)):
            event = {"type": f"response.{kind}", "sequence_number": number} | fields
            name = f"Response{kind.replace('output_text', 'text').title()}Event"
            getattr(sdk, name.replace("_", "").replace(".", "")).model_validate(event)
            yield event

    def events(self, response):
        begun = {"status": "in_progress", "output": [], "error": None, "usage": None}
        yield "created", {"response": response | begun}
        for index, item in enumerate(response["output"]):
            unfinished = {"summary": [], "content": [], "arguments": "", "encrypted_content": "?"}
            added = item | {key: unfinished[key] for key in unfinished.keys() & item.keys()}
            yield "output_item.added", {"output_index": index, "item": added}
            # Some compatible servers give an item another id in each event.
            place = {"output_index": index, "item_id": "changed"}
            for part in item.get("summary", []):
                for delta in pieces(part["text"]):
                    yield (
                        "reasoning_summary_text.delta",
                        place | {"summary_index": 0, "delta": delta},
                    )
            for part in item.get("content", []):
                for delta in pieces(part["text"]):
                    yield (
                        "output_text.delta",
                        place | {"content_index": 0, "delta": delta, "logprobs": []},
                    )
                self.mid_text()
            for delta in pieces(item.get("arguments", "")):
                yield "function_call_arguments.delta", place | {"delta": delta}
            yield "output_item.done", {"output_index": index, "item": item}
        yield response["status"], {"response": response}
