"""What the gateway does not know passes through, and a wrong type is refused by name."""

import json
import re
from pathlib import Path

import pytest

from .chat import BM25, CODE, WEATHER, tool
from .providers.base import Canned
from .providers.chat import Cerebras
from .test_requests import CACHED, CELL, HELLO, IMAGE, MADE, RESULT, after, request
from .upstream import Chunks, Events, Turn, anthropic_events, code, text

STOPPED = {"type": "content_block_stop", "index": 0}


def events(response):
    return [json.loads(data) for data in re.findall("^data: (.*)", response.data.decode(), re.M)]


def inserted(turn, *extra):
    """The turn's stream, with more events after its first."""
    first, *rest = anthropic_events(turn)
    return Events([first, *extra, *rest])


def test_the_pieces_of_an_unknown_block_all_reach_the_model_again(serve, upstream):
    start = {"type": "content_block_start", "index": 0, "content_block": {"type": "song"}}
    pieces = [{"type": "song_delta", "words": words} for words in ("Do ", "re ", "mi")]
    deltas = [{"type": "content_block_delta", "index": 0, "delta": piece} for piece in pieces]
    upstream.play(inserted(Turn([code("1")]), start, *deltas, STOPPED), [text("Done.")])
    streamed = events(serve().post(request(stream=True)))
    assert [event for event in streamed if event in deltas] == deltas
    said = upstream.requests[1]["messages"][1]["content"]
    assert said[0] == {"type": "song", "words": "Do re mi"}


def test_an_unknown_event_reaches_the_client_with_the_clients_index(serve, upstream):
    note = {"type": "block_note", "index": 0, "mood": "calm"}
    upstream.play([code("1")], inserted(Turn([text("Done.")]), note))
    response = serve().post(request(stream=True))
    assert b"event: block_note\n" in response.data
    streamed = events(response)
    following = streamed[streamed.index(note | {"index": 2}) + 1]
    assert (following["index"], following["content_block"]["type"]) == (2, "text")


def test_a_messages_own_fields_are_passed_on_but_not_a_responses(gateway, upstream):
    upstream.play([text("Hi.")], [text("Bye.")])
    whole_response = gateway.post(request()).json | {"voice": "low"}
    messages = [HELLO[0] | {"name": "Ada"}, whole_response, HELLO[0] | {"name": None}]
    assert gateway.post(request(messages=messages)).status == 200
    sent = upstream.requests[1]["messages"]
    assert [set(message) - {"role", "content"} for message in sent] == [{"name"}, {"voice"}, set()]


def test_a_containers_unknown_fields_come_back_in_the_response(serve, upstream):
    upstream.play([code("1")], [text("Done.")])
    container = serve().post(request(container={"id": None, "label": "a"})).json["container"]
    assert container["label"] == "a" and container["id"].startswith("container_")


def test_content_parts_that_are_not_text_go_both_ways(serve, upstream):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,aGk="}}
    thought = {"type": "thinking", "thinking": [text("Hmm.")]}
    parts = [thought, picture, {"type": "refusal", "refusal": "No more."}]
    upstream.play(Chunks([{"content": parts}], "stop"), [text("Bye.")])
    gateway = serve(api="openai")
    content = gateway.post(request(thinking={"type": "adaptive"})).json["content"]
    assert (content[0]["thinking"], *content[1:]) == ("Hmm.", picture, text("No more."))
    gateway.post(after(content, "Thanks."))
    assert upstream.requests[1]["messages"][1]["content"] == [picture, text("No more.")]


def test_system_blocks_and_redacted_thinking_reach_a_chat_upstream(serve, upstream):
    upstream.play([text("Hi.")])
    gateway = serve(api="openai")
    history = after([{"type": "redacted_thinking", "data": "c2VhbGVk"}, text("So.")], "And?")
    gateway.post(history | {"system": [text("Look."), IMAGE]})
    system, _, assistant, _ = upstream.requests[0]["messages"]
    assert [part["type"] for part in system["content"]] == ["text", "image_url"]
    assert assistant["reasoning_details"] == [{"type": "reasoning.encrypted", "data": "c2VhbGVk"}]
    refused = gateway.post(request(system=[{"type": "hologram"}]))
    assert refused.status == 400 and "`hologram`" in refused.message


@pytest.mark.parametrize("api", ["anthropic", "openai"])
def test_text_cut_inside_an_emoji_is_kept(serve, upstream, api):
    half = {"anthropic": "\ud83d", "openai": "\ufffd"}[api]
    upstream.play([text("Hi.")])
    serve(api=api).post(after([text("Said \ud83d")], "Asked \ud83d"))
    sent = json.dumps(upstream.requests[0]["messages"], ensure_ascii=False)
    assert f"Said {half}" in sent and f"Asked {half}" in sent


def test_a_script_result_cut_inside_an_emoji_is_refused(serve):
    refused = serve().post(after([CELL, MADE], [RESULT | {"content": "row \ud83d"}]))
    assert refused.status == 400 and "valid Unicode" in refused.message


def test_a_hosted_result_with_a_caller_hides_no_later_block(serve, upstream):
    fetch = MADE | {"type": "server_tool_use", "id": "srvtoolu_2", "name": "web_fetch"}
    page = {"type": "web_fetch_tool_result", "tool_use_id": "srvtoolu_2", "caller": MADE["caller"]}
    printed = {"type": "code_execution_tool_result", "tool_use_id": "srvtoolu_1", "content": {}}
    upstream.play([text("Hi.")])
    serve().post(after([CELL, fetch, page, printed, text("It is there.")], "Sure?"))
    assert upstream.requests[0]["messages"][-2]["content"] == [text("It is there.")]


def test_a_wrong_type_is_refused_with_its_path(serve, upstream):
    gateway, direct = serve(), MADE | {"caller": None}
    printed = {"type": "code_execution_tool_result", "tool_use_id": "srvtoolu_1"}
    for body, path in [
        (after([text(7)], "x"), "messages.1.content.0.text"),
        (after([direct | {"id": 7}], "x"), "messages.1.content.0.id"),
        (after([direct], [RESULT | {"is_error": "yes"}]), "messages.2.content.0.is_error"),
        (
            after([direct], [RESULT | {"content": [text([])]}]),
            "messages.2.content.0.content.0.text",
        ),
        (
            after([CELL, printed | {"content": {"stdout": 7}}], "x"),
            "messages.1.content.1.content.stdout",
        ),
        (request(tools=[CODE, WEATHER | {"defer_loading": "yes"}]), "tools.1.defer_loading"),
        (request(tool_choice={"type": "tool", "name": 7}), "tool_choice.name"),
        (request(thinking=True), "thinking"),
        (request(container={"id": 7}), "container.id"),
    ]:
        response = gateway.post(body)
        assert (response.status, response.message.split(": ")[:2]) == (400, [path, "invalid type"])
    assert not upstream.requests


@pytest.mark.parametrize(
    ("api", "turn", "path"),
    [
        ("anthropic", [text(7)], "content.0.text"),
        ("openai", Chunks([{"content": 7}]), "choices.0.delta.content"),
    ],
)
def test_a_wrong_type_from_the_upstream_is_a_502(serve, upstream, api, turn, path):
    upstream.play(turn)
    response = serve(api=api).post(request())
    assert response.status == 502 and f"{path}: invalid type" in response.message


def long_history():
    """A request with each kind of block that the gateway rewrites."""

    def server_call(number, name, result_type, content, **fields):
        made = {"name": name, "id": f"srvtoolu_{number}", "input": {"z": 1.5, "a": "é"}}
        return [
            made | {"type": "server_tool_use", "caller": {"type": "direct"}},
            {"type": result_type, "tool_use_id": made["id"], "content": content, **fields},
        ]

    def cell(number, **content):
        return server_call(number, "code_execution", "code_execution_tool_result", content)

    def search(number, *names):
        found = {"tool_references": [{"type": "tool_reference", "tool_name": n} for n in names]}
        return server_call(number, BM25["name"], "tool_search_tool_result", found, **CACHED)

    paused, printed = cell(1, stdout="7", stderr="Oh.\n", return_code=1)
    mcp = {
        "type": "mcp_tool_use",
        "id": "mcptoolu_1",
        "name": "a.b",
        "server_name": "s",
        "input": {},
    }
    mcp_result = {"type": "mcp_tool_result", "tool_use_id": mcp["id"], "content": [text("ok")]}
    thought = {"type": "thinking", "thinking": "Hmm.", "signature": "c2ln"}
    direct = MADE | {"id": "toolu_2", "name": "weather", "caller": {"type": "direct"}}
    answer = {"type": "tool_result", "tool_use_id": "toolu_2", "content": [text("No."), IMAGE]}
    said = [
        [text("Go."), IMAGE],
        [thought, text("So") | {"citations": None}, text(""), paused, MADE],
        [RESULT | CACHED],
        [printed, *cell(2), *cell(3, error_code="unavailable"), *search(4), *search(5, "refund")],
        "More.",
        [mcp, mcp_result | {"is_error": False}, direct],
        [answer | {"is_error": True}, text("And?")],
    ]
    roles = ["user", "assistant"] * 4
    messages = [
        {"role": role, "content": content} for role, content in zip(roles, said, strict=False)
    ]
    return request(
        messages=[*messages, {"content": "Be kind.", "role": "system"}],
        tools=[BM25, WEATHER | CACHED, tool("refund", defer_loading=True, input_examples=[{}])],
        tool_choice={"type": "any"},
        system=[text("Be brief."), text("Be exact.")],
        stop_sequences=["END"],
        seed=7,
        stream=True,
    )


@pytest.mark.parametrize("api", ["anthropic", "openai"])
def test_a_prompt_has_the_bytes_that_the_first_release_sent(serve, upstream, api):
    """Other bytes would cost every conversation its prompt cache at an upgrade."""
    upstream.play([text("Hi.")])
    assert serve(api=api).post(long_history()).status == 200
    released = Path(__file__).with_name("prompts") / f"{api}.json"
    assert upstream.bodies == [released.read_text(encoding="utf-8").rstrip()]


@pytest.mark.parametrize("api", ["openai", "responses"])
def test_a_responses_unknown_fields_and_annotations_reach_the_client(before, api, stream):
    cited = {"annotations": [{"type": "url_citation", "url": "https://example.com"}]}
    others = {"provider": {"name": "Acme"}, "unset": None, "content": "not the answer"}
    if api == "openai":
        choice = {"delta" if stream else "message": {"content": "Hi."} | cited}
        body = {"created": 1, "choices": [choice | {"finish_reason": "stop"}]} | others
        provider = Canned([body, "[DONE]"] if stream else body)
    else:
        item = {"type": "message", "content": [{"type": "output_text", "text": "Hi."} | cited]}
        body = {"status": "completed", "instructions": "Be brief.", "output": [item]} | others
        provider = Canned([{"type": "response.completed", "response": body}] if stream else body)
    provider.api = api
    response = before(provider).post(request(stream=stream))
    if stream:
        ending = events(response)[-2]["delta"]
    else:
        ending = response.json
        assert ending.pop("content") == [text("Hi.")]
    ours = {"id", "type", "role", "model", "usage", "stop_reason", "stop_sequence"}
    assert {key: ending[key] for key in ending.keys() - ours} == cited | {
        "provider": {"name": "Acme"}
    }


def test_a_whole_response_in_the_history_reaches_a_server_that_refuses_its_fields(before):
    provider = Cerebras([text("Bye.")])
    earlier = {"role": "assistant", "content": "Hi.", "time_info": {"total_time": 0.1}}
    assert before(provider).post(request(messages=[*HELLO, earlier, *HELLO])).status == 200
    assert provider.taken[0]["messages"][1] == {"role": "assistant", "content": "Hi."}
