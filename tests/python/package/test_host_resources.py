"""What the engine takes from the machine: its memory."""

import asyncio
import multiprocessing
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import toolcell

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="they read /proc"),
    pytest.mark.usefixtures("runtime"),  # so that the interpreter is compiled by now
]


def private_mib():
    return int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def in_new_process(function):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function).result(120)


def sessions_that_ran(runtime, count, code):
    async def run():
        sessions = [runtime.session() for _ in range(count)]
        for session in sessions:
            assert (await session.run(code)).return_code == 0
        return sessions

    return asyncio.run(run())


def growth_from_written_pages():
    runtime, before = toolcell.Runtime(toolcell.Policy(runtime_memory_mib=64)), private_mib()
    sessions = sessions_that_ran(runtime, 30, "import gc\ngc.unfreeze()\ngc.collect()")
    return private_mib() - before, len(sessions) - runtime.stats().live_sessions


def test_sessions_stay_near_the_budget_whichever_pages_they_write():
    grown, hibernated = in_new_process(growth_from_written_pages)
    assert grown < 128 and hibernated > 0


def growth_from_small_sessions_between_large_scripts():
    runtime, before = toolcell.Runtime(), private_mib()
    sessions = []
    for _ in range(30):
        assert runtime.run_sync("rows = bytearray(b'x') * 14_000_000").return_code == 0
        time.sleep(0.02)  # so that its slot is free again
        sessions += sessions_that_ran(runtime, 1, "1")
    return private_mib() - before - runtime.stats().memory_bytes // 2**20


def test_a_session_does_not_keep_the_pages_of_the_script_before_it():
    assert in_new_process(growth_from_small_sessions_between_large_scripts) < 100


def peak_and_rest_of_a_burst():
    runtime, before = toolcell.Runtime(), private_mib()
    sessions = sessions_that_ran(runtime, 100, "rows = bytearray(b'x') * 4_000_000")
    peak = private_mib() - before
    for session in sessions:
        session.close()
    give_up = time.monotonic() + 60
    while private_mib() - before > peak / 8 and time.monotonic() < give_up:
        time.sleep(0.1)
    rest = private_mib() - before
    # The emptied slots hold the image again, and nothing of their last scripts.
    sessions_that_ran(runtime, 100, "assert 'rows' not in globals() and not any(bytes(4_000_000))")
    return peak, rest


def test_memory_goes_back_after_a_burst():
    peak, rest = in_new_process(peak_and_rest_of_a_burst)
    assert peak > 400 and rest < peak / 4
