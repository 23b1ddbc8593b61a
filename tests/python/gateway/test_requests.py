"""What is refused, and what passes through to each kind of upstream."""

import json

import pytest

from .chat import BM25, CODE, FROM_CODE, LOOKUP, WEATHER, Chat, calls, sdk, tool
from .upstream import Chunks, Status, call, code, text, tool_names

HELLO = [{"role": "user", "content": "Hello."}]
CELL = {
    "type": "server_tool_use",
    "id": "srvtoolu_1",
    "name": "code_execution",
    "input": {"code": ""},
}
CALLER = {"type": "code_execution_20260120", "tool_id": "srvtoolu_1"}
MADE = {"type": "tool_use", "id": "toolu_1", "name": "lookup", "input": {}, "caller": CALLER}
RESULT = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "row"}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "aGk="}}
CACHED = {"cache_control": {"type": "ephemeral"}}
TREE = {
    "type": "object",
    "properties": {"root": {"$ref": "#/$defs/node"}},
    "$defs": {"node": {"type": "array", "items": {"$ref": "#/$defs/node"}}},
}


def request(**fields):
    return {"model": "m", "max_tokens": 10, "messages": HELLO, "tools": [CODE, LOOKUP]} | fields


def after(assistant, user):
    turns = [{"role": "assistant", "content": assistant}, {"role": "user", "content": user}]
    return request(messages=HELLO + turns)


def referring_to(name):
    found = RESULT | {"content": [{"type": "tool_reference", "tool_name": name}]}
    return after([MADE | {"caller": None}], [found])


REFUSED = [
    (b"{", "not valid"),
    (b"\xff", "not UTF-8"),
    (request(model=None), "model: Field required"),
    (request(max_tokens=None), "max_tokens: Field required"),
    (request(max_tokens="many"), "max_tokens: invalid type"),
    (request(messages=[]), "messages:"),
    (request(messages=[{"role": "robot", "content": "x"}]), "messages.0.role"),
    (request(messages=[{"role": "user", "content": 7}]), "messages.0.content"),
    (request(system=3), "system:"),
    (request(tool_choice="auto"), "tool_choice:"),
    (request(tools=[CODE | {"input_examples": [{}]}]), "takes no input_examples"),
    (request(tools=[BM25 | {"input_examples": [{}]}]), "takes no input_examples"),
    (request(tools=[7]), "tools.0"),
    (request(tools=[tool("a b")]), "tools.0.custom.name"),
    (request(tools=[WEATHER, WEATHER]), "must be unique"),
    (
        request(tools=[WEATHER | {"input_schema": {}}]),
        "tools.0.custom.input_schema.type: Field required",
    ),
    (request(tools=[tool("a", allowed_callers=["anyone"])]), "tools.0.allowed_callers"),
    (request(tools=[LOOKUP | {"strict": True}]), "strict"),
    (request(tools=[LOOKUP | {"input_schema": TREE}]), "Circular $ref detected"),
    (request(tools=[tool("a", input_examples=[{}, {"key": 1}])]), "input_examples.1"),
    (request(tools=[tool("a", defer_loading=True)]), "All tools cannot be deferred."),
    (request(tools=[BM25, tool("a", defer_loading=True, **CACHED)]), "cache_control"),
    (request(tools=[CODE | {"name": "python"}]), "must be 'code_execution'"),
    (request(tools=[CODE | {"type": "code_execution_20990101"}]), "code_execution_20990101"),
    (request(tools=[{"type": "bash_20250124", "name": "bash", **FROM_CODE}]), "bash_20250124"),
    (request(tool_choice={"type": "tool", "name": "lookup"}), "lacks `direct`"),
    (request(tool_choice={"type": "auto", "disable_parallel_tool_use": True}), "disable_parallel"),
    (request(container={"skills": [{"skill_id": "xlsx"}]}), "skills"),
    (request(mcp_servers=[{"type": "url", "name": "crm", "url": "http://127.0.0.1:1"}]), "`crm`"),
    (request(tools=[{"type": "mcp_toolset", "mcp_server_name": "crm"}]), "not configured"),
    (after([text("x")], [{"type": "container_upload", "file_id": "f"}]), "container_upload"),
    (after([CELL, MADE], [RESULT]), "container_id is required"),
    (after([MADE], [RESULT]), "source tool `srvtoolu_1` not found for tool use block `toolu_1`"),
    (after([CELL, MADE], [RESULT, text("And more.")]), "only `tool_result` blocks"),
    (after([CELL, MADE], [RESULT | {"content": [IMAGE]}]), "string or `text` blocks"),
    (after([CELL, MADE], [RESULT | {"status": "running"}]), "running"),
    (after([CELL, MADE], [RESULT | {"status": "failed", "is_error": True}]), "together"),
    (after([CELL, MADE], [RESULT, RESULT]), "single result"),
    (after([CELL], [RESULT]), "unexpected `tool_use_id`"),
    (after([CELL], [RESULT | {"tool_use_id": "srvtoolu_1"}]), "server tool call"),
    (referring_to("gone"), "Tool reference 'gone' not found in available tools"),
]


def test_bad_requests_are_refused_by_name(serve, upstream):
    gateway = serve()
    for body, reason in REFUSED:
        response = gateway.post(body)
        assert (response.status, reason in response.message) == (400, True), response.message
        assert response.json["error"]["type"] == "invalid_request_error"
        assert response.json["request_id"] == response.headers["request-id"]
    assert not upstream.requests


@pytest.mark.parametrize("field", ["temperature", "top_p", "top_k"])
def test_sampling_parameters_depend_on_the_version(serve, upstream, field):
    gateway, body = serve(), request(**{field: 1})
    refused = gateway.post(body, headers={"anthropic-version": "2026-10-21"})
    assert refused.status == 400 and field in refused.message
    upstream.play([text("Hi.")])
    gateway.post(body, headers={"anthropic-version": "2023-06-01"})
    assert [sent[field] for sent in upstream.requests] == [1]


def test_null_fields_are_not_passed_on(gateway, upstream):
    upstream.play([text("Hi.")])
    assert gateway.post(request(system=None, thread=None, temperature=None)).status == 200
    assert None not in upstream.requests[0].values()


def test_threads_are_refused_with_their_code(serve):
    error = serve().post(request(thread={"type": "create"})).json["error"]
    assert error["details"] == {"error_code": "thread_unsupported_request"}


def test_a_body_with_a_byte_order_mark_and_crlf_is_read(serve, upstream):
    upstream.play([text("Hi.")])
    body = json.dumps(request(), indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    assert serve().post(body).json["content"] == [text("Hi.")]


def test_fields_pass_through_to_anthropic(serve, upstream, stream):
    thought = {"type": "thinking", "thinking": "Hmm, well.", "signature": "c2ln"}
    search = {"type": "web_search_20250305", "name": "web_search"}
    examples = {"input_examples": [{"key": "Oslo"}]}
    upstream.play([thought, code("await lookup({})")], [text("Done.")])
    tools = [CODE, search, WEATHER | examples, LOOKUP | CACHED]
    extras = {
        "extra_body": {"novelty": [1]},
        "extra_headers": {"anthropic-beta": "new-1,code-execution-2,skills-2025-10-02"},
    }
    chat = Chat(serve(), tools, stream, system=[text("Be brief.") | CACHED], **extras)
    chat.say([IMAGE, text("Look.")])
    chat.answer({"content": "row", **CACHED})

    sent = upstream.requests[1]
    assert (sent["novelty"], sent["system"]) == ([1], [text("Be brief.") | CACHED])
    assert sent["tools"][1:] == [search, WEATHER | examples | CACHED]
    user, assistant, result = (message["content"][0] for message in sent["messages"])
    assert (user, assistant, result["cache_control"]) == (IMAGE, thought, CACHED["cache_control"])
    headers = upstream.headers[1]
    assert (headers["x-api-key"], headers["anthropic-beta"]) == ("test-key", "new-1")


def test_fields_are_translated_for_openai(serve, upstream):
    long_name = "x" * 100
    gateway = serve("--upstream-model", "local", api="openai")
    upstream.decide = lambda sent: [call(tool_names(sent)[0], {})]
    chat = Chat(
        gateway,
        [tool(long_name, "Long.", input_examples=[{"key": "é"}]), tool(long_name + "y")],
        system="Be brief.",
        stop_sequences=["END"],
        tool_choice={"type": "any", "disable_parallel_tool_use": True},
        extra_body={"seed": 7},
    )
    assert calls(chat.say([IMAGE, text("Look.")]))[0].name == long_name
    chat.answer({"content": [text("Failed."), IMAGE], "is_error": True})

    sent = upstream.requests[1]
    assert (sent["model"], sent["seed"], sent["stop"]) == ("local", 7, ["END"])
    assert (sent["tool_choice"], sent["parallel_tool_calls"]) == ("required", False)
    assert sent["tools"][0]["function"]["description"] == 'Long.\nExample input: {"key":"é"}'
    assert len(set(tool_names(sent))) == 2
    system, user, _, result, image = sent["messages"]
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,aGk="}}
    assert system == {"role": "system", "content": "Be brief."}
    assert (user["content"][0], result["content"], image["content"]) == (
        picture,
        "Error: Failed.",
        [picture],
    )
    assert "test-key" not in str(upstream.headers[0])

    refused = gateway.post(request(tools=[{"type": "web_search_20250305", "name": "web_search"}]))
    assert refused.status == 400 and "web_search_20250305" in refused.message


def test_max_completion_tokens_is_learned(serve, upstream):
    refusal = Status(400, "Use 'max_completion_tokens' instead.")
    upstream.decide = lambda sent: refusal if "max_tokens" in sent else [text("Hi.")]
    gateway = serve(api="openai")
    assert [gateway.post(request()).status for _ in range(2)] == [200, 200]
    assert [sent.get("max_completion_tokens") for sent in upstream.requests] == [None, 10, 10]


def fragments(*rows):
    """Deltas from rows of index, id, name and arguments, where None leaves the field out."""

    def given(**fields):
        return {key: value for key, value in fields.items() if value is not None}

    return [
        {"tool_calls": [given(index=index, id=id, function=given(name=name, arguments=part))]}
        for index, id, name, part in rows
    ]


def written(content):
    return Chunks([{"content": content[at : at + 3]} for at in range(0, len(content), 3)], "stop")


A, B, W = '{"key": "a"}', '{"key": "b"}', "weather"
AS_JSON = [f'{{"name": "weather", "arguments": {given}}}' for given in (A, B)]
AS_TAGS = (
    "<tool_call>\n<function=weather>\n<parameter=key>\n{}\n</parameter>\n</function>\n</tool_call>"
)
DEVIATIONS = {
    "no index": Chunks(
        fragments((None, "1", W, A[:4]), (None, None, None, A[4:]), (None, "2", W, B))
    ),
    "one index, no id": Chunks(fragments((0, None, W, A), (0, None, W, B))),
    "objects": Chunks(fragments((0, "1", W, {"key": "a"}), (1, "2", W, {"key": "b"}))),
    "new ids": Chunks(fragments((0, "1", W, A[:4]), (0, "2", W, A[4:]), (1, "3", W, B))),
    "interleaved": Chunks(fragments((0, "1", W, ""), (1, "2", W, B), (0, None, None, A))),
    "encoded twice": Chunks(fragments((0, "1", W, json.dumps(A)), (1, "2", W, B))),
    "stop": Chunks(fragments((0, "1", W, A), (1, "2", W, B)), "stop"),
    "tagged JSON": written("Sure." + "".join(f"<tool_call>{one}</tool_call>" for one in AS_JSON)),
    "bare JSON": written(f"[{', '.join(AS_JSON)}]"),
    "tags": written(AS_TAGS.format("a") + AS_TAGS.format("b")),
}


def test_openai_deviations_are_tolerated(serve, upstream, stream):
    gateway = serve(api="openai")
    for name, chunks in DEVIATIONS.items():
        upstream.play(chunks)
        reply = Chat(gateway, [WEATHER], stream).say()
        assert [made.input for made in calls(reply)] == [{"key": "a"}, {"key": "b"}], name
        assert reply.stop_reason == "tool_use" and len({made.id for made in calls(reply)}) == 2
        assert [block.text for block in reply.content if block.type == "text"] in ([], ["Sure."])

    for prose in ['{"name": "Ada", "arguments": {}}', "Write <tool_call> or [1] <"]:
        upstream.play(written(prose))
        assert [block.text for block in Chat(gateway, [WEATHER], stream).say().content] == [prose]

    upstream.play(Chunks(fragments((0, "1", W, A[:4])), "stop"))
    assert Chat(gateway, [WEATHER], stream, max_tokens=10).say().stop_reason == "max_tokens"


@pytest.mark.parametrize("api", ["anthropic", "openai"])
def test_count_tokens_counts_what_the_model_would_see(serve, upstream, api):
    messages = sdk(serve(api=api)).messages

    def count(*tools):
        response = messages.with_raw_response.count_tokens(model="m", messages=HELLO, tools=tools)
        return response.parse().input_tokens, response.headers.get("toolcell-estimate")

    wordy = tool("wordy", "word " * 1000)
    if api == "anthropic":
        assert count(CODE, LOOKUP) == (4242, None)
        assert tool_names(upstream.requests[0]) == ["code_execution"]
    else:
        (shown, estimate), (deferred, _) = (
            count(BM25, wordy),
            count(BM25, wordy | {"defer_loading": True}),
        )
        assert estimate == "true" and 1000 < shown - deferred < 1100
