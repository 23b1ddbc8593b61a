#!/usr/bin/env python3
"""Times the Python package beside its peers, and shows how it scales. For Linux.

    pip install . pydantic-monty pyeryx    (pyeryx needs Python 3.12; a missing peer is left out)
    benches/compare_speed.py [--json] [peers] [busy] [catalog] [results] [calls] [cores] [paused]

Every sample uses a fresh sandbox, with Python functions as tools. Contenders take turns, since only
ratios within one run mean anything.
"""

import argparse
import ast
import asyncio
import concurrent.futures
import contextlib
import functools
import importlib
import importlib.util
import io
import json
import multiprocessing
import os
import re
import statistics
import time
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any, Literal, TypeVar

from speed_tools import EXPENSES, TOOLS, echo

import toolcell

T = TypeVar("T")
Runner = Callable[[str], Awaitable[str]]
Table = dict[str, dict[str, float]]

TURNS = 5

CALLS = "n = 0\nfor i in range({}):\n    n += await echo(x=i)\nprint(n)"
# The script in `scripts/`, and the samples in a turn.
WORK = {
    "fresh": ("fresh", 60),
    "budget": ("team_budget", 6),
    "calls": ("calls", 1),
    "fanout": ("fanout", 2),
    "rows": ("rows", 1),
    "text": ("text", 1),
    "compute": ("compute", 1),
}
EVERYDAY = {
    name: (name, 1) for name in ("json_text", "regex", "functions", "floats", "join", "paging")
}


def script(name: str) -> str:
    return "import asyncio\n" + (Path(__file__).parent / "scripts" / f"{name}.py").read_text()


async def run_plain(code: str) -> str:
    """With no sandbox: the floor, and the source of the right output."""
    printed = io.StringIO()
    names = {tool.__name__: tool for tool in TOOLS}
    names["print"] = functools.partial(print, file=printed)
    if running := eval(compile(code, "script", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names):
        await running
    return printed.getvalue().strip()


def toolcell_runner(tools: toolcell.Tools, runtime: toolcell.Runtime | None = None) -> Runner:
    runtime = runtime or toolcell.Runtime()

    async def run(code: str) -> str:
        result = await runtime.run(code, tools=tools)
        return result.stdout + result.stderr

    return run


async def monty_runner(stack: contextlib.AsyncExitStack) -> Runner:
    pool = await stack.enter_async_context(importlib.import_module("pydantic_monty").AsyncMonty())
    lookup = {tool.__name__: tool for tool in TOOLS}

    async def run(code: str) -> str:
        printed: list[str] = []
        async with pool.checkout() as session:
            await session.feed_run(
                code, external_lookup=lookup, print_callback=lambda _, text: printed.append(text)
            )
        return "".join(printed)

    return run


def eryx_runner() -> Runner:
    eryx = importlib.import_module("eryx")
    callbacks = [{"name": tool.__name__, "fn": tool, "description": ""} for tool in TOOLS]

    async def run(code: str) -> str:
        printed = eryx.Sandbox(callbacks=callbacks).execute(code).stdout
        return printed.decode() if isinstance(printed, bytes) else str(printed)

    return run


async def milliseconds(run: Runner, code: str, output: str) -> float:
    start = time.perf_counter()
    printed = await run(code)
    elapsed = time.perf_counter() - start
    if printed.strip() != output:
        raise SystemExit(f"expected {output!r}, but got {printed!r} from:\n{code}")
    return elapsed * 1000


async def race(runners: dict[str, Runner], code: str, samples: int) -> dict[str, float]:
    """The median milliseconds of each runner."""
    output = await run_plain(code)
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(TURNS):
        for name, run in runners.items():
            for _ in range(samples):
                times[name].append(await milliseconds(run, code, output))
    return {name: statistics.median(values) for name, values in times.items()}


async def peers() -> Table:
    """The same scripts in each runtime."""
    async with contextlib.AsyncExitStack() as stack:
        runners = {"plain ms": run_plain, "toolcell ms": toolcell_runner(TOOLS)}
        if importlib.util.find_spec("pydantic_monty"):
            runners["monty ms"] = await monty_runner(stack)
        if importlib.util.find_spec("eryx"):
            runners["eryx ms"] = eryx_runner()
        runners["native ms"] = toolcell_runner(TOOLS, toolcell.Runtime(engine="native"))
        table = {
            work: await race(runners, script(name), samples)
            for work, (name, samples) in (WORK | EVERYDAY).items()
        }
    table["mean of six"] = {
        runner: statistics.geometric_mean(table[work][runner] for work in EVERYDAY)
        for runner in runners
    }
    for row in table.values():
        if "monty ms" in row:
            row["ratio to monty"] = row["toolcell ms"] / row["monty ms"]
    return table


async def busy() -> Table:
    """`calls` in a process that does more than the other sections."""
    crowded = toolcell.Runtime()
    others = [crowded.session(TOOLS) for _ in range(100)]
    for session in others:
        await session.start("await echo(x=1)")
    alone = toolcell_runner(TOOLS)

    async def in_a_crowd(code: str) -> str:
        return "".join(set(await asyncio.gather(*(alone(code) for _ in range(100)))))

    runners = {
        "alone": alone,
        "100 paused": toolcell_runner(TOOLS, crowded),
        "sync tool": toolcell_runner([toolcell.tool(lambda x: x, name="echo")]),
    }
    times = await race(runners, script("calls"), 3)
    times["100 at once"] = (await race({"": in_a_crowd}, script("calls"), 1))[""] / 100
    return {name: {"ms each": ms, "ratio": ms / times["alone"]} for name, ms in times.items()}


async def catalog() -> Table:
    """A script that makes one call, with a catalog of 3 tools and one of 5,000."""
    schema = {"type": "object", "properties": {"id": {"type": "string"}}}
    others = [
        {"name": f"tool_{i}", "description": "Gets a record.", "input_schema": schema}
        for i in range(4999)
    ]
    runners = {
        f"{size} tools ms": toolcell_runner(toolcell.Catalog([echo, *others[: size - 1]]))
        for size in (3, 5000)
    }
    row = await race(runners, "print(await echo(x=2))", 60)
    return {"start": {**row, "ratio": row["5000 tools ms"] / row["3 tools ms"]}}


def kilobytes(file: str, field: str) -> int:
    return int(re.findall(rf"^{field}:\s*(\d+)", Path("/proc/self", file).read_text(), re.M)[0])


def _run_coroutine(function: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
    return asyncio.run(function(*arguments))


def in_new_process(function: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
    """Memory figures and the choice of cores need a process that has run nothing else."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(functools.partial(_run_coroutine, function, *arguments)).result()


async def cost(
    tools: toolcell.Tools, code: str, output: str, units: float, unit: str
) -> dict[str, float]:
    """A script's median time, and how far its first run raises the process's peak memory."""
    run = toolcell_runner(tools)
    # The runtime's spare instances and threads are a fixed cost.
    for _ in range(50):
        await milliseconds(run, "print(1)", "1")
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = kilobytes("status", "VmRSS")
    times = [await milliseconds(run, code, output)]
    peak = (kilobytes("status", "VmHWM") - before) / 1000
    times += [await milliseconds(run, code, output) for _ in range(TURNS - 1)]
    median = statistics.median(times)
    return {"ms": median, f"ms/{unit}": median / units, "peak MB": peak, f"MB/{unit}": peak / units}


async def cost_of_result(
    megabytes: int, convention: Literal["values", "hosted"]
) -> dict[str, float]:
    rows = EXPENSES * (megabytes * 10**6 // len(json.dumps(EXPENSES, separators=(",", ":"))))
    tools = toolcell.Catalog([toolcell.tool(lambda: rows, name="export")], convention=convention)
    code = "print(len(json.loads(await export({}))))"
    return await cost(tools, code, str(len(rows)), megabytes, "MB")


async def cost_of_calls(count: int) -> dict[str, float]:
    return await cost([echo], CALLS.format(count), str(sum(range(count))), count / 1000, "1000")


async def results() -> Table:
    """One result of growing size."""
    cases = [(1, "values"), (10, "values"), (60, "values"), (60, "hosted")]
    return {f"{it[0]} MB {it[1]}": in_new_process(cost_of_result, *it) for it in cases}


async def calls() -> Table:
    """A growing number of calls in sequence."""
    return {f"{count} calls": in_new_process(cost_of_calls, count) for count in (100, 1000, 10000)}


async def scripts_a_second(cores: list[int], work: str) -> float:
    os.sched_setaffinity(0, cores)
    run, (name, samples) = toolcell_runner(TOOLS), WORK[work]
    code = script(name)
    output = await run_plain(code)
    await milliseconds(run, code, output)

    async def client() -> None:
        for _ in range(samples * 2):
            await milliseconds(run, code, output)

    start, clients = time.perf_counter(), 4
    await asyncio.gather(*(client() for _ in range(clients)))
    return clients * samples * 2 / (time.perf_counter() - start)


async def cores() -> Table:
    """Scripts a second from four concurrent clients in one process."""
    available = sorted(os.sched_getaffinity(0))
    table = {}
    for work in ("fresh", "budget", "compute") if len(available) > 1 else ():
        turns = [
            [in_new_process(scripts_a_second, available[:n], work) for n in (1, 2)]
            for _ in range(3)
        ]
        one, two = map(statistics.median, zip(*turns, strict=True))
        table[work] = {"one core": one, "two cores": two, "ratio": two / one}
    return table


async def memory_of_paused(count: int) -> dict[str, float]:
    def held() -> int:
        # Pss counts the image's shared pages once, and leaves out page tables.
        return kilobytes("smaps_rollup", "Pss") + kilobytes("status", "VmPTE")

    runtime = toolcell.Runtime()
    await runtime.run("await echo(x=1)", TOOLS)
    before, sessions = held(), [runtime.session(TOOLS) for _ in range(count)]
    for session in sessions:
        await session.start("await echo(x=1)")
    return {"live": runtime.stats().live_sessions, "MB each": (held() - before) / 1000 / count}


async def paused() -> Table:
    """Sessions that wait for a tool, and still hold their instance."""
    return {"400 sessions": in_new_process(memory_of_paused, 400)}


def show(title: str, table: Table) -> None:
    print(f"\n{title}")
    for number, (name, row) in enumerate(table.items()):
        if number == 0:
            print(" " * 14, *(f"{column:>15}" for column in row))
        print(f"{name:14}", *(f"{value:15.2f}" for value in row.values()), flush=True)


def main() -> None:
    sections = {it.__name__: it for it in (peers, busy, catalog, results, calls, cores, paused)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help="the default is all of them")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - sections.keys():
        parser.error(f"there is no section {min(unknown)!r}; choose from {', '.join(sections)}")
    tables = {}
    for name in arguments.sections or sections:
        tables[name] = asyncio.run(sections[name]())
        if not arguments.json:
            show(f"{name}: {sections[name].__doc__}", tables[name])
    if arguments.json:
        print(json.dumps(tables))


if __name__ == "__main__":
    main()
