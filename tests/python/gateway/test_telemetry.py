"""The spans that the gateway sends over OTLP."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from .chat import LOOKUP, Chat, calls, output
from .collector import Collector
from .container import BASH, EDITOR, NATIVE, Work, bash, edit, needs_native
from .process import wait_until
from .session import Session
from .test_mcp_calls import ECHO_SERVER, TOOLSET
from .test_requests import request
from .upstream import call, code, text

CELL = "code_execution"
TRACE, FIRST, SECOND = "4b" * 16, "01" * 8, "02" * 8
CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


def under(span, trace=TRACE, flags="01"):
    return {"traceparent": f"00-{trace}-{span}-{flags}"}


@pytest.fixture
def collector():
    started = Collector()
    yield started
    started.close()


@pytest.fixture
def traced(serve, collector):
    """Starts a gateway that sends spans only as it stops, unless `env` says otherwise."""

    def start(*flags, store=None, **env):
        fixed = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "600000"}
        return serve(*flags, store=store, env=fixed | env)

    return start


def stop(*gateways):
    for gateway in gateways:
        gateway.process.terminate()
        assert gateway.process.wait(60) == 0


def test_a_cell_and_its_calls_continue_the_requests_trace(traced, collector, upstream, stream):
    gateway = traced()
    upstream.play([code("print(await lookup({}), await lookup({}))")], [text("Ok.")])
    chat = Chat(gateway, stream=stream, extra_headers=under(FIRST) | {"tracestate": "a=b"})
    [first] = calls(chat.say())
    chat.fields["extra_headers"] = under(SECOND, trace="5c" * 16)
    chat.answer("one")
    chat.answer({"content": "no", "is_error": True})
    stop(gateway)

    assert collector.tree(FIRST) == [(CELL, "script_error", ["lookup", ("lookup", "tool_error")])]
    one, two, cell = collector.spans
    for span in collector.spans:
        assert (span.wire.trace_id.hex(), span.wire.trace_state) == (TRACE, "a=b")
        assert [link.span_id.hex() for link in span.wire.links] == [SECOND]
        assert (span.scope, span.resource["service.name"]) == ("toolcell", "toolcell")
        assert span.wire.kind == span.wire.SPAN_KIND_INTERNAL
    assert one.attributes == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "lookup",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": first.id,
        "toolcell.cell.id": first.caller.tool_id,
        "toolcell.call.outcome": "ok",
    }
    assert cell.attributes["gen_ai.tool.call.id"] == first.caller.tool_id
    assert (cell.attributes["process.exit.code"], cell.attributes["toolcell.cell.calls"]) == (1, 2)
    assert isinstance(cell.attributes["toolcell.cell.cpu_seconds"], float)
    times = [cell.wire.start_time_unix_nano, one.wire.start_time_unix_nano]
    times += [span.wire.end_time_unix_nano for span in (one, two, cell)]
    assert times == sorted(times)


def test_replicas_that_race_give_each_span_once(traced, collector, upstream, store):
    first, *replicas = [traced(store=store, OTEL_SERVICE_NAME=name) for name in "abb"]
    upstream.decide = lambda sent: (
        [text("Ok.")] if sent["messages"][1:] else [code("for _ in range(5): await lookup({})")]
    )
    chat = Chat(first)
    chat.say()
    first.kill()
    chat.client = chat.client.with_options(base_url=replicas[0].url)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            copies = pool.map(type(first).post, replicas * 2, [chat.prepare("a")] * 4)
            assert {copy.status for copy in copies} == {200}
            chat.send()
    stop(*replicas)
    assert collector.tree() == [(CELL, ["lookup"] * 5)] and len(collector.spans) == 6
    assert len({span.wire.trace_id for span in collector.spans}) == 1
    assert {span.resource["service.name"] for span in collector.spans} == {"b"}


def test_a_session_ends_each_calls_span_with_its_own_answer(traced, collector):
    session = Session(gateway := traced())
    script = "import asyncio\nawait asyncio.gather(lookup('a'), lookup('b'), refund('c'))"
    step = session.send("POST", "/cells", {"code": script}, headers=under(FIRST)).json
    a, b, c = step["pending"]
    session.resume((b, {"value": 1}))
    session.resume((a, {"value": 1}))
    session.cancel()
    session.run("1")
    stop(gateway)
    made = ["lookup", "lookup", ("refund", "unanswered")]
    assert (collector.tree(FIRST), collector.tree()) == ([(CELL, "cancelled", made)], [CELL])
    ids = [span.attributes["gen_ai.tool.call.id"] for span in collector.spans]
    assert ids[:3] == [b["id"], a["id"], c["id"]]


def test_calls_that_the_gateway_refuses_or_makes_have_spans(
    traced, collector, upstream, policy, tmp_path
):
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"s": ECHO_SERVER}}))
    rule = '[[rules]]\ntools = ["lookup", "s__hang"]\nneeds_approval = true'
    flags = ["--mcp", tmp_path / "mcp.json", "--policy", policy(rule), "--approvals", "refuse"]
    gateway = traced(*flags)
    made = [code("await lookup({})"), call("s__echo", {}), call("s__hang", {})]
    upstream.play(made, [text("Ok.")])
    assert gateway.post(request(tools=[LOOKUP, TOOLSET]), headers=under(FIRST)).status == 200
    stop(gateway)
    cell = (CELL, "script_error", [("lookup", "refused")])
    assert collector.tree(FIRST) == [cell, "s__echo", ("s__hang", "refused")]


def test_a_cell_that_cannot_start_has_the_status_as_its_error(traced, collector):
    gateway = traced("--audit", "/dev/full")
    status = Session(gateway).send("POST", "/cells", {"code": "1"}).status
    stop(gateway)
    assert status >= 500 and collector.tree() == [(CELL, str(status))]


@needs_native
def test_commands_and_edits_have_spans(traced, collector, upstream):
    gateway = traced(*NATIVE, **{CONTENT: "true"})
    Work(gateway, upstream).run(
        edit("create", "/tmp/a", file_text="a"), bash("exit 3"), edit("view", "/tmp/b")
    )
    stop(gateway)
    assert collector.tree() == [EDITOR, (BASH, "script_error"), (EDITOR, "file_not_found")]
    created, command, _ = (span.attributes for span in collector.spans)
    assert json.loads(created["gen_ai.tool.call.arguments"])["file_text"] == "a"
    assert json.loads(created["gen_ai.tool.call.result"])["is_file_update"] is False
    assert command["process.exit.code"] == 3


def test_a_replica_that_lacks_a_session_does_not_end_its_span(traced, collector, policy):
    flags = "--policy", policy(journal_mib=1)
    holder = traced(*flags)
    other = traced(*flags, store=holder.store)
    session = Session(holder)
    step = session.answer(session.run("await lookup()\nawait lookup()"), "x" * 1_100_000)
    session.gateway = other
    assert "lost" in session.answer(step, 1)["error"]["message"]
    session.gateway = holder
    session.answer(step, 1)
    stop(holder, other)
    assert collector.tree() == [(CELL, ["lookup", "lookup"])]


@pytest.mark.parametrize("choice", ["", "SPAN_ONLY"])
def test_spans_hold_content_only_when_asked(traced, collector, upstream, choice):
    gateway = traced(**{CONTENT: choice})
    script = "print(await lookup({'key': 'secret key'}))\nawait lookup({})"
    upstream.play([code(script)], [text("Ok.")])
    chat = Chat(gateway)
    chat.say()
    gateway.restart()
    chat.answer("secret result")
    assert "secret" in output(chat.answer({"content": "secret error", "is_error": True})).stderr
    stop(gateway)
    answered, failed, cell = collector.spans
    sent = b"".join(span.wire.SerializeToString() for span in collector.spans)
    assert chat.container.encode() not in sent and (b"secret" in sent) == bool(choice)
    if choice:
        assert json.loads(cell.attributes["gen_ai.tool.call.arguments"]) == {"code": script}
        assert answered.attributes["gen_ai.tool.call.arguments"] == '{"key":"secret key"}'
        assert answered.attributes["gen_ai.tool.call.result"] == "secret result"
        assert failed.wire.status.message == "secret error"
        assert cell.wire.status.message.startswith("secret result\n")


def test_the_clients_sampling_holds_and_a_bad_header_starts_a_trace(traced, collector):
    session = Session(gateway := traced())
    bad = [{"traceparent": "00-é-"}, under("00" * 8), {"traceparent": "0" * 9000}]
    for headers in [under(FIRST, flags="00"), *bad, under(SECOND) | {"tracestate": "a=" * 900}]:
        assert session.send("POST", "/cells", {"code": "1"}, headers=headers).status == 200
    stop(gateway)
    assert (collector.tree(), collector.tree(FIRST)) == ([CELL] * 3, [])
    assert (collector.tree(SECOND), collector.spans[-1].wire.trace_state) == ([CELL], "")


def test_a_password_in_the_endpoint_reaches_the_collector(traced, collector):
    gateway = traced(OTEL_EXPORTER_OTLP_ENDPOINT=collector.url.replace("//", "//user:secret@"))
    Session(gateway).run("1")
    stop(gateway)
    [(_, headers)] = collector.requests
    assert headers["authorization"] == "Basic dXNlcjpzZWNyZXQ="


def test_the_standard_variables_set_up_the_exporter(traced, collector):
    collector.failures = [503]
    gateway = traced(
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{collector.url}/own",
        OTEL_EXPORTER_OTLP_HEADERS="authorization=Bearer%20key",
        OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
        OTEL_RESOURCE_ATTRIBUTES="service.name=cells,region=north",
        OTEL_BSP_SCHEDULE_DELAY="10",
    )
    Session(gateway).run("1")
    [span] = wait_until(lambda: collector.spans)
    assert (span.resource["service.name"], span.resource["region"]) == ("cells", "north")
    [_, (path, headers)] = collector.requests
    assert (path, headers["authorization"]) == ("/own", "Bearer key")
    assert headers["content-encoding"] == "gzip"


@pytest.mark.parametrize(
    ("name", "value", "warning"),
    [
        ("OTEL_SDK_DISABLED", "true", ""),
        ("OTEL_TRACES_EXPORTER", "none", ""),
        ("OTEL_TRACES_SAMPLER", "always_off", ""),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "not gRPC"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "me:secret@127.0.0.1", "http:// or https://"),
    ],
)
def test_some_settings_turn_spans_off(traced, collector, name, value, warning):
    gateway = traced(**{name: value})
    assert Session(gateway).run("print(1)")["result"]["stdout"] == "1\n"
    stop(gateway)
    log = gateway.log.read_text()
    assert collector.requests == [] and warning in log and "secret" not in log
    assert ("no spans are sent" in log) == bool(warning)


def test_a_silent_collector_holds_up_neither_requests_nor_the_shutdown(traced, collector):
    collector.may_answer.clear()
    gateway = traced(
        OTEL_BSP_SCHEDULE_DELAY="10",
        OTEL_BSP_MAX_QUEUE_SIZE="2",
        OTEL_EXPORTER_OTLP_TIMEOUT="600000",
    )
    session = Session(gateway)
    session.run("1")
    wait_until(lambda: collector.requests)
    assert [session.run(f"{n}")["result"]["value"] for n in range(10)] == [*range(10)]
    stop(gateway)
    assert collector.spans == [] and "dropped" in gateway.log.read_text()
