"""Hosted web tools, and a history that signed thinking does not let change."""

import pytest

from .chat import BM25, CODE, LOOKUP, WEATHER, Chat, calls, output, tool
from .providers.chat import Gemini
from .providers.messages import THINK, Anthropic, Compatible, blocks_of, web_search
from .test_chat_providers import ECHO, THINKING
from .upstream import call, code, results, text, tool_names

WEB = {"type": "web_search_20260209", "name": "web_search"}
DEFERRED = [tool(name, f"Gets the {name}.", defer_loading=True) for name in ("price", "weight")]


def say(chat, words):
    """Keeps the reply in the history without the nulls that the SDK adds inside a block."""
    reply = chat.say(words)
    chat.messages[-1]["content"] = [block.to_dict(exclude_none=True) for block in reply.content]


def search(query):
    return call(BM25["name"], {"query": query})


def test_the_upstreams_own_sandbox_and_all_later_turns_return(before, stream):
    searched = [*web_search(in_sandbox=True), text("Found it.")]
    provider = Anthropic(searched, [text("The page says so.")], [text("Bye.")])
    gateway = before(provider)
    chat = Chat(gateway, [WEB], stream)
    for words in ("Go.", "Says who?", "Thanks."):
        say(chat, words)
    assert blocks_of(provider.taken[-1], "assistant") == [*searched, text("The page says so.")]
    assert [sent.get("container") for sent in provider.taken] == [None, *["container_01Up"] * 2]
    assert gateway.metric("cells_total") == 0


def test_a_web_search_beside_our_code_execution(before, stream):
    searched = web_search(in_sandbox=False)
    provider = Anthropic([THINK, *searched, ECHO], [THINK, text("Done.")], [text("Bye.")])
    chat = Chat(before(provider), [CODE, LOOKUP, WEB], stream, **THINKING)
    say(chat, "Go.")
    assert output(chat.answer("row")).stdout == "row\n"
    chat.say("Thanks.")
    assert provider.taken[-1]["tools"][-1] == WEB | {"allowed_callers": ["direct"]}
    assert blocks_of(provider.taken[-1], "assistant")[1:3] == searched


@pytest.mark.parametrize("fields", [THINKING, {}], ids=["asked", "by default"])
def test_thinking_survives_searches(before, stream, fields):
    provider = Anthropic(
        [THINK, search("price")],
        [search("weight")],
        [THINK, call("price", {})],
        [THINK, text("Done.")],
    )
    chat = Chat(before(provider), [BM25, *DEFERRED], stream, **fields)
    chat.say()
    assert chat.answer("3").content[-1].text == "Done."
    assert tool_names(provider.taken[-1])[1:] == ["price", "weight"]
    thinking = [b for b in blocks_of(provider.taken[-1], "assistant") if b["type"] == "thinking"]
    assert len(thinking) == 2


def test_later_thinking_survives_when_the_oldest_is_left_out(before):
    provider = Anthropic([THINK, search("price")], [THINK, text("Found.")], [text("Bye.")])
    chat = Chat(before(provider), [BM25, *DEFERRED])
    chat.say()
    del chat.messages[-1]["content"][0]
    assert chat.say("Thanks.").content[0].text == "Bye."


def test_thinking_survives_a_search_by_the_client(before):
    provider = Anthropic([THINK, call("find", {})], [THINK, call("price", {})], [text("Done.")])
    chat = Chat(before(provider), [tool("find"), *DEFERRED])
    chat.say()
    chat.answer([{"type": "tool_reference", "tool_name": "price"}])
    assert chat.answer("3").content[0].text == "Done."


def test_a_server_without_tool_search_gets_found_tools_as_any_other(before):
    provider = Compatible([THINK, search("price")], [call("price", {})])
    reply = Chat(before(provider), [BM25, *DEFERRED], **THINKING).say()
    assert [made.name for made in calls(reply)] == ["price"]
    assert results(provider.taken[-1]) == ["Loaded: price"]


@pytest.mark.parametrize("first", [[THINK], []], ids=["after thinking", "before thinking"])
def test_thinking_survives_a_correction(before, stream, first):
    provider = Anthropic(
        [*first, text("So."), call("weather", "{")],
        [THINK, ECHO],
        [THINK, code("print(2)")],
        [text("Done.")],
    )
    gateway = before(provider)
    chat = Chat(gateway, [CODE, LOOKUP, WEATHER], stream, **THINKING)
    assert [made.name for made in calls(chat.say())] == ["lookup"]
    gateway.restart()
    assert chat.answer("row").content[-1].text == "Done."
    correction, *printed = results(provider.taken[-1])
    assert "not a valid JSON object" in correction and printed == ["row\n", "2\n"]


def test_a_conversation_moves_here_from_another_provider(before):
    chat = Chat(before(Gemini([call("weather", {})])), [WEATHER])
    chat.say()
    moved = before(Anthropic([text("Done.")])).post(chat.prepare("sunny"))
    assert moved.json["content"] == [text("Done.")]
