#!/usr/bin/env python3
"""Times the Python package beside its peers, and shows how it scales. For Linux.

    pip install . pydantic-monty pyeryx    (pyeryx needs Python 3.12; a missing peer is left out)
    benches/compare_speed.py [--json] [peers] [catalog] [results] [calls] [cores] [paused]

Every sample uses a fresh sandbox, with Python functions as tools. Contenders take turns, since only
ratios within one run mean anything.
"""

import argparse
import asyncio
import concurrent.futures
import contextlib
import functools
import importlib
import importlib.util
import json
import multiprocessing
import os
import random
import re
import statistics
import time
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

import toolcell

T = TypeVar("T")
Runner = Callable[[str], Awaitable[str]]
Table = dict[str, dict[str, float]]

TURNS = 5

_random = random.Random(1)
LEVELS = ["junior", "mid", "senior"]
TEAM = [{"id": f"emp_{i}", "name": f"Person {i}", "level": LEVELS[i % 3]} for i in range(20)]
EXPENSES = [
    {
        "id": f"e{i}",
        "category": _random.choice(["flight", "hotel", "meal"]),
        "amount": _random.randrange(10, 200),
        "date": "2026-08-14",
        "merchant": "Example Travel",
    }
    for i in range(100)
]


async def get_team_members(department: str) -> Any:
    return TEAM


async def get_expenses(user_id: str, quarter: str) -> Any:
    return EXPENSES


async def get_budget_by_level(level: str) -> Any:
    return {"travel_limit": 9000 if level == "junior" else 20000}


async def echo(x: int) -> Any:
    return x


TOOLS: list[Callable[..., Any]] = [get_team_members, get_expenses, get_budget_by_level, echo]
BUDGET = """
people = await get_team_members(department="engineering")
grades = sorted({p["level"] for p in people})
caps = dict(zip(grades, await asyncio.gather(*[get_budget_by_level(level=g) for g in grades])))
claims = await asyncio.gather(*[get_expenses(user_id=p["id"], quarter="Q3") for p in people])
over = [p["id"] for p, rows in zip(people, claims)
        if sum(r["amount"] for r in rows) > caps[p["level"]]["travel_limit"]]
print(len(over))
"""
COMPUTE = """
totals = {}
for i in range(300000):
    key = "k" + str(i % 1000)
    totals[key] = totals.get(key, 0) + i * 2
print(sum(sorted(totals.values())[:10]))
"""
CALLS = "n = 0\nfor i in range({}):\n    n += await echo(x=i)\nprint(n)"
# The script, its output, and the samples in a turn.
WORK = {
    "fresh": ("print(1 + 1)", "2", 60),
    "budget": (BUDGET, "7", 6),
    "calls": (CALLS.format(500), "124750", 1),
    "compute": (COMPUTE, "897027000", 1),
}


def toolcell_runner(tools: toolcell.Tools) -> Runner:
    runtime = toolcell.Runtime()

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


async def race(
    runners: dict[str, Runner], script: str, output: str, samples: int
) -> dict[str, float]:
    """The median milliseconds of each runner."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(TURNS):
        for name, run in runners.items():
            for _ in range(samples):
                times[name].append(await milliseconds(run, "import asyncio\n" + script, output))
    return {name: statistics.median(values) for name, values in times.items()}


async def peers() -> Table:
    """The same scripts in each runtime."""
    async with contextlib.AsyncExitStack() as stack:
        runners = {"toolcell ms": toolcell_runner(TOOLS)}
        if importlib.util.find_spec("pydantic_monty"):
            runners["monty ms"] = await monty_runner(stack)
        if importlib.util.find_spec("eryx"):
            runners["eryx ms"] = eryx_runner()
        table = {name: await race(runners, *work) for name, work in WORK.items()}
    for row in table.values():
        if "monty ms" in row:
            row["ratio to monty"] = row["toolcell ms"] / row["monty ms"]
    return table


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
    row = await race(runners, "print(await echo(x=2))", "2", 60)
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


async def cost_of_result(megabytes: int) -> dict[str, float]:
    rows = EXPENSES * (megabytes * 10**6 // len(json.dumps(EXPENSES, separators=(",", ":"))))
    tools = [toolcell.tool(lambda: rows, name="export")]
    return await cost(tools, "print(len(await export()))", str(len(rows)), megabytes, "MB")


async def cost_of_calls(count: int) -> dict[str, float]:
    return await cost([echo], CALLS.format(count), str(sum(range(count))), count / 1000, "1000")


async def results() -> Table:
    """One result of growing size."""
    return {f"{size} MB": in_new_process(cost_of_result, size) for size in (1, 10, 60)}


async def calls() -> Table:
    """A growing number of calls in sequence."""
    return {f"{count} calls": in_new_process(cost_of_calls, count) for count in (100, 1000, 10000)}


async def scripts_a_second(cores: list[int], work: str) -> float:
    os.sched_setaffinity(0, cores)
    run, (code, output, samples) = toolcell_runner(TOOLS), WORK[work]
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
    sections = {it.__name__: it for it in (peers, catalog, results, calls, cores, paused)}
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
