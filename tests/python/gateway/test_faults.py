"""Upstreams and clients that misbehave. No finished script is lost or run again."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest

from .chat import CODE, LOOKUP, WEATHER, Chat, calls, kinds, output
from .process import wait_until
from .upstream import Status, Turn, call, code, results, text

ECHO = "print(await lookup({}))"
TWICE = "print(await lookup({}), await lookup({}))"


def paused(gateway, upstream, script=ECHO, **options):
    upstream.play([code(script)])
    chat = Chat(gateway, **options)
    chat.say()
    return chat


@pytest.mark.parametrize("status", [429, 500])
def test_an_upstream_error_keeps_its_status_and_the_script(gateway, upstream, stream, status):
    chat = paused(gateway, upstream, stream=stream)
    upstream.play(Status(status, "slow down", {"retry-after": "7"}), [text("Done.")])
    with pytest.raises(anthropic.APIStatusError, match="slow down") as caught:
        chat.answer("row")
    assert (caught.value.status_code, caught.value.response.headers["retry-after"]) == (status, "7")
    assert output(chat.send()).stdout == "row\n"
    assert gateway.metric("cells_total") == 1


def test_a_retry_without_a_container_finds_its_finished_script(gateway, upstream, stream):
    script = "import uuid; print(uuid.uuid4())"
    upstream.play([code(script)], Status(500), [text("Done.")])
    chat = Chat(gateway, stream=stream)
    with pytest.raises(anthropic.APIError):
        chat.say()
    reply = chat.send()
    assert kinds(reply) == ["server_tool_use", "code_execution_tool_result", "text"]
    assert results(upstream.requests[1]) == results(upstream.requests[2]) == [output(reply).stdout]
    assert gateway.metric("cells_total") == 1


def test_an_upstream_that_dies_mid_response(gateway, upstream, stream):
    chat = paused(gateway, upstream, stream=stream)
    upstream.play(Turn([text("Half"), code("print('never')")], die_after=6), [text("Done.")])
    with pytest.raises(anthropic.APIStatusError, match="upstream"):
        chat.answer("row")
    assert kinds(chat.send()) == ["code_execution_tool_result", "text"]
    assert gateway.metric("cells_total") == 1


def test_a_silent_upstream_times_out(serve, upstream):
    turn = Turn([text("Late.")], wait_at=0)
    upstream.play(turn)
    with pytest.raises(anthropic.APIStatusError) as caught:
        Chat(serve("--upstream-timeout-seconds", 1)).say()
    turn.go.set()
    assert caught.value.status_code == 504


@pytest.mark.parametrize("broken", ['{"code": "print(', "[1]", '{"source": "1"}'])
def test_broken_script_arguments_are_a_result(gateway, upstream, stream, broken):
    upstream.play([call("code_execution", broken)], [code("print(1)")], [text("One.")])
    reply = Chat(gateway, stream=stream).say()
    assert reply.content[1].content.error_code == "invalid_tool_input"
    assert output(reply).stdout == "1\n"


def test_broken_direct_arguments_never_reach_the_client(gateway, upstream, stream):
    upstream.play([call("weather", '{"key": ')], [call("weather", {"key": "Oslo"})])
    chat = Chat(gateway, [WEATHER], stream)
    assert [made.input for made in chat.say().content] == [{"key": "Oslo"}]
    assert "not a valid JSON object" in results(upstream.requests[1])[0]

    upstream.play(*[[call("weather", "{")]] * 3)
    with pytest.raises(anthropic.APIStatusError, match="malformed"):
        chat.answer("cold")


def test_a_broken_call_beside_a_good_one_is_corrected(gateway, upstream, stream):
    a, b = {"key": "a"}, {"key": "b"}
    upstream.play([call("weather", '{"key": '), call("weather", b)])
    upstream.play([call("weather", a), call("weather", b)])
    assert [made.input for made in Chat(gateway, [WEATHER], stream).say().content] == [a, b]
    broken, good = results(upstream.requests[1])
    assert "not a valid JSON object" in broken and "Not run" in good


@pytest.mark.parametrize("name", ["bash_code_execution", "text_editor_code_execution"])
def test_a_call_of_a_hosted_sub_tool_is_corrected(gateway, upstream, name):
    upstream.play([call(name, {"command": "ls"})], [text("Sorry.")])
    assert kinds(Chat(gateway).say()) == ["text"]
    assert f"no `{name}`" in results(upstream.requests[1])[0]


def test_a_dropped_container_is_found_past_a_script_that_has_not_started(serve, upstream):
    upstream.play([code(ECHO), code("print(2)")], [text("Done.")])
    chat = Chat(serve())
    chat.say()
    chat.container = None
    assert [block.content.stdout for block in chat.answer("row").content[:2]] == ["row\n", "2\n"]


def test_a_dropped_container_is_found_in_a_mixed_turn(serve, upstream):
    upstream.play([code("x = 5")], [code("print(x)"), call("weather", {})], [text("Done.")])
    chat = Chat(serve(), [CODE, LOOKUP, WEATHER])
    chat.say()
    chat.container = None
    assert output(chat.answer("sunny")).stdout == "5\n"


def test_a_call_that_max_tokens_cut_off_is_dropped(gateway, upstream, stream):
    upstream.play(Turn([text("So"), call("code_execution", '{"code": "pri')], "max_tokens"))
    reply = Chat(gateway, stream=stream).say()
    assert (kinds(reply), reply.stop_reason) == (["text"], "max_tokens")


def test_a_client_that_disconnects(gateway, upstream, stream):
    chat = paused(gateway, upstream, stream=stream)
    slow = Turn([text("Nobody is listening to this.")], wait_at=3)
    upstream.play(slow, [text("Done.")])
    connection = gateway.connect()
    body = json.dumps(chat.prepare("row") | {"stream": stream})
    headers = {"content-type": "application/json", "x-api-key": "test-key"}
    connection.request("POST", "/v1/messages", body, headers)
    wait_until(lambda: len(upstream.requests) == 2)
    connection.close()
    wait_until(lambda: gateway.metric('model_turns_total{status="499"}'), 10)
    slow.go.set()
    reply = chat.send()
    assert (output(reply).stdout, reply.content[1].text) == ("row\n", "Done.")
    assert gateway.metric("cells_total") == 1


def test_results_sent_twice_get_the_same_response(gateway, upstream):
    chat = paused(gateway, upstream, TWICE)
    upstream.play([text("Done.")])
    sent = []
    for result in ("one", "two"):
        request = chat.prepare(result)
        with ThreadPoolExecutor(4) as pool:
            copies = list(pool.map(gateway.post, [request] * 4))
        assert len({copy.data for copy in copies}) == 1
        chat.stream = True
        assert chat.send().id == copies[0].json["id"]
        sent.append((request, copies[0].data))
    assert all(gateway.post(request).data == response for request, response in sent)
    assert (len(upstream.requests), gateway.metric("calls_total")) == (2, 2)


def test_the_same_words_run_again_unless_they_are_a_retry(serve, upstream):
    gateway = serve()
    count = [code("n = globals().get('n', 0) + 1; print(n)")]
    upstream.play(count, [text("Ok.")], count, [text("Ok.")], Status(500), count, [text("Ok.")])
    chat = Chat(gateway)
    chat.say()
    again = chat.request() | {"messages": chat.messages[:1]}

    def printed(retries):
        response = gateway.post(again, headers={"x-stainless-retry-count": retries})
        return response.status == 200 and response.json["content"][1]["content"]["stdout"]

    assert list(map(printed, "01012")) == ["2\n", "2\n", False, "3\n", "3\n"]


def test_a_held_back_script_is_not_started_twice(serve, upstream):
    gateway = serve()
    upstream.play([call("weather", {}), code(ECHO)])
    chat = Chat(gateway, [CODE, LOOKUP, WEATHER])
    chat.say()
    with ThreadPoolExecutor(4) as pool:
        copies = list(pool.map(gateway.post, [chat.prepare("sunny")] * 4))
    assert len({copy.data for copy in copies}) == 1 and copies[0].status == 200


def test_other_results_for_an_answered_call_are_refused(serve, upstream):
    gateway = serve()
    chat = paused(gateway, upstream, TWICE)
    changed = json.loads(json.dumps(chat.prepare("one")).replace('"one"', '"other"'))
    chat.send()
    response = gateway.post(changed)
    assert response.status == 400 and "different result" in response.message


def test_partial_results_are_refused_and_lose_nothing(serve, upstream):
    gateway = serve()
    chat = paused(gateway, upstream, "print(await asyncio.gather(lookup({}), lookup({})))")
    missing = calls(chat.last)[1].id
    partial = json.loads(json.dumps(chat.prepare("one", "two")))
    for message in (partial["messages"][-1], partial["messages"][-2]):
        message["content"].pop()
        response = gateway.post(partial)
        assert response.status == 400
        assert f"without `tool_result` blocks immediately after: {missing}" in response.message
    upstream.play([text("Done.")])
    assert output(chat.send()).stdout == "['one', 'two']\n"


@pytest.mark.parametrize("restart", [False, True])
def test_a_late_result_is_a_timeout_in_the_script(serve, upstream, tmp_path, restart):
    (tmp_path / "policy.toml").write_text("[limits]\ncall_seconds = 0.2\n")
    gateway = serve("--policy", tmp_path / "policy.toml")
    chat = paused(gateway, upstream)
    time.sleep(0.3)
    if restart:
        gateway.restart()
    upstream.play([text("Too late.")])
    result = output(chat.answer("row"))
    line = "TimeoutError: Calling tool ['lookup'] timed out (no response after 0.2s)."
    assert (result.stdout, result.stderr, result.return_code) == ("", line, 0)


def test_a_container_belongs_to_its_key(serve, upstream):
    gateway = serve("--api-key", "test-key,other-key")
    chat = paused(gateway, upstream)
    request = chat.prepare("row")
    theirs = gateway.post(request, key="other-key")
    unknown = gateway.post(request | {"container": "container_none"}, key="other-key")
    assert (theirs.status, theirs.message) == (404, unknown.message)
    by_ids = gateway.post(request | {"container": None}, key="other-key")
    assert by_ids.status == 400 and "container_id is required" in by_ids.message
    upstream.play([text("Done.")])
    assert output(chat.send()).stdout == "row\n"


def test_a_conversation_may_leave_a_paused_script_behind(serve, upstream):
    gateway = serve()
    chat = paused(gateway, upstream)
    late = chat.prepare("row")
    chat.messages.clear()
    upstream.play([code("print('new')")], [text("Done.")])
    assert output(chat.say("Never mind.")).stdout == "new\n"
    response = gateway.post(late)
    assert response.status == 400 and "another request ran code" in response.message


def test_a_runaway_script_is_a_result(serve, upstream, tmp_path):
    (tmp_path / "policy.toml").write_text("[limits]\ncpu_seconds = 0.3\n")
    upstream.play([code("while True: pass")], [code("print('alive')")], [text("Done.")])
    reply = Chat(serve("--policy", tmp_path / "policy.toml")).say()
    assert reply.content[1].content.return_code != 0 and output(reply).stdout == "alive\n"
