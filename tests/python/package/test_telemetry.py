"""OpenTelemetry spans, as the SDK's own exporter gets them."""

import asyncio
import json
import re
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as gen_ai
from opentelemetry.semconv._incubating.attributes.process_attributes import PROCESS_EXIT_CODE
from opentelemetry.semconv.attributes.error_attributes import ERROR_TYPE

import toolcell

from .support import ECHO, ROOT, echo, printed, python

CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
CELL, CALL = "execute_tool run_python", "execute_tool echo"


class Spans:
    def __init__(self):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.within = self.provider.get_tracer("app").start_as_current_span

    def all(self):
        return sorted(self.exporter.get_finished_spans(), key=lambda span: span.start_time)

    def tree(self, parent=None):
        """Each span as its name, then its `error.type`, then its children, if it has those."""
        described = []
        for span in self.all():
            if (span.parent and span.parent.span_id) == parent:
                error = span.attributes.get(ERROR_TYPE)
                assert span.status.is_ok == (error is None)
                parts = [part for part in (error, self.tree(span.context.span_id)) if part]
                described.append((span.name, *parts) if parts else span.name)
        return described


@pytest.fixture
def spans(monkeypatch):
    spans = Spans()
    # A process can set its provider only once, and other tests must run without one.
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: spans.provider)
    monkeypatch.delenv(CONTENT, raising=False)
    return spans


async def test_spans_have_the_conventions_names(runtime, spans):
    result = await runtime.run("print(await echo(1))", echo, id="toolu_1")
    cell, call = spans.all()
    assert (cell.kind, cell.instrumentation_scope.name) == (trace.SpanKind.INTERNAL, "toolcell")
    operation = {gen_ai.GEN_AI_OPERATION_NAME: gen_ai.GenAiOperationNameValues.EXECUTE_TOOL.value}
    assert dict(cell.attributes) == operation | {
        gen_ai.GEN_AI_TOOL_NAME: "run_python",
        gen_ai.GEN_AI_TOOL_TYPE: "extension",
        gen_ai.GEN_AI_TOOL_CALL_ID: "toolu_1",
        PROCESS_EXIT_CODE: 0,
        "toolcell.cell.calls": 1,
        "toolcell.cell.cpu_seconds": result.usage.cpu_seconds,
    }
    assert dict(call.attributes) == operation | {
        gen_ai.GEN_AI_TOOL_NAME: "echo",
        gen_ai.GEN_AI_TOOL_TYPE: "function",
        gen_ai.GEN_AI_TOOL_CALL_ID: result.calls[0].id,
        "toolcell.cell.id": "toolu_1",
        "toolcell.call.outcome": "ok",
    }
    assert cell.start_time <= call.start_time <= call.end_time <= cell.end_time


@pytest.mark.parametrize("how", ["run", "run_sync", "run_sync in a loop"])
def test_each_tools_own_spans_are_under_its_call(runtime, spans, how):
    async def waits():
        await asyncio.sleep(0)
        with spans.within("in waits"):
            await asyncio.sleep(0)

    def blocks():
        with spans.within("in blocks"):
            runtime.run_sync("1")

    async def in_a_loop(*arguments):
        return runtime.run_sync(*arguments)

    run = {
        "run": lambda *arguments: asyncio.run(runtime.run(*arguments)),
        "run_sync": runtime.run_sync,
        "run_sync in a loop": lambda *arguments: asyncio.run(in_a_loop(*arguments)),
    }[how]
    code = "import asyncio\nawait asyncio.gather(waits(), blocks())\nawait waits()"
    with spans.within("agent") as agent:
        printed(run(code, [waits, blocks]))
        assert trace.get_current_span() is agent
    waited = ("execute_tool waits", ["in waits"])
    blocked = ("execute_tool blocks", [("in blocks", [CELL])])
    assert spans.tree() == [("agent", [(CELL, [waited, blocked, waited])])]


async def test_runs_at_once_keep_their_own_parents(runtime, spans):
    async def run(calls):
        with spans.within(f"user {calls}"):
            await runtime.run(f"for i in range({calls}): await echo(i)", echo)

    await asyncio.gather(run(2), run(3))
    assert spans.tree() == [("user 2", [(CELL, [CALL] * 2)]), ("user 3", [(CELL, [CALL] * 3)])]


async def hangs():
    await asyncio.Event().wait()


async def fails():
    raise json.JSONDecodeError("secret message", "", 0)


def declines():
    return toolcell.current_call().fail("secret message")


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("1 / 0", (CELL, "script_error")),
        ("while True: pass", (CELL, "cpu")),
        (
            "await fails()",
            (CELL, "script_error", [("execute_tool fails", "json.decoder.JSONDecodeError")]),
        ),
        (
            "try: await declines()\nexcept ToolError: pass",
            (CELL, [("execute_tool declines", "tool_error")]),
        ),
        ("await hangs()", (CELL, "call_time", [("execute_tool hangs", "unanswered")])),
    ],
)
async def test_a_failure_has_a_type(spans, code, expected):
    seconds = {"cpu_seconds": 0.2} if "while" in code else {}
    seconds |= {"call_seconds": 0.2} if "hangs" in code else {}
    await toolcell.Runtime(toolcell.Policy(**seconds)).run(code, [hangs, fails, declines])
    assert spans.tree() == [expected]


async def test_an_approver_runs_in_the_calls_span(spans):
    def approve(call):
        with spans.within("ask"):
            return call.input["x"]

    await toolcell.Runtime("strict").run("await echo(1)\nawait echo(0)", echo, approve=approve)
    assert spans.tree() == [(CELL, "script_error", [(CALL, ["ask"]), (CALL, "refused", ["ask"])])]


@pytest.mark.parametrize("how", ["task", "cancel", "close"])
async def test_a_stopped_run_ends_its_spans(runtime, spans, how):
    started = asyncio.Event()

    async def waits():
        started.set()
        await hangs()

    session = runtime.session(waits)
    task = asyncio.create_task(session.run("await waits()"))
    await started.wait()
    {"task": task.cancel, "cancel": session.cancel, "close": session.close}[how]()
    await asyncio.gather(task, return_exceptions=True)
    assert spans.tree() == [(CELL, "cancelled", [("execute_tool waits", "unanswered")])]


async def test_the_pull_api_has_spans_from_step_to_reply(runtime, spans):
    session = runtime.session(ECHO)
    code = "import asyncio\nawait asyncio.gather(echo(1), echo(2))\nawait echo(3)"
    with spans.within("first request"):
        one, two = (await session.start(code)).calls
    with spans.within("later request"):
        with session.in_span(two), spans.within("work"):
            pass
        await session.resume([two.reply(2)])
        assert [span.name for span in spans.all()] == ["first request", CALL, "work"]
        with pytest.raises(toolcell.SessionError):
            await session.start("1")
        [three] = (await session.resume([one.reply(1)])).calls
        await session.resume([three.refuse()])
        await session.resume()
    assert spans.tree() == [
        ("first request", [(CELL, "script_error", [CALL, (CALL, ["work"]), (CALL, "refused")])]),
        ("later request", [(CELL, "toolcell._errors.SessionError")]),
    ]


async def test_a_new_cell_ends_the_spans_of_a_cancelled_one(runtime, spans):
    with runtime.session(ECHO) as session:
        await session.start("await echo(1)")
        session.cancel()
        await session.start("1")
    assert spans.tree() == [(CELL, "cancelled", [(CALL, "unanswered")]), CELL]


async def test_a_restored_cell_has_new_spans_but_none_for_its_replay(runtime, spans):
    with spans.within("before"), runtime.session(ECHO) as session:
        [first] = (await session.start("for i in range(3): await echo(i)", id="cell")).calls
        await session.resume([first.reply(0)])
        saved = await session.checkpoint()
    with spans.within("after"):
        session, _ = await runtime.restore(saved, echo)
        printed(await session.finish())
    assert spans.tree() == [(name, [(CELL, [CALL, CALL])]) for name in ("before", "after")]
    restored = spans.all()[-3].attributes
    assert (restored["toolcell.cell.restored"], restored["gen_ai.tool.call.id"]) == (True, "cell")


@pytest.mark.skipif(
    sys.platform != "linux" or sys.version_info < (3, 11), reason="needs Linux and Python 3.11"
)
async def test_a_command_has_a_span(spans, monkeypatch):
    monkeypatch.setenv(CONTENT, "true")
    with toolcell.Runtime(engine="native").session() as session:
        await session.bash("exit 3")
    assert spans.tree() == [("execute_tool bash", "script_error")]
    attributes = spans.all()[0].attributes
    assert attributes[PROCESS_EXIT_CODE] == 3
    assert json.loads(attributes[gen_ai.GEN_AI_TOOL_CALL_ARGUMENTS]) == {"command": "exit 3"}


SECRETS = "print(await echo({'k': 'secret value'}))\nawait fails()"


@pytest.mark.parametrize("choice", [None, "", "false", "NO_CONTENT", "EVENT_ONLY", "yes?"])
async def test_spans_hold_no_content_unless_asked(runtime, spans, monkeypatch, choice):
    if choice is not None:
        monkeypatch.setenv(CONTENT, choice)
    assert "secret" in (await runtime.run(SECRETS, [echo, fails])).text
    await runtime.run("print('secret')")
    assert len(spans.all()) == 4
    assert not any("secret" in span.to_json() for span in spans.all())


@pytest.mark.parametrize("choice", ["true", "SPAN_ONLY", "span_and_event"])
async def test_spans_hold_content_when_asked(runtime, spans, monkeypatch, choice):
    monkeypatch.setenv(CONTENT, choice)
    result = await runtime.run(SECRETS, [echo, fails])
    cell, echoed, failed = spans.all()
    arguments, returned = gen_ai.GEN_AI_TOOL_CALL_ARGUMENTS, gen_ai.GEN_AI_TOOL_CALL_RESULT
    assert json.loads(cell.attributes[arguments]) == {"code": SECRETS}
    assert cell.status.description == result.text
    assert json.loads(echoed.attributes[arguments]) == {"x": {"k": "secret value"}}
    assert json.loads(echoed.attributes[returned]) == {"k": "secret value"}
    assert failed.status.description.startswith("secret message")
    assert returned not in failed.attributes


async def test_long_content_keeps_its_ends(runtime, spans, monkeypatch):
    monkeypatch.setenv(CONTENT, "true")
    printed(await runtime.run("x = await echo('<' + 'é' * 100_000 + '>') # \ud800", echo))
    returned = spans.all()[1].attributes[gen_ai.GEN_AI_TOOL_CALL_RESULT]
    assert returned == f"<{'é' * 4095}[... 183620 bytes ...]{'é' * 4095}>"


def test_opentelemetry_is_used_only_once_the_program_sets_it_up():
    program = """
import sys, toolcell
session = toolcell.Runtime().session()
session.run_sync("1")
assert "opentelemetry" not in sys.modules
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
session.run_sync("2")
assert session._spans is None
provider, show = TracerProvider(), lambda span: span.name
provider.add_span_processor(export.BatchSpanProcessor(export.ConsoleSpanExporter(formatter=show)))
trace.set_tracer_provider(provider)
session.run_sync("3")
"""
    assert python("-c", program) == CELL


def test_the_documented_example_prints_its_spans():
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/telemetry.md").read_text(), re.S)
    names = re.findall(r'^    "name": "(.*)"', python("-c", example), re.M)
    assert names == ["SELECT stock", "execute_tool get_stock", CELL, "answer"]
