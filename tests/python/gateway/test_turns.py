"""Programmatic, search and mixed turns through the official Python SDK."""

import itertools
import json
import re

import anthropic
import pytest

from .chat import (
    BM25,
    CODE,
    FROM_CODE,
    LOOKUP,
    REGEX,
    WEATHER,
    Chat,
    calls,
    kinds,
    output,
    sdk,
    tool,
)
from .upstream import Turn, call, code, results, text, tool_names

SUM = """
first = json.loads(await lookup({"key": "a"}))
rest = await asyncio.gather(lookup({"key": "b"}), lookup({"key": "c"}))
print(first["n"] + sum(json.loads(row)["n"] for row in rest), "°")
"""
ROW = '{"n": 2, "secret": "PRIVATE"}'
DEFERRED = [
    tool("refund", "Refund an order.", defer_loading=True),
    tool("ledger", "Read the accounting ledger.", defer_loading=True, **FROM_CODE),
    tool("unrelated", "Water the plants.", defer_loading=True),
]


def test_a_programmatic_turn(gateway, upstream, stream):
    upstream.play([text("Adding."), code(SUM)], [text("Six.")], [text("Welcome.")])
    chat = Chat(gateway, stream=stream)

    first = chat.say()
    assert (kinds(first), first.stop_reason) == (
        ["text", "server_tool_use", "tool_use"],
        "tool_use",
    )
    cell, made = first.content[1:]
    assert (cell.input, made.name, made.input) == ({"code": SUM}, "lookup", {"key": "a"})
    assert (made.caller.type, made.caller.tool_id) == ("code_execution_20260120", cell.id)

    second = chat.answer(ROW)
    assert [made.input["key"] for made in second.content] == ["b", "c"]
    assert (second.usage.input_tokens, second.usage.output_tokens) == (0, 0)
    assert second.container.id == first.container.id
    assert second.container.expires_at > first.container.expires_at
    assert len(upstream.requests) == 1

    last = chat.answer(ROW, [text(ROW)])
    assert (kinds(last), last.stop_reason) == (["code_execution_tool_result", "text"], "end_turn")
    assert (last.content[0].tool_use_id, output(last).stdout) == (cell.id, "6 °\n")

    chat.say("Thanks.")
    assert results(upstream.requests[-1]) == ["6 °\n"]
    assert tool_names(upstream.requests[0]) == ["code_execution"]
    assert "PRIVATE" not in "".join(upstream.bodies)


def test_the_prompt_only_grows(gateway, upstream, stream):
    upstream.play(
        [text("Ünïcode"), call("tool_search_tool_bm25", {"query": "ledger", "limit": 1})],
        [code("print('é')")],
        [code("await ledger({})")],
        [call("weather", {"key": "Zürich"})],
        [text("Done.")],
        [text("Bye.")],
    )
    chat = Chat(gateway, [CODE, BM25, WEATHER, *DEFERRED], stream, system="Be brief.")
    chat.say()
    chat.answer("rows")
    chat.answer("sunny")
    chat.say("More.")
    assert len(upstream.bodies) == 6
    for earlier, later in itertools.pairwise(upstream.bodies):
        start = earlier.index('"messages":')
        end = json.JSONDecoder().raw_decode(earlier, start + len('"messages":'))[1]
        assert later.startswith(earlier[: end - 1]) and later.endswith(earlier[end:])


def test_streamed_and_whole_replies_are_equal(gateway, upstream):
    def converse(stream):
        thought = {"type": "thinking", "thinking": "Let me think it over.", "signature": "c2ln"}
        upstream.play(
            [thought, text("Searching."), call("tool_search_tool_regex", {"pattern": "ledger"})],
            [text("Both."), code("print(await ledger({}))"), call("weather", {"key": "Oslo"})],
            [text("All done here.")],
        )
        chat = Chat(
            gateway, [CODE, REGEX, WEATHER, *DEFERRED], stream, thinking={"type": "adaptive"}
        )
        replies = [chat.say(), chat.answer("cold"), chat.answer("rows")]
        dumped = json.dumps([reply.model_dump(mode="json", exclude_none=True) for reply in replies])
        return json.loads(
            re.sub(r'"((msg|container|(srv)?toolu)_\w+|20\d\d-[^"]+)"', '"?"', dumped)
        )

    whole = converse(False)
    assert whole[0]["content"][0]["thinking"] == "Let me think it over."
    assert converse(True) == whole


def test_text_streams_before_the_model_has_finished(gateway, upstream):
    turn = Turn([text("One two three four five six.")], wait_at=4)
    upstream.play(turn)
    request = Chat(gateway).request() | {"messages": [{"role": "user", "content": "Go."}]}
    with sdk(gateway).with_options(timeout=10).messages.stream(**request) as events:
        assert next(events.text_stream) == "One two"
        turn.go.set()
        assert events.get_final_text() == "One two three four five six."


def test_the_tool_runner_falls_back_from_threads(gateway, upstream, stream):
    seen = []

    @anthropic.beta_tool(allowed_callers=["code_execution_20260120"], defer_loading=True)
    def lookup(key: str) -> str:
        """Look up a record."""
        seen.append(key)
        return ROW

    @anthropic.beta_tool
    def weather(key: str) -> str:
        """The forecast."""
        return "sunny"

    search = call("tool_search_tool_bm25", {"query": "record"})
    upstream.play([search], [code(SUM), call("weather", {"key": "Oslo"})], [text("Six.")])
    runner = sdk(gateway).beta.messages.tool_runner(
        model="m",
        max_tokens=1000,
        tools=[CODE, BM25, lookup, weather],
        messages=[{"role": "user", "content": "Go."}],
        stream=stream,
    )
    assert runner.until_done().content[-1].text == "Six."
    assert sorted(seen) == ["a", "b", "c"]
    assert results(upstream.requests[-1])[1:] == ["sunny", "6 °\n"]


def test_a_failed_script_goes_back_to_the_model_and_variables_persist(gateway, upstream, stream):
    upstream.play([code("x = 20\n1 / 0")], [code("print(x + 1)")], [text("21")])
    chat = Chat(gateway, stream=stream)
    reply = chat.say()
    assert kinds(reply) == ["server_tool_use", "code_execution_tool_result"] * 2 + ["text"]
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (300, 30)
    failure, success = results(upstream.requests[-1])
    assert "1 / 0" in failure and "ZeroDivisionError" in failure and success == "21\n"

    upstream.play([code("print(x * 2)")], [text("40")])
    assert output(chat.say("Again.")).stdout == "40\n"
    chat.container = None
    upstream.play([code("print(x)")], [text("Gone.")])
    assert "NameError" in output(chat.say("Afresh.")).stderr


@pytest.mark.parametrize("failed", [{"is_error": True}, {"status": "failed"}])
def test_a_failed_tool_raises_in_the_script(serve, upstream, failed):
    script = "try: await lookup({})\nexcept ToolError as error: print('caught', error)"
    upstream.play([code(script)], [text("Oh.")])
    chat = Chat(serve())
    chat.say()
    assert re.match(
        "caught .*no such row", output(chat.answer({"content": "no such row", **failed})).stdout
    )


def test_a_script_reaches_only_tools_that_opt_in(serve, upstream):
    upstream.play([code("await weather({})")], [text("No.")])
    assert "NameError" in output(Chat(serve(), [CODE, LOOKUP, WEATHER]).say()).stderr


def test_a_direct_call_of_a_code_only_tool_reaches_the_client(gateway, upstream, stream):
    upstream.play([call("lookup", {})], [text("Done.")])
    chat = Chat(gateway, stream=stream)
    [made] = chat.say().content
    assert (made.name, made.caller.type) == ("lookup", "direct")
    chat.answer("row")
    assert results(upstream.requests[1]) == ["row"]


@pytest.mark.parametrize("rule", ["allow = false", "needs_approval = true"])
def test_a_direct_call_is_no_way_around_the_policy(serve, upstream, tmp_path, rule):
    (tmp_path / "policy.toml").write_text(f'[[rules]]\ntools = "lookup"\n{rule}\n')
    upstream.play([call("lookup", {})], [text("No.")])
    assert kinds(Chat(serve("--policy", tmp_path / "policy.toml")).say()) == ["text"]
    assert "The policy does not let" in results(upstream.requests[1])[0]


@pytest.mark.parametrize(
    ("entry", "allowed", "caller"),
    [
        ("20250522", "20260120", "20260120"),
        ("20250825", "20250825", "20250825"),
        ("20260521", "20260521", "20260120"),
        (None, "20260120", "20260120"),
    ],
)
def test_every_version(serve, upstream, entry, allowed, caller):
    upstream.play([code("await lookup({})")])
    tools = [tool("lookup", allowed_callers=[f"code_execution_{allowed}"])]
    tools += [CODE | {"type": f"code_execution_{entry}"}] if entry else []
    assert calls(Chat(serve(), tools).say())[0].caller.type == f"code_execution_{caller}"


def test_a_client_may_drop_the_container_and_callers(gateway, upstream):
    upstream.play([code(SUM)], [text("Six.")])
    chat = Chat(gateway)
    chat.say()
    for answers in ([ROW], [ROW, ROW]):
        chat.container = None
        for block in chat.messages[-1]["content"]:
            del block["caller"]
        reply = chat.answer(*answers)
    assert output(reply).stdout == "6 °\n"
    assert "PRIVATE" not in "".join(upstream.bodies)


def test_two_scripts_in_one_turn_run_in_order(gateway, upstream, stream):
    upstream.play([code("a = await lookup({})"), code("print(a, await lookup({}))")], [text("Ok.")])
    chat = Chat(gateway, stream=stream)
    assert kinds(chat.say()) == ["server_tool_use", "server_tool_use", "tool_use"]
    assert kinds(chat.answer("one")) == ["code_execution_tool_result", "tool_use"]
    assert output(chat.answer("two")).stdout == "one two\n"


def test_the_loop_pauses_and_carries_on(serve, upstream, stream):
    upstream.play([code("n = 1")], [code("n += 1")], [code("print(n)")], [text("Two.")])
    chat = Chat(serve("--max-model-turns", 2), stream=stream)
    assert chat.say().stop_reason == "pause_turn"
    reply = chat.send()
    assert (reply.stop_reason, output(reply).stdout) == ("end_turn", "2\n")


def test_a_forced_tool_is_forced_once(serve, upstream):
    upstream.play([code("print(1)")], [text("One.")])
    Chat(serve(), tool_choice={"type": "tool", "name": "code_execution"}).say()
    assert [request["tool_choice"]["type"] for request in upstream.requests] == ["tool", "auto"]


def test_values_cross_exactly(gateway, upstream):
    exact = '{"z":123456789012345678901234567890,"a":1.10}'
    open_tool = {"name": "store", "input_schema": {"type": "object"}, **FROM_CODE}
    script = "print(await store({'z': 123456789012345678901234567890, 'a': 0.1}))"
    upstream.play([code(script)], [call("weather", exact)])
    chat = Chat(gateway, [open_tool, WEATHER])
    assert list(calls(chat.say())[0].input.items()) == [
        ("z", 123456789012345678901234567890),
        ("a", 0.1),
    ]
    events = gateway.post(chat.prepare(exact) | {"stream": True}).data.decode()
    assert json.dumps(exact + "\n") in events and json.dumps(exact) in events


@pytest.mark.parametrize(
    ("entry", "search"), [(BM25, {"query": "refund orders"}), (REGEX, {"pattern": "REFUND|zzz"})]
)
def test_a_search_loads_a_direct_tool(gateway, upstream, stream, entry, search):
    upstream.play([call(entry["name"], search)], [call("refund", {"key": "7"})], [text("Done.")])
    chat = Chat(gateway, [entry, WEATHER, DEFERRED[0], DEFERRED[2]], stream)
    reply = chat.say()
    assert kinds(reply) == ["server_tool_use", "tool_search_tool_result", "tool_use"]
    assert [found.tool_name for found in reply.content[1].content.tool_references] == ["refund"]
    assert reply.content[2].caller.type == "direct" and reply.container is None
    chat.answer("refunded")
    before = [entry["name"], "weather"]
    assert list(map(tool_names, upstream.requests)) == [
        before,
        [*before, "refund"],
        [*before, "refund"],
    ]
    assert "plants" not in "".join(upstream.bodies)


def test_a_search_defines_a_tool_for_scripts_once(gateway, upstream):
    search = [call("tool_search_tool_bm25", {"query": "ledger"})]
    upstream.play(search, search, [code("print(await ledger({}))")], [text("Done.")])
    chat = Chat(gateway, [CODE, BM25, *DEFERRED])
    chat.say()
    assert output(chat.answer("balanced")).stdout == "balanced\n"
    assert "accounting" not in upstream.bodies[0]
    first, second, _ = results(upstream.requests[-1])
    assert "def ledger(" in first and "accounting" in first and "accounting" not in second


@pytest.mark.parametrize(
    "search", [{"pattern": "[a"}, {"pattern": "a" * 201}, {"pattern": "a", "limit": 0}, {}]
)
def test_a_bad_search_is_a_result(serve, upstream, search):
    upstream.play([call("tool_search_tool_regex", search)], [text("Oops.")])
    content = Chat(serve(), [REGEX, *DEFERRED]).say().content[1].content
    assert (content.type, content.error_code) == (
        "tool_search_tool_result_error",
        "invalid_tool_input",
    )
    assert content.error_message in results(upstream.requests[1])[0]


def test_a_client_may_search_for_itself(gateway, upstream):
    upstream.play([call("find", {})], [call("refund", {})])
    chat = Chat(gateway, [tool("find"), DEFERRED[0], DEFERRED[2]])
    chat.say()
    chat.answer([{"type": "tool_reference", "tool_name": "refund"}])
    assert tool_names(upstream.requests[1]) == ["find", "refund"]


def test_an_upstream_that_defers_tools_keeps_one_tool_list(serve, upstream):
    upstream.play([call("tool_search_tool_regex", {"pattern": "refund|ledger"})], [text("Found.")])
    Chat(serve("--upstream-defers-tools"), [BM25, REGEX, *DEFERRED]).say()
    first, second = upstream.requests
    assert first["tools"] == second["tools"] and first["tools"][-1]["defer_loading"]
    result, note = second["messages"][-1]["content"]
    assert result["content"] == [{"type": "tool_reference", "tool_name": "refund"}]
    assert "def ledger(" in note["text"]


def test_server_tools_wait_for_direct_calls(gateway, upstream, stream):
    search = call("tool_search_tool_bm25", {"query": "refund"})
    upstream.play([call("weather", {}), search, code("print(await lookup({}))")], [text("Done.")])
    chat = Chat(gateway, [CODE, BM25, LOOKUP, WEATHER, *DEFERRED], stream)
    assert kinds(chat.say()) == ["tool_use", "server_tool_use", "server_tool_use"]
    assert kinds(chat.answer("sunny")) == ["tool_search_tool_result", "tool_use"]
    assert kinds(chat.answer("row")) == ["code_execution_tool_result", "text"]
    assert results(upstream.requests[1]) == ["sunny", "Loaded: refund", "row\n"]
