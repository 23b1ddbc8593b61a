"""`--upstream-api responses`."""

import json
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import anthropic
import pytest

from .chat import CODE, LOOKUP, WEATHER, Chat, calls, kinds, output, sdk
from .process import clean_environment
from .providers.base import musing, opaque
from .providers.responses import Responses
from .test_chat_providers import ECHO, THINKING, said
from .test_requests import HELLO, IMAGE, MADE, RESULT, after, request
from .upstream import call, text


@pytest.mark.parametrize("fields", [THINKING, {}], ids=["thinking", "no thinking"])
def test_every_item_returns_in_its_place_and_nothing_is_stored(before, stream, fields):
    unknown = {"type": "compaction", "id": "cmp_1", "encrypted_content": opaque("all")}
    first = [text("Looking."), unknown, ECHO, call("weather", {"key": "Oslo"})]
    provider = Responses(first, [text("Nearly."), text("Done.")], [text("Bye.")])
    gateway = before(provider)
    chat = Chat(gateway, [CODE, LOOKUP, WEATHER], stream, system="Be brief.", **fields)
    reply = chat.say()
    assert (said(reply, "text"), said(reply, "thinking")) == (
        "Looking.",
        musing(0) if fields else "",
    )
    usage = reply.usage
    assert (usage.input_tokens, usage.output_tokens) == (6, 3)
    assert (usage.cache_read_input_tokens, usage.cache_creation_input_tokens) == (20, 4)
    chat.answer("sunny")
    gateway.restart()
    last = chat.answer("row")
    assert (output(last).stdout, last.content[-1].text) == ("row\n", "Done.")
    chat.say("Thanks.")

    def without_arguments(items):
        return [item | {"arguments": None} for item in items]

    sent = provider.taken[-1]
    ours = [item for item in sent["input"] if "id" in item]
    assert without_arguments(ours) == without_arguments(provider.issued[:-2])
    assert ours[4]["arguments"] == '{"key":"Oslo"}'
    assert [item["output"] for item in sent["input"] if "output" in item] == ["sunny", "row\n"]
    assert (sent["store"], sent["instructions"], sent["max_output_tokens"]) == (
        False,
        "Be brief.",
        1000,
    )
    assert [tool["strict"] for tool in sent["tools"]] == [False, False]


def test_text_streams_as_it_arrives(before):
    provider, heard, in_time = Responses([text("One two three.")]), threading.Event(), []
    provider.mid_text = lambda: in_time.append(heard.wait(30))
    with sdk(before(provider)).messages.stream(**request()) as events:
        assert next(events.text_stream) == "One two"
        heard.set()
        assert events.get_final_text() == "One two three."
    assert in_time == [True]


def test_fields_and_a_history_from_elsewhere_are_translated(before):
    provider = Responses([call("weather", {})])
    pdf = {"type": "document", "source": IMAGE["source"] | {"media_type": "application/pdf"}}
    thought = {"type": "thinking", "thinking": "Hmm.", "signature": "c2ln"}
    result = RESULT | {"content": [text("No."), IMAGE], "is_error": True}
    history = after([thought, text("So."), MADE | {"caller": None}], [result, pdf, text("And?")])
    history["messages"].append({"role": "system", "content": "Be kind."})
    schema = {"type": "object"}
    history |= {
        "tools": [WEATHER | {"strict": True}],
        "tool_choice": {"type": "tool", "name": "weather", "disable_parallel_tool_use": True},
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": schema}},
        "metadata": {"user_id": "u" * 150},
        "top_k": 4,
    }
    assert before(provider).post(history).json["content"][0]["name"] == "weather"
    [sent] = provider.taken
    assert (sent["tool_choice"]["name"], sent["parallel_tool_calls"]) == ("weather", False)
    assert (sent["reasoning"], sent["text"]["format"]["schema"]) == ({"effort": "low"}, schema)
    assert sent["tools"][0]["strict"]
    _, words, _, answer, user, system = sent["input"]
    assert (words["content"], system) == ("So.", {"role": "system", "content": "Be kind."})
    assert [part.get("text") for part in answer["output"]] == ["Error: No.", None]
    assert [part["type"] for part in user["content"]] == ["input_file", "input_text"]


def test_stop_sequences_are_applied_by_the_gateway(before, stream):
    cut, whole = [text("One, two, THE END, three"), call("weather", {})], [text("Not THE")]
    chat = Chat(before(Responses(cut, whole)), [WEATHER], stream, stop_sequences=["THE END"])
    reply = chat.say()
    assert (said(reply, "text"), calls(reply)) == ("One, two, ", [])
    assert (reply.stop_reason, reply.stop_sequence) == ("stop_sequence", "THE END")
    reply = chat.say("More.")
    assert (said(reply, "text"), reply.stop_reason) == ("Not THE", "end_turn")


def test_an_unfinished_response_says_why_and_can_be_followed(before, stream):
    provider = Responses([], [text("So"), call("weather", '{"ke')], [], [text("Hi.")])
    chat = Chat(before(provider), [WEATHER], stream)
    for reason, stop_reason, words in [
        ("max_output_tokens", "max_tokens", ""),
        ("max_output_tokens", "max_tokens", "So"),
        ("content_filter", "refusal", ""),
    ]:
        provider.ending = {"status": "incomplete", "incomplete_details": {"reason": reason}}
        reply = chat.say()
        assert (reply.stop_reason, said(reply, "text"), calls(reply)) == (stop_reason, words, [])
    assert kinds(chat.say())[0] == "text"


def test_a_failed_response_is_an_error_with_its_reason(before, stream):
    provider = Responses([text("It is safe to delete")])
    provider.ending = {
        "status": "failed",
        "error": {"code": "server_error", "message": "It broke."},
    }
    with pytest.raises(anthropic.APIStatusError, match="It broke"):
        Chat(before(provider), stream=stream).say()


def test_the_upstream_counts_tokens(before):
    messages = sdk(before(Responses(), "--upstream-body", '{"temperature": 0}')).messages
    assert messages.count_tokens(model="m", messages=HELLO, tools=[WEATHER]).input_tokens == 321


def test_the_token_harness_measures_a_model(toolcell_binary):
    provider = Responses([call("count_stock", {"item": "bolt"})], [text('{"count": 7}')])
    task = Path(__file__).parents[2] / "src/tokens/stock.py"
    command = [toolcell_binary, "bench", "tokens", "--json", "--task", task, "--mode", "direct"]
    command += ["--trials", "1", "--upstream", provider.url, "--upstream-model", "gpt"]
    command += ["--upstream-api", "responses", "--upstream-body", '{"temperature": 0}']
    with closing(provider):
        report = json.loads(subprocess.check_output(command, env=clean_environment()))
    direct = report["tasks"][0]["modes"]["direct"]
    assert (direct["passed"], direct["input_tokens"], direct["output_tokens"]) == (1, 60, 6)
    sent = provider.taken[-1]
    assert (sent["temperature"], sent["input"][1]["encrypted_content"]) == (0, opaque(0))
