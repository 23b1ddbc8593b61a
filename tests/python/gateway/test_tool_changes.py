"""`tool_addition` and `tool_removal` beside code execution, searches and MCP servers."""

import json
from itertools import pairwise

import anthropic
import pytest

from .chat import BM25, CODE, FROM_CODE, LOOKUP, WEATHER, Chat, calls, kinds, output, sdk, tool
from .test_mcp_calls import ECHO_SERVER
from .upstream import call, code, results, text, tool_names

PRICE = tool("price", "What an item costs.", **FROM_CODE)


def define(definition):
    return {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": definition}}


def refer(kind, name):
    return {"type": f"tool_{kind}", "tool": {"type": "tool_reference", "name": name}}


def change(chat, *blocks):
    chat.messages.append({"role": "user", "content": "Go on."})
    chat.messages.append({"role": "system", "content": list(blocks)})
    return chat.send()


def told(request):
    """The content of the last system message."""
    return [it["content"] for it in request["messages"] if it["role"] == "system"][-1]


def assert_only_appended(requests):
    """What signed thinking and the prompt cache depend on."""
    for earlier, later in pairwise(requests):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
        loaded = [[t for t in it["tools"] if not t.get("defer_loading")] for it in (earlier, later)]
        assert loaded[0] == loaded[1]


@pytest.mark.parametrize("first", [[CODE, LOOKUP], [CODE]], ids=["beside", "alone"])
def test_a_tool_for_scripts_comes_and_goes(gateway, upstream, first):
    use = "print(await price({}))"
    upstream.play([code("kept = 1")], [text("Ok.")], [code(use)], [text("Ok.")])
    chat = Chat(gateway, first)
    chat.say()
    change(chat, define(PRICE))
    assert output(chat.answer("21")).stdout == "21\n"
    assert "What an item costs." in json.dumps(told(upstream.requests[-1]))
    assert upstream.bodies[-1].count("Tools are global async functions") == 1

    upstream.play([call("price", {})], [code(use)], [text("Gone.")])
    assert output(change(chat, refer("removal", "price"))).return_code == 1
    assert "has been removed" in results(upstream.requests[-2])[-1]
    assert_only_appended([*upstream.requests[:-2], upstream.requests[-1]])


def test_anthropic_is_sent_changes_of_direct_tools_as_changes(serve, upstream):
    upstream.decide = lambda request: [text("Ok.")]
    chat = Chat(serve(), [CODE, LOOKUP, BM25, tool("rare", defer_loading=True)])
    chat.say()
    breakpoint = {"cache_control": {"type": "ephemeral"}}
    change(chat, define(WEATHER | {"allowed_callers": ["direct"]}) | breakpoint)
    assert told(upstream.requests[-1]) == [define(WEATHER) | breakpoint]
    blocks = [refer("addition", "rare"), refer("removal", "weather")]
    change(chat, *blocks)
    assert told(upstream.requests[-1]) == blocks
    assert upstream.requests[-1]["tools"][-1] == tool("rare", defer_loading=True)
    assert_only_appended(upstream.requests)


def test_other_upstreams_get_a_changed_list(serve, upstream):
    upstream.play([call("weather", {})], [call("rare", {})])
    chat = Chat(serve(api="openai"), [WEATHER, tool("rare", defer_loading=True)])
    reply = change(
        chat, refer("addition", "rare"), define(tool("new")), refer("removal", "weather")
    )
    assert tool_names(upstream.requests[0]) == ["rare", "new"]
    assert [made.name for made in calls(reply)] == ["rare"]


def test_a_search_reads_the_same_after_its_tool_is_replaced(serve, upstream):
    search = call("tool_search_tool_bm25", {"query": "price"})
    upstream.play([search], [text("Found.")], [text("Ok.")], [search], [text("None.")])
    chat = Chat(serve(), [CODE, BM25, PRICE | {"defer_loading": True}])
    chat.say()
    change(chat, define(PRICE | {"description": "In cents."}))
    assert "In cents." in json.dumps(told(upstream.requests[-1]))
    change(chat, refer("removal", "price"))
    assert "No tools match" in results(upstream.requests[-1])[-1]
    assert_only_appended(upstream.requests)


def test_code_execution_itself_can_be_added(serve, upstream):
    upstream.play([code("print(await price({}))")], [text("Ok.")])
    chat = Chat(serve(), [WEATHER])
    change(chat, define(PRICE))
    [added] = told(upstream.requests[0])
    assert added["tool"]["definition"]["name"] == "code_execution"
    assert output(chat.answer("21")).stdout == "21\n"


def test_the_policy_governs_added_tools(serve, upstream, policy):
    rules = '[[rules]]\nneeds_approval = true\n[[rules]]\ntools = "erase"\nallow = false'
    upstream.play([call("erase", {})], [call("weather", {})])
    chat = Chat(serve("--policy", policy(rules)), [LOOKUP])
    [made] = change(chat, define(tool("erase")), define(WEATHER)).content
    assert (made.name, made.needs_approval) == ("weather", True)
    assert told(upstream.requests[0]) == [define(WEATHER)]


def test_an_mcp_servers_tools_change_by_reference(serve, upstream, tmp_path):
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"s": ECHO_SERVER}}))
    toolset = {"type": "mcp_toolset", "mcp_server_name": "s"}
    deferred = toolset | {"default_config": {"defer_loading": True}}
    chat = Chat(serve("--mcp", tmp_path / "mcp.json", api="openai"), [WEATHER, deferred])
    upstream.play(*[[call("s__echo", {})], [text("Ok.")]] * 2)
    one = {"type": "mcp_tool_reference", "server_name": "s", "name": "echo"}
    assert "mcp_tool_result" in kinds(change(chat, {"type": "tool_addition", "tool": one}))
    every = {"type": "mcp_toolset_reference", "server_name": "s"}
    assert kinds(change(chat, {"type": "tool_removal", "tool": every})) == ["text"]
    first, last = upstream.requests[0], upstream.requests[-1]
    assert (tool_names(first), tool_names(last)) == (["weather", "s__echo"], ["weather"])


@pytest.mark.parametrize(
    ("block", "reason"),
    [
        ({"type": "tool_addition"}, "tool: Field required"),
        (define({"name": "price"}), "input_schema"),
        (define({"type": "mcp_toolset", "mcp_server_name": "s"}), "add them by reference"),
        (define(tool("get-price", **FROM_CODE)), "names that differ in Python"),
    ],
)
def test_a_bad_change_is_refused(serve, block, reason):
    with pytest.raises(anthropic.BadRequestError, match=reason):
        change(Chat(serve(), [CODE, tool("get_price", **FROM_CODE)]), block)


def test_the_runner_adds_a_tool_while_a_script_waits(gateway, upstream):
    @anthropic.beta_tool(**FROM_CODE)
    def price() -> str:
        """What an item costs."""
        return "21"

    @anthropic.beta_tool(**FROM_CODE)
    def log_in() -> str:
        """Makes more tools available."""
        runner.add_tools(price)
        return "welcome"

    upstream.play([code("await log_in({})")], [code("print(await price({}))")], [text("Ok.")])
    runner = sdk(gateway).beta.messages.tool_runner(
        model="m",
        max_tokens=100,
        messages=[{"role": "user", "content": "Go."}],
        tools=[CODE, log_in],
        betas=["inline-tools-2026-09-15"],
    )
    assert output(runner.until_done()).stdout == "21\n"
    assert_only_appended(upstream.requests)
