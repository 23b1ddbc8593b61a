"""Providers of chat completions get their state back, and requests in a form that they take."""

import json

import pytest

from .chat import CODE, LOOKUP, WEATHER, Chat, calls, kinds, output
from .providers import chat as providers
from .providers.base import musing, opaque
from .providers.chat import assistants
from .test_requests import HELLO, MADE, RESULT, after, request
from .upstream import Status, call, code, text

THINKING = {"thinking": {"type": "adaptive"}}
ECHO = code("print(await lookup({}))")


def said(reply, kind):
    return "".join(getattr(block, kind) for block in reply.content if block.type == kind)


def state_of(message):
    """A message's fields and its calls' fields that are not part of the API."""
    own = {"role", "content", "tool_calls", "id", "type", "function"}
    parts = [message, *message.get("tool_calls", [])]
    return [{key: part[key] for key in part.keys() - own} for part in parts]


def routed(number, *more):
    details = [{"type": "reasoning.text", "text": musing(number)}, *more]
    details = [detail | {"format": "gemini-v1", "index": 0} for detail in details]
    return {"reasoning": musing(number), "reasoning_details": details}


SEALED = {"type": "reasoning.encrypted", "data": opaque(0), "id": "call-0-0"}
SIGNED = {"extra_content": {"google": {"thought_signature": opaque(0)}}}
# The state of a turn with two calls, and of the answer after it.
STATE = {
    "Gemini": ([{}, SIGNED, {}], {}),
    "DeepSeek": ([{"reasoning_content": musing(0)}, {}, {}], {"reasoning_content": musing(1)}),
    "OpenRouter": ([routed(0, SEALED), {}, {}], routed(1)),
    "Ollama": ([{"reasoning": musing(0)}, {}, {}], {"reasoning": musing(1)}),
    "Cerebras": ([{"reasoning": musing(0)}, {}, {}], {"reasoning": musing(1)}),
    "Novel": (
        [
            {"scratchpad": opaque(0)},
            {"seal": {"of": ["code_execution"]}},
            {"seal": {"of": ["weather"]}},
        ],
        {"scratchpad": opaque(1)},
    ),
}


@pytest.mark.parametrize("name", STATE)
def test_state_returns_under_its_own_name(before, name):
    provider = getattr(providers, name)()
    gateway = before(provider)
    for stream, fields in [(False, {}), (True, {}), (False, THINKING), (True, THINKING)]:
        provider.taken.clear()
        provider.turns = [
            [text("Both."), ECHO, call("weather", {})],
            [text("Done.")],
            [text("Bye.")],
        ]
        chat = Chat(gateway, [CODE, LOOKUP, WEATHER], stream, **fields)
        first = chat.say()
        chat.answer("sunny")
        if stream and not fields:
            gateway.restart()
        last = chat.answer("row")
        assert (output(last).stdout, last.content[-1].text) == ("row\n", "Done.")
        chat.say("Thanks.")
        calling, answering = assistants(provider.taken[-1])
        assert (state_of(calling), *state_of(answering)) == STATE[name]
        shown = musing(0) if fields and name not in ("Gemini", "Novel") else ""
        assert said(first, "thinking") == shown
    assert not provider.refused


def test_thinking_that_came_as_content_returns_as_content(before, stream):
    provider = providers.Magistral([ECHO], [text("Done.")])
    chat = Chat(before(provider), stream=stream)
    chat.say()
    chat.answer("row")
    [message] = assistants(provider.taken[-1])
    assert message["content"] == [{"type": "thinking", "thinking": [text(musing(0))]}]


def test_a_client_that_asked_for_no_thinking_finds_its_answer_first(before, stream):
    gateway = before(providers.DeepSeek([text("Hi.")], [text("Hi.")], [call("weather", {})]))
    assert kinds(Chat(gateway, [], stream).say()) == ["text"]
    assert Chat(gateway, [WEATHER], stream).say().content[0].text == "Hi."
    forced = Chat(gateway, [WEATHER], stream, tool_choice={"type": "any"}).say()
    assert forced.content[0].name == "weather"


@pytest.mark.parametrize("name", ["Ollama", "Magistral"])
def test_a_plain_answer_has_no_state_that_no_request_needs(before, stream, name):
    gateway = before(getattr(providers, name)([text("Hi.")]))
    assert kinds(Chat(gateway, [WEATHER], stream).say()) == ["text"]


def test_a_plain_answer_keeps_the_state_that_its_server_demands(before, stream):
    provider = providers.DeepSeek([text("Hi.")], [text("Bye.")])
    chat = Chat(before(provider), [WEATHER], stream)
    chat.say()
    chat.say("Thanks.")
    assert assistants(provider.taken[-1])[0]["reasoning_content"] == musing(0)


def test_a_corrected_call_keeps_its_state(before, stream):
    provider = providers.Gemini([call("weather", "{")], [call("weather", {})], [text("Done.")])
    chat = Chat(before(provider), [WEATHER], stream)
    assert len(calls(chat.say())) == 1
    chat.answer("sunny")
    made = [message["tool_calls"][0] for message in assistants(provider.taken[-1])]
    signatures = [one["extra_content"]["google"]["thought_signature"] for one in made]
    assert signatures == [opaque(0), opaque(1)]


@pytest.mark.parametrize("name", ["Gemini", "DeepSeek", "Cerebras"])
def test_a_history_that_another_model_wrote_is_taken(before, name):
    provider = getattr(providers, name)([text("One.")], [text("Two.")])
    thinking = [{"type": "thinking", "thinking": "Hmm.", "signature": "c2ln"}]
    history = after([*(thinking if name == "Cerebras" else []), MADE | {"caller": None}], [RESULT])
    gateway = before(provider)
    assert [gateway.post(history).status for _ in range(2)] == [200, 200]
    assert len(provider.refused) == 1


def test_damaged_state_is_left_out(before):
    provider = providers.Plain([text("Hi.")])
    damaged = {"type": "redacted_thinking", "data": "toolcell:e30*"}
    assert before(provider).post(after([damaged, text("So.")], "And?")).status == 200
    assert assistants(provider.taken[0]) == [{"role": "assistant", "content": "So."}]


def test_openai_takes_tools_and_what_claude_code_sends(before, stream):
    provider = providers.OpenAI([ECHO], [text("Done.")])
    user = json.dumps({"device_id": "d" * 64, "account_uuid": "", "session_id": "s" * 36})
    safeguards = [{"type": "dangerous_tool_use", "classifier_context": {"permission_mode": "auto"}}]
    extra = {"safeguards": safeguards, "metadata": {"user_id": user}, "fallbacks": []}
    chat = Chat(before(provider), stream=stream, extra_body=extra, **THINKING)
    chat.say()
    assert output(chat.answer("row")).stdout == "row\n"
    assert len({sent["user"] for sent in provider.taken}) == 1
    assert len(provider.refused) == 2


def test_an_effort_is_left_out_for_a_model_that_does_not_reason(serve, upstream):
    refusal = Status(400, '"tiny" does not support thinking')
    upstream.decide = lambda sent: refusal if "reasoning_effort" in sent else [text("Hi.")]
    assert serve(api="openai").post(request(output_config={"effort": "low"})).status == 200
    assert [sent.get("reasoning_effort") for sent in upstream.requests] == ["low", None]


def test_a_tool_type_is_refused_in_the_words_that_claude_code_acts_on(serve):
    advisor = {"type": "advisor_20260301", "name": "advisor", "model": "m"}
    refused = serve(api="openai").post(request(tools=[WEATHER, advisor]))
    assert refused.status == 400 and "Input tag 'advisor_20260301'" in refused.message


def test_a_late_system_message_stays_in_its_place(before):
    provider = providers.Qwen([text("Hi.")])
    messages = [*HELLO, {"role": "system", "content": "Count in dozens."}]
    assert before(provider).post(request(system="Be brief.", messages=messages)).status == 200
    assert [tuple(message.values()) for message in provider.taken[0]["messages"]] == [
        ("system", "Be brief."),
        ("user", "Hello."),
        ("user", "Count in dozens."),
    ]


def test_words_beside_a_result_reach_mistral(before):
    provider = providers.Mistral([text("Hi.")])
    history = after([MADE | {"caller": None}], [RESULT, text("In euros, please.")])
    assert before(provider).post(history).status == 200
    result, between, words = provider.taken[0]["messages"][-3:]
    assert (result["content"], between["role"]) == ("row", "assistant")
    assert words == {"role": "user", "content": "In euros, please."}


@pytest.mark.parametrize("name", ["Ollama", "Mistral"])
def test_a_turn_with_neither_text_nor_a_call_ends_and_can_be_followed(before, stream, name):
    provider = getattr(providers, name)([], [code("print(1)")], [], [text("Here.")])
    chat = Chat(before(provider), stream=stream)
    silent = chat.say()
    assert (silent.content, silent.stop_reason) == ([], "end_turn")
    silent = chat.say("Hello?")
    assert (output(silent).stdout, silent.stop_reason) == ("1\n", "end_turn")
    assert said(chat.say("Well?"), "text") == "Here."
    assert all(
        "tool_calls" in message or message["content"] for message in assistants(provider.taken[-1])
    )
