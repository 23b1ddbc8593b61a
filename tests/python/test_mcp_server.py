"""`toolcell mcp` under the official client, with the handshake and on the stateless revision."""

import asyncio
import subprocess

import pytest
from mcp import MCPError
from mcp.types import ElicitResult, ToolListChangedNotification
from mcp_support import Toolcell, call, description, plain, run

pytestmark = pytest.mark.anyio


@pytest.fixture
def toolcell(toolcell_binary, tmp_path):
    return Toolcell(toolcell_binary, tmp_path)


@pytest.fixture(params=["legacy", "auto"], ids=["handshake", "stateless"])
def mode(request):
    return request.param


ASK = 'extends = "strict"\n[limits]\ncall_seconds = 60'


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


async def test_bad_requests_are_explained(toolcell, mode):
    async with toolcell.client({}, mode=mode) as client:
        assert "missing field `code`" in await call(client, "run_python", fails=True, script="1")
        assert "limit" in await call(client, "search_tools", fails=True, query="x", limit="all")
        assert "unclosed" in await call(client, "search_tools", fails=True, query="(", regex=True)
        with pytest.raises(MCPError, match="run_python"):
            await client.call_tool("plain__echo", {})
        assert await run(client, "import os; os.write(1, b'{\"id\": 1}')") == '{"id": 1}'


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
