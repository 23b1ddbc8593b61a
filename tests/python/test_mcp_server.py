"""`toolcell mcp` under the official client, with the handshake and on the stateless revision."""

import asyncio
import base64
import json
import random
import subprocess
import sys

import pytest
from mcp import MCPError
from mcp.types import ElicitResult, ToolListChangedNotification
from mcp_peers.flooding_server import line
from mcp_support import Toolcell, call, connected, description, plain, run, stdio, text, wait_until

pytestmark = pytest.mark.anyio


@pytest.fixture
def toolcell(toolcell_binary, tmp_path):
    return Toolcell(toolcell_binary, tmp_path)


@pytest.fixture(params=["legacy", "auto"], ids=["handshake", "stateless"])
def mode(request):
    return request.param


ASK = 'extends = "strict"\n[limits]\ncall_seconds = 60'
SHORT = "[limits]\noutput_kib = 1"


async def test_search_then_run(toolcell, mode):
    examples = {"move-file": {"input_examples": [{"source": "a.txt", "destination": "b.txt"}]}}
    async with toolcell.client({"plain": plain(configs=examples)}, mode=mode) as client:
        assert client.protocol_version == {"legacy": "2025-11-25", "auto": "2026-07-28"}[mode]
        prompt = await description(client)
        assert "- plain (11 tools): Odds and ends\n" in prompt
        assert "plain__" not in prompt

        found = await call(client, "search_tools", query="relocate my documents")
        assert found.startswith("# plain__move-file\nasync def plain__move_file(")
        assert "a.txt" in found
        assert await call(client, "search_tools", query="^move", regex=True) == found
        assert "No tool matches" in await call(client, "search_tools", query="sourdough")

        script = "[hit] = await search_tools('relocate')\nmoved = await globals()[hit['name']]('x')"
        assert "printed nothing" in await run(client, script)
        assert "ZeroDivisionError" in await run(client, "1 / 0", fails=True)
        assert await run(client, "print(moved)") == "{'source': 'x'}\n"
        assert await description(client) == prompt


@pytest.mark.skipif(sys.platform != "linux" or sys.version_info < (3, 11), reason="needs the jail")
async def test_the_native_engine_runs_the_scripts_and_is_described(toolcell):
    flags = ["--engine", "native", "--python", sys.executable, "--preload", "numpy"]
    async with toolcell.client({}, SHORT, flags=flags) as client:
        prompt = await description(client)
        assert "sandbox on Linux" in prompt and "numpy" in prompt and " 1 KiB" in prompt
        assert await run(client, "import numpy\nprint(numpy.arange(4).sum())") == "6\n"


async def test_bad_requests_are_explained(toolcell, mode):
    async with toolcell.client({}, mode=mode) as client:
        assert "missing field `code`" in await call(client, "run_python", fails=True, script="1")
        assert "limit" in await call(client, "search_tools", fails=True, query="x", limit="all")
        assert "unclosed" in await call(client, "search_tools", fails=True, query="(", regex=True)
        with pytest.raises(MCPError, match="run_python"):
            await client.call_tool("plain__echo", {})
        assert await run(client, "import os; _ = os.write(1, b'{\"id\": 1}')") == '{"id": 1}'


async def test_configuration_and_policy_choose_the_tools(toolcell):
    configs = {"echo": {"defer_loading": False}, "crash": {"enabled": False}}
    policy = '[[rules]]\ntools = "*__hang"\nallow = false'
    async with toolcell.client({"a": plain(configs=configs)}, policy) as client:
        prompt = await description(client)
        assert "- a (9 tools)" in prompt
        assert prompt.count("async def a__") == prompt.count("async def a__echo(") == 1
        for name in "a__crash", "a__hang":
            assert name not in await call(client, "search_tools", query=name)
            assert "NameError" in await run(client, f"await {name}()", fails=True)


async def test_new_tools_are_announced_and_callable(toolcell, mode):
    announced = asyncio.Event()

    async def on_message(message):
        if isinstance(message, ToolListChangedNotification):
            announced.set()

    async with toolcell.client({"a": plain()}, mode=mode, message_handler=on_message) as client:
        await description(client)
        async with asyncio.timeout(60):
            if mode == "legacy":
                await run(client, "await a__grow()")
                await announced.wait()
            else:
                async with client.listen(tools_list_changed=True) as changes:
                    await run(client, "await a__grow()")
                    await anext(changes)
        assert "- a (12 tools)" in await description(client)
        assert await run(client, "print(await a__grown(n=1))") == "{'n': 1}\n"


async def test_approvals_go_to_the_user(toolcell, mode):
    asked = []

    async def decide(context, params):
        asked.append(params.message)
        return ElicitResult(action="decline" if '"n":2' in params.message else "accept", content={})

    script = """
print(await a__echo(n=0))
print(*await asyncio.gather(*(a__echo(n=n) for n in (1, 2, 3)), return_exceptions=True), sep="\\n")
"""
    client = toolcell.client({"a": plain()}, ASK, mode=mode, elicitation_callback=decide)
    async with client:
        assert (await run(client, script)).splitlines() == [
            "{'n': 0}",
            "{'n': 1}",
            "a__echo was not called: it needs approval, which was refused",
            "{'n': 3}",
        ]
    question = 'Allow the script to call "a__echo" with this input?\n{"n":%d}'
    assert sorted(asked) == [question % n for n in range(4)]


async def test_without_elicitation_the_answer_is_no(toolcell, mode):
    async with toolcell.client({"a": plain()}, ASK, mode=mode) as client:
        assert "cannot ask" in await run(client, "await a__grow()", fails=True)
        assert "- a (11 tools)" in await description(client)


async def test_an_unanswered_question_does_not_hold_up_the_next_script(toolcell):
    async def accept(context, params):
        return ElicitResult(action="accept", content={})

    async with toolcell.client({"a": plain()}, ASK, elicitation_callback=accept) as client:
        await run(client, "kept = 1")
        request = "run_python", {"code": "await a__grow()"}
        paused = await client.session.call_tool(*request, allow_input_required=True)
        assert await run(client, "print(kept)") == "1\n"

        yes = dict.fromkeys(paused.input_requests, ElicitResult(action="accept"))
        late = await client.call_tool(
            *request, request_state=paused.request_state, input_responses=yes
        )
        assert "no longer waiting" in late.content[0].text
        assert "- a (11 tools)" in await description(client)


async def test_runs_take_turns_and_can_be_cancelled(toolcell, mode):
    async with toolcell.client({"a": plain()}, mode=mode) as client:
        await run(client, "count = 0")
        step = "seen = count\nawait a__pid()\ncount = seen + 1"
        await asyncio.gather(*(run(client, step) for _ in range(5)))
        for endless in "await a__wait()", "while True: pass":
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(run(client, endless), 0.5)
            assert await asyncio.wait_for(run(client, "print(count)"), 25) == "5\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{}", "missing field `mcpServers`"), ('{"mcpServers": {"a": {"args": 1}}}', "a.args")],
)
def test_a_bad_file_is_refused_on_stderr(toolcell_binary, tmp_path, text, cause):
    (tmp_path / "bad.json").write_text(text)
    command = [toolcell_binary, "mcp", "--config", tmp_path / "bad.json"]
    done = subprocess.run(command, input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "bad.json" in done.stderr
    assert cause in done.stderr


async def test_a_file_that_lists_toolcell_does_not_start_it_without_end(toolcell):
    itself = {"command": toolcell.binary, "args": ["mcp", "--config", toolcell.config({})]}
    async with toolcell.client({"toolcell": itself, "a": plain()}) as client:
        assert "- toolcell (unavailable)\n- a (11 tools)" in await description(client)


def image(size):
    data = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(size).randbytes(size)).decode()
    return {"type": "image", "data": data, "mimeType": "image/png"}


async def test_printed_images_arrive_as_images_whatever_the_output_limit(toolcell):
    small, large, unprinted = image(2048), image(500_000), image(100)
    results = {
        "photo": {"content": [small]},
        "page": {"content": [large], "structuredContent": {"width": 1}},
        "album": {"content": [text("Two:")["content"][0], unprinted, small]},
    }
    script = """
photo, page, album = await a__photo(), await a__page(), await a__album()
print(photo, json.dumps(page), album[2]["data"], len(album[1]["data"]), sep="\\n")
"""
    async with toolcell.client({"a": toolcell.scripted(results=results)}, SHORT) as client:
        words, *images = (await client.call_tool("run_python", {"code": script})).content
        assert [block.data for block in images] == [small["data"], large["data"]]
        assert {(block.type, block.mime_type) for block in images} == {("image", "image/png")}
        assert words.text.splitlines() == [
            str({**small, "data": "[attachment 1]"}),
            json.dumps({"width": 1, "_attachments": [{**large, "data": "[attachment 2]"}]}),
            "[attachment 1]",
            "144",
        ]
        assert await run(client, "print(photo['data'][:99])") == small["data"][:99] + "\n"
        words, shown = (await client.call_tool("run_python", {"code": "photo['data']"})).content
        assert (words.text, shown.data) == ("[attachment 1]\n", small["data"])
        cut = await run(client, "print('x' * 10_000)")
        assert len(cut) <= 1024
        assert f"[... {10_000 - cut.count('x')} bytes cut" in cut


@pytest.mark.parametrize("deferred", [True, False])
async def test_instructions_come_with_a_servers_tools(toolcell, deferred):
    shop = toolcell.scripted(instructions="A shop.\nEvery price is in cents.")
    async with toolcell.client(
        {"shop": {**shop, "defer_loading": deferred}, "a": plain()}
    ) as client:
        assert "in cents" in await call(client, "search_tools", query="shop where")
        assert "in cents" not in await call(client, "search_tools", query="relocate")
        assert ("in cents" in await description(client)) != deferred


async def test_progress_is_reported_while_a_script_runs(toolcell, mode):
    heard, enough = [], asyncio.Event()

    async def hear(progress, total, message):
        heard.append(progress)
        if len(heard) > 1 and message == "Tool calls answered: 1":
            enough.set()

    async with toolcell.client({"a": plain()}, mode=mode) as client, asyncio.timeout(90):
        request = "run_python", {"code": "await a__pid()\nawait a__wait()"}
        running = asyncio.create_task(client.call_tool(*request, progress_callback=hear))
        await enough.wait()
        running.cancel()
    assert heard == sorted(set(heard))


REFUNDS = "for n in range(12):\n    await a__echo(n=n)\n    print(n)"


def numbers(count):
    return "".join(f"{n}\n" for n in range(count))


async def test_the_user_can_allow_the_rest_of_a_loop(toolcell, mode):
    asked = []

    async def tick_every_box(context, params):
        boxes = params.requested_schema["properties"]
        asked.append((params.message.split('"')[1], len(boxes)))
        return ElicitResult(action="accept", content=dict.fromkeys(boxes, True))

    client = toolcell.client({"a": plain()}, ASK, mode=mode, elicitation_callback=tick_every_box)
    async with client:
        assert await run(client, REFUNDS + "\n_ = await a__pid()") == numbers(12)
        await run(client, "await a__echo()")
    assert asked == [("a__echo", 0), ("a__echo", 1), ("a__pid", 0), ("a__echo", 0)]


async def test_a_loop_of_single_approvals_ends_with_its_output(toolcell, mode):
    async def accept(context, params):
        return ElicitResult(action="accept", content={})

    client = toolcell.client({"a": plain()}, ASK, mode=mode, elicitation_callback=accept)
    async with client:
        if mode == "legacy":
            assert await run(client, REFUNDS) == numbers(12)
        else:
            output = await run(client, REFUNDS, fails=True)
            assert output.startswith(numbers(10) + "[stderr]")
            assert "only 10 times in one script" in output


async def test_a_dialog_is_closed_when_the_script_gives_up_on_its_call(toolcell):
    closed = asyncio.Event()

    async def never_answer(context, params):
        try:
            await asyncio.Event().wait()
        finally:
            closed.set()

    client = toolcell.client({"a": plain()}, ASK, mode="legacy", elicitation_callback=never_answer)
    async with client, asyncio.timeout(90):
        await run(client, "await asyncio.wait_for(a__echo(), 3)", fails=True)
        await closed.wait()


async def test_a_slow_server_holds_up_only_the_scripts_that_name_it(toolcell, tmp_path):
    server = plain()
    gate = f'until [ -e "{tmp_path}/go" ]; do sleep 0.1; done; exec "$@"'
    slow = stdio(["sh", "-c", gate, "sh", server["command"], *server["args"]], startup_seconds=600)
    async with toolcell.client({"slow": slow, "a": server}) as client, asyncio.timeout(120):
        assert await run(client, "print(await a__echo(n=1))") == "{'n': 1}\n"
        assert "- slow (starting)\n- a (11 tools)" in await description(client)
        assert "is still starting" in await call(client, "search_tools", query="relocate")
        waiting = asyncio.create_task(run(client, "print(await slow__echo(n=2))"))
        await description(client)
        (tmp_path / "go").touch()
        assert await waiting == "{'n': 2}\n"


def test_a_script_is_stopped_and_answered_when_the_client_closes_its_end(toolcell, tmp_path):
    with connected(toolcell, {"a": toolcell.scripted()}) as (process, write):
        arguments = {"code": "await a__where()\nwhile True: pass"}
        write(
            line(id=1, method="tools/call", params={"name": "run_python", "arguments": arguments})
        )
        wait_until((tmp_path / "spec.log").exists)
        last = json.loads(process.communicate(timeout=60)[0])
        assert last["result"]["content"][0]["text"] == "The script was cancelled."
        assert process.returncode == 0
