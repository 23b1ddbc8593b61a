"""Holds short conversations with the real model behind a gateway, whole and streamed.

python benches/live_model.py http://127.0.0.1:8787
"""

import argparse
import json
from dataclasses import dataclass
from typing import Any, cast

import anthropic
from anthropic.types import Message

CODE = "code_execution_20260120"
STOCK = {"bolt": 412, "nut": 97, "washer": 1530}
MAX_REQUESTS = 6


@dataclass
class Conversation:
    name: str
    question: str
    caller: str
    answer: int


TOTAL = "How many bolts, nuts and washers do we have in all?"
SCRIPT = 'print(await count_stock({"item": "nut"}))'
CONVERSATIONS = [
    Conversation("direct tool", "How many bolts are in stock?", "direct", STOCK["bolt"]),
    Conversation(
        "given a script",
        f"Run this with code_execution, and tell me the number: {SCRIPT}",
        CODE,
        STOCK["nut"],
    ),
    Conversation("one call", "How many bolts are in stock?", CODE, STOCK["bolt"]),
    Conversation("three calls", TOTAL, CODE, sum(STOCK.values())),
]


def tools(caller: str) -> list[Any]:
    item = {"type": "string", "enum": list(STOCK)}
    count_stock = {
        "name": "count_stock",
        "description": "Count the stock of an item.",
        "input_schema": {"type": "object", "properties": {"item": item}, "required": ["item"]},
        "allowed_callers": [caller],
    }
    if caller == "direct":
        return [count_stock]
    return [{"type": CODE, "name": "code_execution"}, count_stock]


def send(client: anthropic.Anthropic, request: dict[str, Any], stream: bool) -> Message:
    if not stream:
        return cast(Message, client.messages.create(**request))
    with client.messages.stream(**request) as events:
        return events.get_final_message()


def hold(client: anthropic.Anthropic, conversation: Conversation, stream: bool) -> dict[str, Any]:
    messages: list[Any] = [{"role": "user", "content": conversation.question}]
    request: dict[str, Any] = {"model": "live", "max_tokens": 200, "messages": messages}
    request["tools"] = tools(conversation.caller)
    blocks: list[dict[str, Any]] = []
    for _ in range(MAX_REQUESTS):
        response = send(client, request, stream)
        blocks += [block.to_dict() for block in response.content]
        if response.stop_reason != "tool_use":
            break
        if response.container:
            request["container"] = response.container.id
        results = [
            {
                "type": "tool_result",
                "tool_use_id": use.id,
                "content": str(STOCK.get(str(use.input.get("item")), "no such item")),
            }
            for use in response.content
            if use.type == "tool_use"
        ]
        messages.append({"role": "assistant", "content": response.content})
        messages.append({"role": "user", "content": results})
    reply = "".join(block.text for block in response.content if block.type == "text")
    return {
        "ran_code": any(block["type"] == "server_tool_use" for block in blocks),
        "correct": str(conversation.answer) in reply.replace(",", ""),
        "stop_reason": response.stop_reason,
        "blocks": blocks,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gateway")
    parser.add_argument("--only", action="append", choices=[each.name for each in CONVERSATIONS])
    args = parser.parse_args()
    client = anthropic.Anthropic(base_url=args.gateway, api_key="unused", max_retries=0)
    for conversation in CONVERSATIONS:
        if args.only and conversation.name not in args.only:
            continue
        for stream in (False, True):
            outcome = hold(client, conversation, stream)
            print(json.dumps({"name": conversation.name, "stream": stream, **outcome}), flush=True)


if __name__ == "__main__":
    main()
