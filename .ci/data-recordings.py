#!/usr/bin/env python3
"""Replays recordings of the hosted service through the gateway: data-recordings.py BINARY DATA_DIR.

The recorded model turns are played by a scripted upstream, while scripts and searches really run.
Each response, whole and streamed, must have the recorded blocks, callers, stop reason and results.
Where a recording lacks its request, the tools are written here from what its responses name.
"""

import json
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import anthropic
import yaml

Json = dict[str, Any]
REGEX = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
MODEL_TURNS: list[list[Json]] = []


@dataclass
class Recording:
    name: str
    tools: list[Json]
    responses: list[Json]
    answers: list[Any]  # the content of each tool_result, in order


class Upstream(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        content = MODEL_TURNS.pop(0)
        reason = "tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn"
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"content": content, "stop_reason": reason}).encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


def is_programmatic(block: Json) -> bool:
    return "tool_id" in (block.get("caller") or {})


def model_turns(responses: list[Json]) -> Iterator[list[Json]]:
    """What the model itself wrote, in turns that end at a result or with the response."""
    for response in responses:
        turn: list[Json] = []
        for block in [*response["content"], {"type": "end_result"}]:
            if block["type"].endswith("_result"):
                yield from [turn] if turn else []
                turn = []
            elif block["type"] == "text":
                turn.append(block)
            elif not is_programmatic(block):
                call = {key: block[key] for key in ("name", "input")}
                turn.append(call | {"type": "tool_use", "id": block["id"].removeprefix("srv")})


def assemble(lines: Iterable[str]) -> list[Json]:
    """The messages that a sequence of stream events spells."""
    messages: list[Json] = []
    for event in (json.loads(line) for line in lines if line.strip()):
        if event["type"] == "message_start":
            messages.append(event["message"])
        elif event["type"] == "content_block_start":
            messages[-1]["content"].append(block := event["content_block"])
            arguments = ""
        elif event["type"] == "content_block_delta":
            arguments += event["delta"].get("partial_json", "")
            if block["type"] == "text":
                block["text"] += event["delta"]["text"]
        elif event["type"] == "content_block_stop" and arguments:
            block["input"] = json.loads(arguments)
        elif event["type"] == "message_delta":
            messages[-1] |= event["delta"]
    return messages


def with_requests(name: str, requests: list[Json], responses: list[Json]) -> Recording:
    answers = [
        block["content"] for sent in requests[1:] for block in sent["messages"][-1]["content"]
    ]
    return Recording(name, requests[0]["tools"], responses, answers)


def cassette(path: Path) -> tuple[list[Json], list[Json]]:
    exchanges = yaml.safe_load(path.read_text(encoding="utf-8"))["interactions"]
    responses = [
        recorded.get("parsed_body")
        or assemble(re.findall("data: (.*)", recorded["body"]["string"]))[0]
        for recorded in (exchange["response"] for exchange in exchanges)
    ]
    return [exchange["request"]["parsed_body"] for exchange in exchanges], responses


def tool(name: str, description: str, **fields: Any) -> Json:
    return {"name": name, "description": description, "input_schema": {"type": "object"}, **fields}


def hosted_fetch_as_client_tool(path: Path) -> Recording:
    """The script called the service's web_fetch. Here the client answers with the recorded page."""
    [response] = cassette(path)[1]
    blocks = response["content"]
    at = next(index for index, block in enumerate(blocks) if block.get("name") == "web_fetch")
    paused = {
        "content": [*blocks[:at], blocks[at] | {"type": "tool_use"}],
        "stop_reason": "tool_use",
    }
    rest = response | {"content": blocks[at + 2 :]}
    for block in rest["content"]:
        # One cell prints the page's keys in their order, which the cassette has sorted.
        if block["type"] == "code_execution_tool_result":
            block["content"]["stdout"] = re.sub(r"\{'type'.*", "{...}", block["content"]["stdout"])
    tools = [tool("web_fetch", "Fetch a page.", allowed_callers=[blocks[at]["caller"]["type"]])]
    return Recording(
        path.name, tools, [paused, rest], [json.dumps(blocks[at + 1]["content"], default=str)]
    )


def recordings(folder: Path) -> Iterator[Recording]:
    def read(name: str) -> str:
        return (folder / name).read_text(encoding="utf-8")

    pairs = json.loads(read(name := "ptc-sdk-weather.json"))
    yield with_requests(
        name, *([pair[side]["body"] for pair in pairs] for side in ("request", "response"))
    )

    responses = assemble(read(name := "ptc-dice-stream.chunks.txt").splitlines())
    rolls = re.findall(r"rolls: (\d)", responses[-1]["content"][0]["content"]["stdout"])
    code = {"type": "code_execution_20250825", "name": "code_execution"}
    yield Recording(
        name, [code, tool("rollDie", "Roll.", allowed_callers=[code["type"]])], responses, rolls
    )

    yield hosted_fetch_as_client_tool(folder / "ptc-repl-state-webfetch.yaml")

    for name in (
        "search-bm25-roundtrip.yaml",
        "search-bm25-stream.yaml",
        "search-custom-tool-reference.yaml",
    ):
        yield with_requests(name, *cassette(folder / name))

    other = tool("send_email", "Send an email.", defer_loading=True)
    wanted = tool("get_temp_data", "Get the temperature.", defer_loading=True)
    yield Recording(
        name := "search-regex.json", [REGEX, other, wanted], [json.loads(read(name))], []
    )

    responses = assemble(read(name := "search-regex-mixed-turn.chunks.txt").splitlines())
    notes = [
        tool(
            "readNoteTree",
            "Read a note before you add, insert or edit a bullet.",
            defer_loading=True,
        ),
        tool(
            "executeEditorOperation", "Add, insert or edit a bullet in a note.", defer_loading=True
        ),
    ]
    yield Recording(name, [REGEX, other, *notes], responses, ["a tree", "done"])


def outline(response: Json) -> list[Any]:
    """What must match: everything but ids, usage and the frames of a traceback."""

    def of_block(block: Json) -> Any:
        content = block.get("content") or {}
        if block["type"] == "code_execution_tool_result":
            # Our notes on shapes and writes follow the exception.
            traceback = content["stderr"].partition("\ntoolcell: ")[0]
            exception = traceback.strip().rpartition("\n")[2].partition(":")[0]
            return (
                re.sub(r"\{'content'.*", "{...}", content["stdout"]),
                exception,
                content["return_code"],
            )
        if block["type"] == "tool_search_tool_result":
            return sorted(found["tool_name"] for found in content["tool_references"])
        caller = (block.get("caller") or {}).get("type", "direct")
        return block.get("text"), block.get("name"), block.get("input"), caller

    return [
        *((block["type"], of_block(block)) for block in response["content"]),
        response["stop_reason"],
    ]


def replay(client: anthropic.Anthropic, recording: Recording, streamed: bool) -> str | None:
    """The first difference, if there is one."""
    MODEL_TURNS[:] = model_turns(recording.responses)
    request: Json = {"model": "m", "max_tokens": 1024, "tools": recording.tools}
    request["messages"] = [{"role": "user", "content": "As recorded."}]
    answers = iter(recording.answers)
    for number, recorded in enumerate(recording.responses, 1):
        if streamed:
            with client.messages.stream(**request) as events:
                response = events.get_final_message().model_dump(mode="json", exclude_none=True)
        else:
            response = client.messages.create(**request).model_dump(mode="json", exclude_none=True)
        if outline(response) != outline(recorded):
            return f"response {number} is\n  {outline(response)}\nbut was\n  {outline(recorded)}"
        results = [
            {"type": "tool_result", "tool_use_id": block["id"], "content": next(answers, "")}
            for block in response["content"]
            if block["type"] == "tool_use"
        ]
        request["messages"].append({"role": "assistant", "content": response["content"]})
        request["messages"].append({"role": "user", "content": results})
        request["container"] = response.get("container", {}).get("id")
    return f"{len(MODEL_TURNS)} model turns were not asked for" if MODEL_TURNS else None


def main(binary: str, data: str) -> int:
    upstream = HTTPServer(("127.0.0.1", 0), Upstream)
    threading.Thread(target=upstream.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        command = [
            binary,
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--store",
            f"sqlite:{folder}/store.db",
        ]
        command += ["--upstream", f"http://127.0.0.1:{upstream.server_port}"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as gateway:
            try:
                url = next(
                    line.split()[-1] for line in gateway.stderr or () if "listening on" in line
                )
                client = anthropic.Anthropic(base_url=url, api_key="replay", max_retries=0)
                failed = False
                for recording in recordings(Path(data) / "recordings"):
                    fault = replay(client, recording, False) or replay(client, recording, True)
                    failed |= fault is not None
                    count = len(recording.responses)
                    print(
                        f"FAIL {recording.name}: {fault}"
                        if fault
                        else f"ok {recording.name}: {count} responses"
                    )
                return int(failed)
            finally:
                gateway.terminate()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
