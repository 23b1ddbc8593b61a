"""Calls that the policy holds back, under each value of `--approvals`."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler

import anthropic
import pytest

from .chat import CODE, FROM_CODE, LOOKUP, WEATHER, Chat, calls, kinds, output, sdk, tool
from .process import wait_until
from .session import Session
from .test_mcp_calls import ECHO_SERVER
from .upstream import Server, call, code, results, text, tool_names

REFUND = tool("refund", "Pays a customer back.", allowed_callers=["direct", CODE["type"]])
TOOLS = [CODE, LOOKUP, WEATHER, REFUND]
YES, NO = (200, '{"approved": true, "by": "ada"}'), (200, '{"approved": false}')
TRY_REFUND = """
try:
    print(await refund({'key': 'A'}))
except ToolError as error:
    print(error)
"""
REFUSED = "refund was not called: it needs approval, which was refused\n"


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        question = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.questions.append(question)
        self.server.authorization = self.headers["authorization"]
        status, body = YES if self.path == "/yes" else self.server.decide(question)
        self.send_response(status)
        self.send_header("location", "/yes")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def webhook():
    """A server that answers with `decide(question)`. Its `hang` answers only when the test ends."""
    server, ended = Server(("127.0.0.1", 0), Hook), threading.Event()
    server.questions, server.decide = [], lambda question: YES
    server.hang = lambda question: ended.wait(60) and YES
    server.url = f"http://toolcell:SECRET@127.0.0.1:{server.server_port}/approve"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    ended.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def guarded(serve, policy):
    """Starts a gateway on which `refund`, `bash` and an MCP server's tools need approval."""

    def start(approvals=None, *flags, **limits):
        rule = '[[rules]]\ntools = ["refund", "bash", "s__*"]\nneeds_approval = true'
        chosen = ["--approvals", approvals] if approvals else []
        return serve("--policy", policy(rule, **limits), *chosen, *flags)

    return start


def flags_of(message):
    return {made.name: getattr(made, "needs_approval", False) for made in calls(message)}


def test_the_warning_comes_only_when_a_policy_relies_on_clients(serve, guarded, webhook):
    def warns(gateway):
        return "warning: the policy holds calls for approval" in gateway.log.read_text()

    assert warns(guarded()) and warns(serve("--policy", "strict"))
    assert not any(map(warns, [serve(), guarded("refuse"), guarded(webhook.url)]))


def test_a_client_gets_the_flag_on_direct_calls_too(guarded, upstream, stream):
    bash = {"type": "bash_20250124", "name": "bash"}
    upstream.play([call("refund", {}), call("weather", {}), call("bash", {})], [text("Paid.")])
    chat = Chat(guarded(), [*TOOLS, bash], stream=stream)
    assert flags_of(chat.say()) == {"refund": True, "weather": False, "bash": True}
    assert chat.answer("paid", "sunny", "ok").content[0].text == "Paid."


@pytest.mark.parametrize("held", [code(TRY_REFUND), call("refund", {})], ids=["script", "direct"])
def test_the_stock_runner_never_runs_a_held_call(guarded, upstream, stream, held):
    ran = []

    @anthropic.beta_tool(allowed_callers=REFUND["allowed_callers"])
    def refund(key: str = "") -> str:
        """Pays a customer back."""
        ran.append("refund")
        return "paid"

    @anthropic.beta_tool(**FROM_CODE)
    def lookup() -> str:
        """Looks up a record."""
        ran.append("lookup")
        return "row"

    upstream.play([code("await lookup({})")], [held], [text("Not paid.")])
    runner = sdk(guarded()).beta.messages.tool_runner(
        model="m",
        max_tokens=100,
        messages=[{"role": "user", "content": "Go."}],
        tools=[CODE, lookup, refund],
        stream=stream,
    )
    assert runner.until_done().content[-1].text == "Not paid."
    assert ran == ["lookup"]
    assert "needs approval, which was refused" in results(upstream.requests[-1])[-1]


@pytest.mark.parametrize(
    ("rule", "shown"), [("allow = false", []), ("needs_approval = true", ["bash"])]
)
def test_the_policy_governs_tools_that_have_a_type(serve, policy, upstream, rule, shown):
    typed = [{"type": "bash_20250124", "name": "bash"}]
    typed += [{"type": f"{name}_20250910", "name": name} for name in ("web_fetch", "web_search")]
    rules = policy(f'[[rules]]\ntools = ["bash", "web_fetch"]\n{rule}')
    upstream.play([call("bash", {})], [text("No.")])
    reply = Chat(serve("--policy", rules, "--approvals", "refuse"), typed).say()
    assert kinds(reply) == ["text"]
    assert tool_names(upstream.requests[0]) == [*shown, "web_search"]


def test_a_stored_response_does_not_carry_a_held_call_to_a_runner(guarded, upstream):
    gateway = guarded()
    upstream.play([code("await lookup({})\nawait refund({})")])
    chat = Chat(gateway, TOOLS)
    chat.say()
    request = chat.prepare("row")
    assert flags_of(chat.send()) == {"refund": True}
    for header in [
        {"x-stainless-helper": "mcp_tool, BetaToolRunner"},
        {"user-agent": "claude-cli/2.1"},
    ]:
        response = gateway.post(request, headers=header)
        assert response.status == 400 and "needs approval" in response.message
    assert gateway.post(request).json["content"][0]["needs_approval"]


def test_refuse_answers_no_within_the_response(guarded, upstream, stream):
    upstream.play([call("refund", {}), call("weather", {})], [code(TRY_REFUND)], [text("No.")])
    reply = Chat(guarded("refuse"), TOOLS, stream=stream).say()
    assert kinds(reply) == ["server_tool_use", "code_execution_tool_result", "text"]
    assert output(reply).stdout == REFUSED
    refused, sibling = results(upstream.requests[1])
    assert "needs approval" in refused and "Call the tool again" in sibling


def test_a_model_that_insists_ends_in_an_error_that_says_why(guarded, upstream):
    upstream.decide = lambda request: [call("refund", {})]
    with pytest.raises(anthropic.APIStatusError, match="needs approval"):
        Chat(guarded("refuse"), TOOLS).say()


def test_the_webhook_decides_each_call_once_across_a_restart(guarded, upstream, webhook):
    webhook.decide = lambda question: YES if question["input"] == {"key": "small"} else NO
    batch = "refund({'key': 'small'}), refund({'key': 'large'}), lookup({})"
    script = f"for it in await asyncio.gather({batch}, return_exceptions=True): print(it)"
    upstream.play([code(script)], [text("Half paid.")])
    gateway = guarded(webhook.url)
    chat = Chat(gateway, TOOLS)
    paused = chat.say()
    assert [made.input for made in calls(paused)] == [{"key": "small"}, {}]
    assert flags_of(paused) == {"refund": False, "lookup": False}
    gateway.restart()
    assert output(chat.answer("paid", "row")).stdout == f"paid\n{REFUSED}row\n"

    large, small = sorted(webhook.questions, key=lambda question: question["input"]["key"])
    assert small.pop("owner") == large["owner"]
    assert small == {
        "type": "approval_request",
        "id": calls(paused)[0].id.replace("toolu_code_", "toolu_"),
        "name": "refund",
        "input": {"key": "small"},
        "caller": {"type": CODE["type"], "tool_id": paused.content[0].id},
        "container": chat.container,
    }
    assert webhook.authorization.startswith("Basic ")


def test_the_webhook_decides_direct_and_mcp_calls(guarded, upstream, webhook, tmp_path, stream):
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"s": ECHO_SERVER}}))
    webhook.decide = lambda question: YES if question["input"] else NO
    echoes = [call("s__echo", {"times": 2}), call("s__echo", {})]
    upstream.play(echoes, [call("refund", {})], [call("refund", {"key": "A"})])
    gateway = guarded(webhook.url, "--mcp", tmp_path / "mcp.json")
    reply = Chat(gateway, [REFUND, {"type": "mcp_toolset", "mcp_server_name": "s"}], stream).say()
    assert [made.input for made in calls(reply)] == [{"key": "A"}]
    assert flags_of(reply) == {"refund": False}
    echoed, *refused = results(upstream.requests[-1])
    assert echoed == "echoecho" and ["needs approval" in told for told in refused] == [True, True]
    assert [question["caller"] for question in webhook.questions] == [{"type": "direct"}] * 4


def test_the_audit_trail_says_who_decided(guarded, upstream, webhook, tmp_path):
    trail = tmp_path / "audit.jsonl"
    for approvals in ("refuse", "client", webhook.url):
        upstream.play([code(TRY_REFUND)], [text("Ok.")])
        chat = Chat(guarded(approvals, "--audit", trail), TOOLS)
        if calls(chat.say()):
            chat.answer("paid")
    webhook.decide = lambda question: (500, "")
    upstream.play([call("refund", {"key": "B"})], [text("No.")])
    chat.say()
    lines = [json.loads(line) for line in trail.read_text().splitlines()]
    inputs = {line["id"]: line["input"]["key"] for line in lines if line["event"] == "call"}
    decided = [(inputs[it["id"]], it["approved"], it["by"]) for it in lines if "by" in it]
    assert decided == [
        ("A", False, "refuse"),
        ("A", True, "client"),
        ("A", True, "ada"),
        ("B", False, "nobody"),
    ]


def test_anything_but_a_yes_is_a_no(guarded, upstream, webhook):
    bodies = ["", "true", "[true, null]", "{}", '{"approved": "true"}', '{"approved": 1}']
    bodies.append(json.dumps({"approved": True, "padding": "x" * 100_000}))
    answers = [NO, (500, YES[1]), (307, YES[1]), *((200, body) for body in bodies)]
    gateway = guarded(webhook.url)
    for answer in answers:
        webhook.decide = lambda question, answer=answer: answer
        upstream.play([code(TRY_REFUND)], [text("No.")])
        assert output(Chat(gateway, TOOLS).say()).stdout == REFUSED, answer
    assert len(webhook.questions) == len(answers)


def test_a_webhook_that_is_down_is_a_no(guarded, upstream):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        gateway = guarded(f"http://127.0.0.1:{closed.getsockname()[1]}/SECRET")
        upstream.play([code(TRY_REFUND)], [text("No.")])
        assert output(Chat(gateway, TOOLS).say()).stdout == REFUSED
    log = gateway.log.read_text()
    assert "connection to the webhook failed" in log and "SECRET" not in log


def test_a_silent_webhook_is_a_no_and_is_not_asked_for_ever(guarded, upstream, webhook):
    webhook.decide = webhook.hang
    loop = "for _ in range(20):" + TRY_REFUND.replace("\n", "\n    ")
    upstream.play([code(loop)], [text("No.")])
    gateway = guarded(webhook.url, "--approval-timeout-seconds", 1)
    assert output(Chat(gateway, TOOLS).say()).stdout == REFUSED * 20
    assert len(webhook.questions) == 3


def test_the_wait_for_the_webhook_is_not_held_against_other_calls(guarded, upstream, webhook):
    webhook.decide = webhook.hang
    script = "print((await asyncio.gather(lookup({}), refund({}), return_exceptions=True))[0])"
    upstream.play([code(script)], [text("Ok.")])
    chat = Chat(guarded(webhook.url, "--approval-timeout-seconds", 3, call_seconds=2.5), TOOLS)
    chat.say()
    assert output(chat.answer("row")).stdout == "row\n"


def test_the_sessions_api_is_covered(guarded, webhook):
    webhook.decide = lambda question: YES if question["input"] == {"key": "small"} else NO
    session = Session(guarded(webhook.url), tools=[tool("refund")])
    step = session.run("await refund('large')")
    assert (step["calls"], step["pending"]) == ([], [])
    assert "needs approval" in step["result"]["stderr"]

    batch = "refund('small'), refund('large'), return_exceptions=True"
    step = session.run(f"print(*await asyncio.gather({batch}))")
    [made] = step["pending"]
    assert (step["calls"], made["needs_approval"], step["deadline_seconds"]) == ([made], False, 0)
    step = session.resume()
    assert step["pending"] == [made] and step["deadline_seconds"] > 0
    assert session.answer(step, "paid")["result"]["stdout"] == f"paid {REFUSED}"
    assert len(webhook.questions) == 3


def test_a_cancel_does_not_wait_for_the_webhook(guarded, webhook):
    webhook.decide = webhook.hang
    session = Session(guarded(webhook.url), tools=[tool("refund")])
    with ThreadPoolExecutor() as pool:
        running = pool.submit(session.run, "await refund()")
        wait_until(lambda: webhook.questions)
        session.cancel()
        step = running.result()
    assert (step["pending"], step["result"]["limit"]) == ([], "cancelled")
