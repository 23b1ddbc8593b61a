"""Every failure of an upstream is an error that keeps its reason, whatever its shape and status."""

import json

import anthropic
import pytest

from .chat import Chat
from .providers.base import Canned, framed
from .test_requests import request
from .upstream import Turn, anthropic_events, text

REASON = "The schema of `lookup` is not valid."
CAUSE = {"code": 502, "message": REASON}
STARTED = {"choices": [{"delta": {"content": "It is safe to delete"}}]}


def ending(**choice):
    return {"choices": [{"delta": {}} | choice]}


def test_a_refusal_keeps_its_reason(before):
    bodies = [
        [{"error": {"code": 400, "message": REASON, "status": "INVALID_ARGUMENT"}}],
        {"error": {"message": "Provider returned error", "metadata": {"raw": REASON}}},
        {"object": "error", "message": REASON},
        {"error": REASON},
        {"detail": REASON},
        {"detail": [{"loc": ["body"], "msg": REASON}]},
        {"problem": {"why": REASON}},
        REASON,
    ]
    gateway = before(Canned(*[(400, body) for body in bodies]))
    for body in bodies:
        response = gateway.post(request())
        assert (response.status, REASON in response.message) == (400, True), body


def test_a_failure_under_status_200_is_an_error(before, stream):
    failures = [
        (ending(finish_reason="error", error=CAUSE), REASON),
        (ending(finish_reason="error") | {"error": CAUSE}, REASON),
        (ending(finish_reason="error"), "did not finish"),
        (ending(finish_reason="insufficient_system_resource"), "insufficient_system_resource"),
        (ending(finish_reason="aborted"), "aborted"),
        ({"detail": REASON}, REASON),
    ]
    provider = Canned()
    gateway = before(provider)
    for body, reason in failures:
        provider.turns = [[STARTED, body, "[DONE]"] if stream else body]
        with pytest.raises(anthropic.APIStatusError, match=reason):
            Chat(gateway, stream=stream).say()


@pytest.mark.parametrize("api", ["anthropic", "openai", "responses"])
def test_an_answer_that_is_none_is_an_error(before, api):
    error = {"type": "error", "message": REASON}
    nested = {"type": "error", "error": {"message": REASON}}
    provider = Canned({"base_resp": {"status_msg": REASON}}, [error], [nested], [])
    provider.api = api
    gateway = before(provider)
    for _ in range(3):
        response = gateway.post(request())
        assert response.status == 502 and REASON in response.message
    assert gateway.post(request()).status == 502


def test_a_full_context_has_the_words_that_clients_compact_on(before):
    errors = [
        {"code": "context_length_exceeded", "message": "Too many."},
        {"message": "This model's maximum context length is 128000 tokens."},
        {"message": "Your input exceeds the context window of this model."},
        {"message": "the request exceeds the available context size"},
    ]
    gateway = before(Canned(*[(400, {"error": error}) for error in errors], {"error": errors[0]}))
    for error in [*errors, errors[0]]:
        response = gateway.post(request())
        assert (response.status, response.message) == (
            400,
            f"prompt is too long: {error['message']}",
        )


def test_a_stream_may_hold_all_that_the_standard_allows(before):
    ignored = b": comment\nnovel: field\nno colon\nretry: soon\nid: 1\n\ndata:\n\n"
    two_lines = b'data:{"choices":\r\ndata: [{"delta": {"content": " it."}}]}\r\r'
    last = framed(ending(finish_reason="stop") | {"error": None})
    stream = b"\xef\xbb\xbf" + framed(STARTED) + ignored + two_lines + last
    gateway = before(Canned(stream, [bytes([byte]) for byte in stream]))
    for _ in range(2):
        assert gateway.post(request()).json["content"] == [text("It is safe to delete it.")]


def test_an_endless_event_is_refused(before):
    response = before(Canned([b"data: ", *[b"x" * 2**20] * 65])).post(request())
    assert response.status == 502 and "64 MiB" in response.message


def test_a_failure_outside_a_streams_data_is_an_error(before, stream):
    provider = Canned()
    gateway = before(provider)
    for failure in [
        f"error: {json.dumps(CAUSE | {'type': 'server_error'})}\n\ndata: [DONE]\n\n",
        f"error: {REASON}\r\n\r\n",
        f"event: error\ndata: {json.dumps({'why': REASON})}\n\ndata: [DONE]\n\n",
        json.dumps({"error": CAUSE}),
        json.dumps([{"error": CAUSE}], indent=2),
    ]:
        provider.turns = [[STARTED, *(bytes([byte]) for byte in failure.encode())]]
        with pytest.raises(anthropic.APIStatusError, match=REASON):
            Chat(gateway, stream=stream).say()


def test_done_does_not_finish_a_message(before):
    *partial, delta, stop = anthropic_events(Turn([text("It is safe to delete")]))
    provider = Canned(["[DONE]"], [stop], [*partial, "[DONE]"], [*partial, delta, "[DONE]"])
    provider.api = "anthropic"
    gateway = before(provider)
    assert [gateway.post(request()).status for _ in range(4)] == [502, 502, 502, 200]


def test_a_full_context_is_known_without_an_error_object(before):
    bodies = [
        {"message": "Please reduce the length.", "code": "context_length_exceeded"},
        {"error": "This model's maximum prompt length is 131072."},
    ]
    gateway = before(Canned(*[(400, body) for body in bodies]))
    for body in bodies:
        assert gateway.post(request()).message.startswith("prompt is too long: "), body
