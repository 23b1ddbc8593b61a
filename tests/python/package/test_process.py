"""What needs a process of its own: imports, forks, signals, exit and the command."""

import json
import signal
import subprocess
import sys

import pytest

from .support import python

pytestmark = pytest.mark.usefixtures("runtime")  # so that the interpreter is compiled by now


def test_pydantic_is_imported_only_for_functions():
    program = """
import sys, toolcell
toolcell.Runtime().run_sync("1", [{"name": "a", "input_schema": {"type": "object"}}])
print([name for name in sys.modules if name.startswith("pydantic")])
"""
    assert python("-c", program) == "[]\n"


def test_forked_workers_run_tools_and_keep_their_limits():
    program = """
import os, toolcell

def pid():
    return os.getpid()

def work():
    assert runtime.run_sync("print(await pid())", [pid]).stdout == f"{os.getpid()}\\n"
    print(runtime.run_sync("while True: pass").limit, flush=True)

runtime = toolcell.Runtime(toolcell.Policy(cpu_seconds=0.2))
work()
for _ in range(2):
    if os.fork() == 0:
        work()
        raise SystemExit
    assert os.wait()[1] == 0
work()
"""
    assert python("-W", "ignore::DeprecationWarning", "-c", program) == "cpu\n" * 4


def interrupt(*arguments):
    """Sends Ctrl-C after the process's first line, and gives its exit code and further output."""
    with subprocess.Popen(
        [sys.executable, "-u", *arguments],
        stdout=subprocess.PIPE,
        text=True,
        # A shell starts background jobs, such as this test run, with the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            return process.wait(60), process.stdout.read()
        finally:
            process.kill()


INTERRUPTED = """
import asyncio, sys, time, toolcell

async def waiting():
    try:
        await asyncio.sleep(1000)
    finally:
        print("tool stopped")

def blocking():
    time.sleep(1000)

SCRIPT = '''
tools = asyncio.gather(waiting(), blocking())
await asyncio.sleep(0.1)
print("spinning", flush=True)
while True: pass
'''

def main():
    runtime = toolcell.Runtime(toolcell.Policy(cpu_seconds=1000))
    try:
        runtime.run_sync(SCRIPT, [waiting, blocking], on_output=lambda _, text: print(text, end=""))
    except KeyboardInterrupt:
        while runtime.stats().live_sessions:
            time.sleep(0.01)
        print(runtime.run_sync("print('still usable')").stdout, end="")

async def cell():
    main()

asyncio.new_event_loop().run_until_complete(cell()) if sys.argv[1] == "notebook" else main()
"""


@pytest.mark.parametrize("place", ["script", "notebook"])
def test_ctrl_c_stops_the_script_and_its_tools(place):
    assert interrupt("-c", INTERRUPTED, place) == (0, "tool stopped\nstill usable\n")


def test_exit_is_quiet_while_scripts_run():
    program = """
import threading, toolcell

runtime, started = toolcell.Runtime(), threading.Semaphore(0)

async def tick():
    started.release()

for code in ["while True: await tick()", "await tick()\\nwhile True: print(1)"]:
    options = {"code": code, "tools": [tick], "on_output": lambda *_: None}
    threading.Thread(target=runtime.run_sync, kwargs=options, daemon=True).start()
for _ in range(100):
    started.acquire()
"""
    assert python("-c", program) == ""


def test_finished_loops_and_threads_leave_no_descriptors():
    program = """
import asyncio, gc, os, threading, toolcell

runtime = toolcell.Runtime()

def count(rounds):
    for _ in range(rounds):
        asyncio.run(runtime.run("1"))
        thread = threading.Thread(target=runtime.run_sync, args=("1",))
        thread.start()
        thread.join()
    gc.collect()
    return len(os.listdir("/dev/fd"))

before = count(3)
print(count(30) - before)
"""
    assert int(python("-W", "error", "-c", program)) < 5


def test_the_command_runs_a_script():
    output = python("-m", "toolcell", "run", "-", "--json", stdin="print(6 * 7)")
    assert json.loads(output)["stdout"] == "42\n"
    failed = subprocess.run([sys.executable, "-m", "toolcell", "run", "-"], input=b"exit(3)")
    assert failed.returncode == 3


def test_ctrl_c_stops_the_command(tmp_path):
    (tmp_path / "spin.py").write_text("print('spinning', flush=True)\nwhile True: pass")
    code, _ = interrupt("-m", "toolcell", "run", str(tmp_path / "spin.py"))
    assert code in (-signal.SIGINT, 128 + signal.SIGINT)
