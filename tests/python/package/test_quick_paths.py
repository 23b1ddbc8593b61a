"""The short ways through a call give what the long ones would."""

import asyncio
import collections
import enum
import random
import struct
import threading

import pydantic_core

import toolcell

from .support import echo, printed


async def test_plain_results_are_written_as_pydantic_writes_them(runtime):
    draw = random.Random(2)
    floats = [draw.uniform(-1, 1) * 10 ** draw.randrange(-7, 19) for _ in range(3000)]
    floats += [struct.unpack("d", draw.randbytes(7) + b"\x3f")[0] for _ in range(500)]
    deep = []
    for _ in range(150):
        deep = [deep]
    values = [
        *([it] for it in (*floats, 0.0, -0.0, 1e-4, 1e15, 2**63 - 1, 2**63, -(2**70), True, None)),
        {"b": ['"\\/\b\n\0\x7f é\u2028😀'], "a": {}, "": []},
        *({1: 2}, [(1, 2)], [enum.IntEnum("E", "a").a], collections.OrderedDict(a=1), deep),
    ]
    with runtime.session([echo]) as session:
        [call] = (await session.start("await echo(1)")).calls
    for value in values:
        assert call.reply(value).text == pydantic_core.to_json(value).decode()


async def test_a_tool_is_its_own_task_from_its_first_line(runtime):
    async def hasty() -> bool:
        task = asyncio.current_task()
        asyncio.get_running_loop().call_soon(task.cancel)
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            return asyncio.current_task() is task is not outer

    outer = asyncio.current_task()
    code = "print(await hasty(), *await asyncio.gather(hasty(), hasty()))"
    assert printed(await runtime.run(code, [hasty])) == "True True True\n"
    assert asyncio.current_task() is outer


async def test_paused_cells_send_no_other_cell_to_a_worker():
    threads = []

    def note(event):
        if event["event"] == "cell":
            threads.append(threading.current_thread())

    runtime = toolcell.Runtime(audit=note)
    sessions = [runtime.session([echo]) for _ in range(3)]
    for session in sessions:
        assert (await session.start("await echo(1)")).calls
    assert threads == [threading.current_thread()] * 3
