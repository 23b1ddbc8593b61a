"""Work that the host does for a script is charged to it, and stays off the caller's event loop."""

import json
import os
import time

import pytest

import toolcell

from .support import ECHO, printed

CPU_SECONDS = 0.5

NODE = {"type": ["array", "integer"], "uniqueItems": True, "items": {"$ref": "#/$defs/node"}}
NESTED = {
    "name": "nested",
    "input_schema": {"properties": {"x": {"$ref": "#/$defs/node"}}, "$defs": {"node": NODE}},
}
MANY = [{**ECHO, "name": f"tool_{n}", "description": f"Reads record {n}."} for n in range(2000)]

DEEP = "x = list(range(100_000))\nfor _ in range(90): x = [x]"
ENDLESS = {
    "validating": f"{DEEP}\nwhile True: await nested(x)",
    "searching": "while True: await search_tools('record', limit=1)",
    "matching": "while True: await search_tools('[a-z ]+[0-9]+x', regex=True)",
    "rewriting replies": "while True: await echo()",
}


@pytest.mark.parametrize("work", ENDLESS)
async def test_the_hosts_work_counts_against_cpu_seconds(work):
    # Blanks cost the host time to read, and the script nothing once they are rewritten.
    padded, own_seconds = json.dumps([1] * 10, indent=90_000), 0

    async def answer(call):
        nonlocal own_seconds
        before = time.thread_time()
        reply = call.reply_json(padded if call.name == "echo" else "1")
        own_seconds += time.thread_time() - before
        return reply

    tools = toolcell.Catalog([NESTED, ECHO, *MANY], handler=answer)
    runtime = toolcell.Runtime(toolcell.Policy(cpu_seconds=CPU_SECONDS, journal_mib=1))
    printed(await runtime.run("await search_tools('record')", tools))

    before = time.process_time()
    result = await runtime.run(ENDLESS[work], tools)
    spent = time.process_time() - before - own_seconds
    assert result.limit == "cpu", result.stderr
    assert spent < 2 * result.usage.cpu_seconds
    assert result.usage.cpu_seconds < 3 * CPU_SECONDS


@pytest.mark.parametrize("method", ["checkpoint", "checkpoint_increment"])
async def test_saving_leaves_the_event_loop_free(runtime, method):
    with runtime.session([ECHO]) as session:
        step = await session.start("await echo()\nawait echo()")
        await session.resume([step.calls[0].reply_text(os.urandom(30 << 20).hex())])
        here, everywhere = time.thread_time(), time.process_time()
        await getattr(session, method)()
        assert time.thread_time() - here < (time.process_time() - everywhere) / 2


WIDE = {"properties": {f"p{n}": {"type": "string", "maxLength": n} for n in range(10_000)}}
COSTLY = {
    "a large schema": (WIDE, "await costly(x={})"),
    "its documentation": (WIDE, "print(costly.__doc__[0])"),
    "patterns": (
        {"allOf": [{"pattern": f"^(aa|[^b]){{0,{800 + n}}}$"} for n in range(100)]},
        "await costly(x='a')",
    ),
    "many checks of many items": (
        {"items": {"allOf": [{"minimum": 0}] * 500}},
        "await costly(x=[1] * 2000)",
    ),
}


@pytest.mark.parametrize("work", COSTLY)
async def test_a_costly_schema_leaves_the_event_loop_free(work):
    schema, code = COSTLY[work]
    costly = {"name": "costly", "input_schema": {"properties": {"x": schema}}}
    costly["annotations"] = {"readOnlyHint": True}
    # A runtime's only cell begins each step on the caller's thread.
    with toolcell.Runtime().session([costly, ECHO]) as session:
        step = await session.start(f"await echo()\n{code}")
        here, everywhere = time.thread_time(), time.process_time()
        step = await session.resume([step.calls[0].reply_json("1")])
        assert time.thread_time() - here < (time.process_time() - everywhere) / 2
        assert step.calls or printed(step.result)
