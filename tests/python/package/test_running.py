"""`run`: concurrency, cancellation, timers, approval and output."""

import asyncio
import concurrent.futures
import contextvars
import threading
import time

import pytest

import toolcell

from .support import ECHO, echo, printed

SPIN = "print('spinning', flush=True)\nwhile True: pass"
APPROVAL = "[[rules]]\nneeds_approval = true"


class Stuck:
    """A tool that never answers."""

    def __init__(self):
        self.started, self.stopped = asyncio.Event(), asyncio.Event()

    async def stuck(self):
        self.started.set()
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            self.stopped.set()


async def test_a_result_has_the_streams_and_the_calls(runtime):
    result = await runtime.run("print(await echo('é'))\n1 / 0", tools=[echo], id="cell_1")
    assert (result.stdout, result.return_code, result.limit) == ("é\n", 1, None)
    assert result.stderr.endswith("ZeroDivisionError: division by zero\n")
    [call] = result.calls
    assert result.to_dict()["calls"] == [
        {
            "type": "tool_use",
            "id": call.id,
            "name": "echo",
            "input": {"x": "é"},
            "caller": {"type": "code_execution_20260120", "tool_id": "cell_1"},
        }
    ]
    assert result.usage.input_bytes == len(call.input_json.encode())


async def test_code_with_half_a_surrogate_pair_runs(runtime):
    assert printed(await runtime.run("print(ascii('é\ud83d'))")) == "'\\xe9\\ud83d'\n"


async def test_tools_get_the_callers_loop_and_context(runtime):
    user, loop = contextvars.ContextVar("user"), asyncio.get_running_loop()

    async def on_loop():
        return [user.get(), asyncio.get_running_loop() is loop]

    def blocking():
        return [user.get(), threading.current_thread() is threading.main_thread()]

    async def serve(name):
        user.set(name)
        code = "print(await on_loop(), await blocking())"
        return printed(await runtime.run(code, [on_loop, blocking]))

    names = [f"user{number}" for number in range(20)]
    outputs = await asyncio.gather(*map(serve, names))
    assert outputs == [f"['{name}', True] ['{name}', False]\n" for name in names]


async def test_a_whole_batch_runs_at_once(runtime):
    barrier, arrived, all_here = threading.Barrier(100), [], asyncio.Event()

    def blocking():
        return barrier.wait(60)

    async def waiting():
        arrived.append(1)
        if len(arrived) == 100:
            all_here.set()
        await all_here.wait()
        return 0

    code = "print(sum(await asyncio.gather(*(f() for f in [blocking, waiting] * 100))))"
    assert printed(await runtime.run(code, [blocking, waiting])) == "4950\n"


async def test_endless_instant_calls_leave_the_loop_free():
    runtime = toolcell.Runtime(toolcell.Policy(calls=10**9, cpu_seconds=1000))
    seen = []

    async def has_loop_turned():
        asyncio.get_running_loop().call_soon(seen.append, 1)
        return bool(seen)

    printed(await runtime.run("while not await has_loop_turned(): pass", [has_loop_turned]))


async def test_each_call_has_its_own_task_and_context(runtime):
    user, driver = contextvars.ContextVar("user", default="nobody"), asyncio.current_task()

    async def meddle():
        before = user.get()
        user.set("tool")
        return [before, asyncio.current_task() is driver]

    result = await runtime.run("print(await meddle(), await meddle())", [meddle])
    assert printed(result) == "['nobody', False] ['nobody', False]\n"


async def test_a_quick_result_is_not_held_back_by_a_slow_one(runtime):
    tool = Stuck()
    code = "slow = asyncio.ensure_future(stuck())\nprint(await echo(await echo(1)))\nslow.cancel()"
    assert printed(await runtime.run(code, [tool.stuck, echo])) == "1\n"
    assert tool.stopped.is_set()


async def test_cancelling_the_task_stops_the_tools(runtime):
    tool = Stuck()
    task = asyncio.create_task(runtime.run("await stuck()", [tool.stuck]))
    await tool.started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert tool.stopped.is_set()


async def test_the_loop_is_free_while_a_script_computes_and_cancelling_stops_it():
    runtime, spinning = toolcell.Runtime(toolcell.Policy(cpu_seconds=1000)), asyncio.Event()
    task = asyncio.create_task(runtime.run(SPIN, on_output=lambda *_: spinning.set()))
    await spinning.wait()
    assert runtime.stats().live_sessions == 1
    task.cancel()
    await asyncio.wait([task])
    while runtime.stats().live_sessions:
        await asyncio.sleep(0.01)


async def test_a_scripts_timeout_cancels_its_tool(runtime):
    tool = Stuck()

    async def was_stopped():
        return await tool.stopped.wait()

    code = """
try:
    await asyncio.wait_for(stuck(), 0.05)
except TimeoutError:
    print(await was_stopped())
"""
    assert printed(await runtime.run(code, [tool.stuck, was_stopped])) == "True\n"


@pytest.mark.parametrize("rules", ["", APPROVAL])
async def test_a_call_expires(rules):
    tool, policy = Stuck(), toolcell.Policy(toolcell.Policy.from_toml(rules), call_seconds=0.05)
    result = await toolcell.Runtime(policy).run("await stuck()", tool.stuck, approve=lambda _: True)
    assert (result.limit, tool.stopped.is_set()) == ("call_time", True)


async def test_an_approved_call_is_timed_from_the_yes_and_keeps_the_approvers_context():
    approver, asked = contextvars.ContextVar("approver"), []

    async def approve(call):
        approver.set("ann")
        asked.append((call.expires, time.monotonic()))
        return True

    async def handler(call):
        [(expires, yes)] = asked
        return [approver.get(), expires, call.expires > yes + 99]

    policy = toolcell.Policy(toolcell.Policy.from_toml(APPROVAL), call_seconds=100)
    tools = toolcell.Catalog([ECHO], handler=handler)
    result = await toolcell.Runtime(policy).run("print(await echo())", tools, approve=approve)
    assert printed(result) == "['ann', None, True]\n"


async def test_a_script_that_polls_leaves_the_loop_free_for_its_tool(runtime):
    async def slow():
        await asyncio.sleep(0.02)

    code = "task = asyncio.ensure_future(slow())\nwhile not task.done(): await asyncio.sleep(0)"
    printed(await runtime.run(code, [slow]))


async def test_a_tool_that_is_cancelled_from_within_fails_its_call(runtime):
    async def broken():
        raise asyncio.CancelledError

    assert "ToolError" in (await runtime.run("await broken()", [broken])).stderr


async def approve_async(call):
    return call.input["x"] == "yes"


@pytest.mark.parametrize(
    ("approve", "expected"),
    [(approve_async, ["yes"]), (lambda call: call.input["x"] == "yes", ["yes"]), (None, [])],
)
async def test_only_approved_calls_run(approve, expected):
    ran = []
    tools = [toolcell.tool(lambda x: ran.append(x), name="act")]
    code = "print(await asyncio.gather(act('yes'), act('no'), return_exceptions=True))"
    output = printed(await toolcell.Runtime("strict").run(code, tools, approve=approve))
    assert ran == expected
    assert output.count("refused") == 2 - len(expected)


async def test_an_approvers_exception_is_the_callers():
    with pytest.raises(ZeroDivisionError):
        await toolcell.Runtime("strict").run("await echo(1)", [echo], approve=lambda _: 1 / 0)


@pytest.mark.parametrize(
    ("convention", "code", "output"),
    [
        ("values", "print(repr(await echo(x={'a': 1})))", "{'a': 1}\n"),
        ("hosted", "print([await echo({'x': [1]}), await echo({'x': 'a'})])", "['[1]', 'a']\n"),
        ("blocking", "print(echo(x={'a': 1}).a)", "1\n"),
    ],
)
async def test_conventions(runtime, convention, code, output):
    assert printed(await runtime.run(code, [echo], convention=convention)) == output
    assert printed(await runtime.run(code, toolcell.Catalog(echo, convention=convention))) == output


async def test_output_streams_before_the_script_ends(runtime):
    pieces = []

    async def listen(stream, text):
        pieces.append((stream, text))

    async def heard():
        return pieces

    code = "import sys\nprint('a')\nprint(await heard(), file=sys.stderr)"
    result = await runtime.run(code, [heard], on_output=listen)
    assert result.stderr == "[['stdout', 'a\\n']]\n"
    assert "".join(text for stream, text in pieces if stream == "stderr") == result.stderr


async def test_definitions_are_answered_by_the_handler(runtime):
    code = "print(await echo(5))"
    by_value = toolcell.Catalog([ECHO], handler=lambda call: call.input["x"] + 1)
    by_reply = toolcell.Catalog([ECHO], handler=lambda call: call.reply_json("1.50e3"))
    assert printed(await runtime.run(code, by_value)) == "6\n"
    assert printed(await runtime.run(code, [by_reply, toolcell.tool(echo, name="b")])) == "1500.0\n"
    assert "no implementation of echo" in (await runtime.run(code, [ECHO])).stderr


async def test_run_sync_inside_a_running_loop_as_in_a_notebook(runtime):
    user = contextvars.ContextVar("user")
    user.set("ann")

    async def whoami():
        return user.get()

    assert printed(runtime.run_sync("print(await whoami())", [whoami])) == "ann\n"
    with pytest.raises(ValueError, match="convention"):
        runtime.run_sync("", convention="other")


def test_run_sync_keeps_one_loop_for_a_threads_async_clients(runtime):
    loops = set()

    async def note():
        loops.add(asyncio.get_running_loop())

    with runtime.session([note]) as session:
        printed(session.run_sync("x = 1\nawait note()"))
        assert printed(session.run_sync("await note()\nprint(x)")) == "1\n"
    assert len(loops) == 1


def test_run_sync_from_many_threads_and_from_tools(runtime):
    def blocking(x):
        return runtime.run_sync(f"print(await echo({x}))", [echo]).stdout.strip()

    async def on_loop(x):
        return blocking(x)

    def run(n):
        code = f"print(await blocking({n}), await on_loop({n}))"
        return printed(runtime.run_sync(code, [blocking, on_loop]))

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, range(16))) == [f"{n} {n}\n" for n in range(16)]


async def test_a_full_runtime_is_busy():
    runtime = toolcell.Runtime(toolcell.Policy(live_sessions=1, busy_wait_seconds=0))
    spinning = asyncio.Event()
    task = asyncio.create_task(runtime.run(SPIN, on_output=lambda *_: spinning.set()))
    await spinning.wait()
    with pytest.raises(toolcell.Busy):
        await runtime.run("1")
    task.cancel()


def test_a_policy_is_a_name_a_path_or_an_object(tmp_path):
    path = tmp_path / "policy.toml"
    path.write_text('extends = "strict"\n[limits]\ncpu_seconds = 0.05')
    policy = toolcell.Policy("strict", cpu_seconds=0.05)
    assert policy.limits["cpu_seconds"] == 0.05
    assert policy != toolcell.Policy("strict")
    for source in [path, str(path), policy]:
        runtime = toolcell.Runtime(policy=source)
        assert runtime.policy == policy
        assert runtime.run_sync("while True: pass").limit == "cpu"


@pytest.mark.parametrize(
    ("source", "limits", "message"),
    [
        ("strcit", {}, "strict"),
        ("missing.toml", {}, "missing.toml"),
        (None, {"cpu_second": 1}, "cpu_seconds"),
        (None, {"memory_mib": 1}, "memory_mib"),
        (None, {"calls": "many"}, "calls must be a number"),
    ],
)
def test_a_bad_policy_is_explained(source, limits, message):
    with pytest.raises(toolcell.PolicyError, match=message):
        toolcell.Policy(source, **limits)
