"""The pull API, files and checkpoints."""

import asyncio
import json
import time

import pytest

import toolcell

from .support import ECHO, echo, printed, python
from .test_running import Stuck

PAIR = "print(await asyncio.gather(echo(1), echo(2)))"


async def test_calls_are_answered_in_any_subset(runtime):
    session = runtime.session(tools=toolcell.Catalog([ECHO]))
    step = await session.start(PAIR, id="srvtoolu_1")
    first, second = step.calls
    assert (first.name, first.input, first.needs_approval) == ("echo", {"x": 1}, False)
    assert first.caller.tool_id == first.caller["tool_id"] == "srvtoolu_1"
    assert json.loads(json.dumps(first.caller))["type"] == "code_execution_20260120"

    step = await session.resume([second.reply("b")])
    assert (step.calls, step.pending, step.result) == ([], [first], None)
    step = await session.resume(reply for reply in [second.reply("again"), first.reply("a")])
    assert printed(step.result) == "['a', 'b']\n"


async def test_each_kind_of_reply(runtime):
    session = runtime.session([ECHO])
    code = "print(*await asyncio.gather(*map(echo, range(4)), return_exceptions=True), sep='|')"
    a, b, c, d = (await session.start(code)).calls
    with pytest.raises(ValueError, match="not JSON"):
        a.reply_json("{")
    replies = [
        a.reply_json('{"z": 100000000000000000000001, "a": 0.30000000000000004}'),
        b.reply_json(b"[true]"),
        c.reply_text("[true]"),
        d.fail("no"),
    ]
    output = printed((await session.resume(replies)).result)
    assert output == "{'z': 100000000000000000000001, 'a': 0.30000000000000004}|[True]|[true]|no\n"


async def test_a_step_gives_the_scripts_timer(runtime):
    session = runtime.session([ECHO])
    before = time.monotonic()
    step = await session.start("await asyncio.wait_for(echo(1), 100)")
    assert before + 99 < step.deadline < time.monotonic() + 101 < step.calls[0].expires
    assert 0 < step.timeout < 101
    session.cancel()

    step = await session.start("await asyncio.wait_for(echo(1), 0.5)")
    [call] = step.calls
    await asyncio.sleep(step.deadline - time.monotonic() + 0.001)
    step = await session.resume([])
    assert step.cancelled == [call]
    assert "TimeoutError" in step.result.stderr


@pytest.mark.parametrize("awaited", [False, True])
async def test_controls_work_awaited_or_not(runtime, awaited):
    async def settle(outcome):
        if awaited:
            await outcome

    session = runtime.session()
    await settle(session.set_tools([ECHO]))
    assert len((await session.start(PAIR)).calls) == 2
    await settle(session.cancel())
    assert (await session.resume([])).result.limit == "cancelled"
    await settle(session.close())
    with pytest.raises(toolcell.SessionError, match="closed"):
        await session.start("1")


async def test_cancel_from_another_thread_ends_a_run_and_keeps_earlier_state(runtime):
    tool = Stuck()
    async with runtime.session([tool.stuck]) as session:
        await session.run("x = 1")
        task = asyncio.create_task(session.run("x = 2\nawait stuck()"))
        await tool.started.wait()
        with pytest.raises(toolcell.SessionError, match="still running"):
            await session.run("x = 3")
        await asyncio.to_thread(session.cancel)
        assert ((await task).limit, tool.stopped.is_set()) == ("cancelled", True)
        assert printed(await session.run("print(x)")) == "1\n"


async def test_a_session_goes_on_after_its_run_times_out(runtime):
    session = runtime.session()
    await session.run("x = 1")
    with pytest.raises(asyncio.TimeoutError):
        await asyncio.wait_for(session.run("x = 2\nwhile True: pass"), 0.05)
    assert printed(await session.run("print(x)")) == "1\n"


async def test_close_ends_a_run(runtime):
    tool = Stuck()
    session = runtime.session([tool.stuck])
    task = asyncio.create_task(session.run("await stuck()"))
    await tool.started.wait()
    session.close()
    with pytest.raises(toolcell.SessionError, match="closed"):
        await task
    assert tool.stopped.is_set()


async def test_giving_up_on_a_step_loses_nothing(runtime):
    session = runtime.session([ECHO])
    task = asyncio.create_task(session.start("await asyncio.sleep(0.2)\nawait echo(1)"))
    await asyncio.sleep(0)
    task.cancel()
    [call] = (await session.resume()).calls

    task = asyncio.create_task(session.resume([call.reply(1)]))
    await asyncio.sleep(0)
    task.cancel()
    assert printed((await session.resume()).result) == ""


async def test_a_loop_of_steps_lets_other_tasks_run(runtime):
    session, turns = runtime.session([ECHO]), []
    await session.start("await echo(1)")
    asyncio.get_running_loop().call_soon(turns.append, 1)
    await session.resume([])
    assert turns == [1]


async def test_a_tool_can_add_tools_for_the_running_cell(runtime):
    async def unlock():
        session.set_tools([unlock, echo])

    session = runtime.session([unlock])
    assert printed(await session.run("await unlock()\nimport tools\nprint(await tools.echo(1))"))


async def test_files(runtime):
    session = runtime.session()
    await session.write_file("in.txt", "é")
    printed(await session.run("open('out.bin', 'wb').write(open('in.txt', 'rb').read() * 2)"))
    assert await session.read_file("out.bin") == "éé".encode()
    assert sorted(await session.list_files()) == [("in.txt", 2), ("out.bin", 4)]
    with pytest.raises(toolcell.FileError, match="absent"):
        await session.read_file("absent")


async def test_a_checkpoint_finishes_in_another_process(runtime, tmp_path):
    session = runtime.session([ECHO])
    first, second = (await session.start(PAIR)).calls
    await session.resume([first.reply("before")])
    (tmp_path / "saved").write_bytes(saved := await session.checkpoint())
    assert [cell["code"] for cell in toolcell.inspect(saved)["cells"]] == [PAIR]

    program = """
import asyncio, pathlib, toolcell

async def main():
    saved, tools = pathlib.Path("saved").read_bytes(), [toolcell.tool(lambda x: -x, name="echo")]
    session, step = await toolcell.Runtime().restore(saved, tools=tools)
    print(*(call.id for call in step.pending), (await session.finish()).stdout, end="")

asyncio.run(main())
"""
    assert python("-c", program, cwd=tmp_path) == f"{second.id} ['before', -2]\n"


async def test_increments_add_up_to_a_checkpoint(runtime):
    session, saved = runtime.session([echo]), b""
    for code in ["x = await echo(1)", "x += 1"]:
        await session.run(code)
        saved += await session.checkpoint_increment()
    restored, step = await runtime.restore(memoryview(saved))
    assert step.result.return_code == 0
    assert printed(await restored.run("print(x)")) == "2\n"


async def test_checkpoint_errors(runtime):
    session = runtime.session()
    await session.run("x = 1")
    saved = await session.checkpoint()
    for damaged, message in [(saved[:-3], "truncated"), (b"something else", "not a toolcell")]:
        with pytest.raises(toolcell.CheckpointError, match=message):
            await runtime.restore(damaged)

    session = toolcell.Runtime(toolcell.Policy(journal_mib=0)).session()
    await session.run("x = 1")
    with pytest.raises(toolcell.JournalFull):
        await session.checkpoint()
