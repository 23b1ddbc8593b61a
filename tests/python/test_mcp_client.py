"""Our MCP client, against the official servers and against servers that misbehave."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from mcp_support import (
    NODE,
    SDK_SERVER,
    Toolcell,
    call,
    description,
    free_port,
    listening,
    official,
    plain,
    run,
    stdio,
    wait_until,
)

pytestmark = pytest.mark.anyio


@pytest.fixture
def toolcell(toolcell_binary, tmp_path):
    return Toolcell(toolcell_binary, tmp_path)


async def check_everything_server(client):
    script = """
print(await everything__get_sum(2, 3))
print(list(await everything__get_structured_content("Chicago")))
image = [part for part in await everything__get_tiny_image() if isinstance(part, dict)]
print([(part["type"], part["mimeType"], part["data"][:5]) for part in image])
print([part["type"] for part in (await everything__get_resource_links(2))[1:]])
print((await everything__get_resource_reference("Text", 1))[1]["resource"]["mimeType"])
print(len(set(await asyncio.gather(*(everything__echo(f"é{n}") for n in range(40))))))
"""
    assert (await run(client, script)).splitlines() == [
        "The sum of 2 and 3 is 5.",
        "['temperature', 'conditions', 'humidity']",
        "[('image', 'image/png', 'iVBOR')]",
        "['resource_link', 'resource_link']",
        "text/plain",
        "40",
    ]


async def test_official_servers_on_stdio(toolcell, tmp_path):
    servers = {
        "files": stdio(["node", official("filesystem"), "${ROOT}"]),
        "everything": stdio(["node", official("everything"), "stdio"]),
    }
    async with toolcell.client(servers, env={"ROOT": str(tmp_path)}) as client:
        await check_everything_server(client)
        found = await call(client, "search_tools", query="rename a file", limit=1)
        assert "async def files__move_file(source: str, destination: str)" in found

        old, new = str(tmp_path / "old.txt"), str(tmp_path / "new.txt")
        script = f"""
await files__write_file({old!r}, "naïve")
await files__move_file({old!r}, {new!r})
print(await files__read_text_file({new!r}))
await files__read_text_file({old!r})
"""
        output = await run(client, script, fails=True)
        assert output.startswith("{'content': 'naïve'}\n")
        assert "ToolError: ENOENT" in output
    assert (tmp_path / "new.txt").read_text(encoding="utf-8") == "naïve"


async def test_official_server_on_http_across_its_restart(toolcell):
    port = free_port()
    command = ["node", "-r", str(NODE / "loopback.cjs"), official("everything"), "streamableHttp"]
    env = {**os.environ, "PORT": str(port)}
    url = f"http://127.0.0.1:{port}/mcp?key=hunter2hunter2"
    async with toolcell.client({"everything": {"type": "http", "url": url}}) as client:
        assert "- everything (unavailable)" in await description(client)
        with listening(command, port, env):
            async with asyncio.timeout(90):
                while "unavailable" in await description(client):
                    await asyncio.sleep(0.1)
            await check_everything_server(client)
        output = await run(client, "await everything__echo('x')", fails=True)
        assert 'ToolError: MCP server "everything": ' in output
        assert "hunter2" not in output
        with listening(command, port, env):
            assert await run(client, "print(await everything__echo('x'))") == "Echo: x\n"


async def check_sdk_server(client, team):
    assert await run(client, "print(await sdk__about(), await sdk__subtract(10**30, 1))") == (
        f"{{'revision': '2026-07-28', 'team': {team!r}}} {{'z': {10**30 - 1}, 'a': 0}}\n"
    )
    await run(client, "await sdk__grow()")
    async with asyncio.timeout(60):
        while "- sdk (4 tools)" not in await description(client):
            await asyncio.sleep(0.05)
    assert await run(client, "print(await sdk__grown())") == "new\n"


async def test_stateless_server_on_stdio(toolcell):
    async with toolcell.client({"sdk": stdio(SDK_SERVER)}) as client:
        await check_sdk_server(client, None)


@pytest.mark.parametrize("responses", ["sse", "json"])
async def test_stateless_server_on_http(toolcell, responses):
    port = free_port()
    with listening([*SDK_SERVER, str(port), responses], port) as url:
        servers = {"sdk": {"url": url, "headers": {"X-Team": "team ${TEAM}"}}}
        async with toolcell.client(servers, env={"TEAM": "red"}) as client:
            await check_sdk_server(client, "team red")


async def test_values_cross_exactly(toolcell):
    script = """
value = {"z": 2**80 + 1, "a": [0.1, -0.0, 1e300], "line\\n": "\\u2028é", "tools": []}
print(repr(await plain__echo(value)) == repr(value))
print(await plain__move_file("from", "to"))
print(await plain__picture())
print(len((await plain__echo(text="x" * 5_000_000))["text"]))
"""
    async with toolcell.client({"plain": plain("--fragile")}) as client:
        assert (await run(client, script)).splitlines() == [
            "True",
            "{'source': 'from', 'destination': 'to'}",
            "{'width': 1, '_attachments': "
            "[{'type': 'image', 'data': 'AA==', 'mimeType': 'image/png'}]}",
            "5000000",
        ]


async def test_credentials_stay_with_their_server(toolcell):
    servers = {"a": plain(env={"API_TOKEN": "${SECRET}"}), "b": plain()}
    script = """
import os
for names in await a__environment(), await b__environment(), os.environ:
    print(sorted({"API_TOKEN", "SECRET"} & set(names)))
await a__fail()
"""
    async with toolcell.client(servers, env={"SECRET": "hunter2hunter2"}) as client:
        output = await run(client, script, fails=True)
    assert output.startswith("['API_TOKEN']\n[]\n[]\n")
    assert "ToolError: bad token [hidden]" in output


async def test_a_refusal_is_explained_and_headers_are_not_redirected(toolcell):
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            paths.append(self.path)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(307 if self.path == "/moved" else 401)
            # Another name for this same server is another origin.
            self.send_header("Location", f"http://localhost:{server.server_port}/elsewhere")
            self.send_header("WWW-Authenticate", "Bearer")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        servers = {
            name: {"url": f"http://127.0.0.1:{server.server_port}/{name}", "headers": {"Key": "k"}}
            for name in ("locked", "moved")
        }
        async with toolcell.client(servers) as client:
            assert "wants authorization" in await run(client, "locked__go()", fails=True)
            assert "HTTP 307" in await run(client, "moved__go()", fails=True)
        server.shutdown()
    assert set(paths) == {"/locked", "/moved"}


async def test_a_dead_server_fails_alone_and_is_restarted(toolcell):
    script = """
before = await a__pid(), await b__pid()
try:
    await a__crash()
except ToolError as error:
    print(error)
print(await a__pid() != before[0], await b__pid() == before[1])
"""
    async with toolcell.client({"a": plain(), "b": plain()}) as client:
        prompt = await description(client)
        assert (await run(client, script)).splitlines() == [
            'MCP server "a": the connection closed before it answered',
            "True True",
        ]
        assert await description(client) == prompt


async def test_a_hung_server_is_restarted(toolcell):
    script = """
before = await a__pid()
try:
    await a__hang()
except TimeoutError as error:
    print("a__hang" in str(error), await b__echo(n=1))
for attempt in range(20):
    try:
        print(await a__pid() != before)
        break
    except (ToolError, TimeoutError):
        pass
"""
    policy = "[limits]\ncall_seconds = 3"
    async with toolcell.client({"a": plain(), "b": plain()}, policy) as client:
        assert await run(client, script) == "True {'n': 1}\nTrue\n"


async def test_an_abandoned_call_is_cancelled(toolcell):
    script = """
before = await a__pid()
await asyncio.gather(asyncio.wait_for(a__wait(), 1), return_exceptions=True)
while not await a__cancelled():
    await asyncio.sleep(0.05)
print(await a__pid() == before)
"""
    async with toolcell.client({"a": plain()}, "[limits]\nsleep_seconds = 30") as client:
        assert await run(client, script) == "True\n"


async def test_servers_that_never_start_leave_the_others_working(toolcell):
    servers = {
        "missing": {"command": "no-such-program"},
        "unset": plain(env={"KEY": "${NOT_SET}"}),
        "silent": stdio([sys.executable, "-c", "import time; time.sleep(600)"], startup_seconds=1),
        "quitter": stdio([sys.executable, "-c", "raise SystemExit(7)"]),
        "off": plain(disabled=True),
        "good": plain(),
    }
    causes = {
        "missing": 'cannot run "no-such-program"',
        "unset": "the environment variable NOT_SET is not set",
        "silent": "it is still starting",
        "quitter": "it ended (exit status: 7)",
    }
    async with toolcell.client(servers) as client:
        assert await run(client, "print(await good__echo(n=1))") == "{'n': 1}\n"
        assert "- off" not in await description(client)
        for name, cause in causes.items():
            last = (await run(client, f"await {name}__go()", fails=True)).splitlines()[-1]
            assert last.startswith(f'MCP server "{name}": ')
            assert cause in last


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL])
def test_even_stubborn_grandchildren_end_when_we_do(toolcell, tmp_path, ending):
    pid_file, server = tmp_path / "pid", plain("--stubborn")
    launcher = ["sh", "-c", '"$@"; true', "sh", server["command"], *server["args"]]
    config = toolcell.config({"a": stdio(launcher, env={"PID_FILE": str(pid_file)})})
    command = [toolcell.binary, "mcp", "--config", config]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        wait_until(lambda: pid_file.exists() and pid_file.read_text())
        assert is_running(pid_file.read_text())
        if ending:
            process.send_signal(ending)
        assert process.communicate(timeout=60)[0] == b""
        assert ending or process.returncode == 0
    wait_until(lambda: not is_running(pid_file.read_text()), seconds=20)


def test_run_takes_servers_and_reports_what_it_leaves_out(toolcell):
    config = toolcell.config({"a": plain(configs={"ehco": {"enabled": False}})})
    command = [toolcell.binary, "run", "-", "--mcp", config, "--json"]
    script = "print(await a__move_file('x', 'y'))"
    done = subprocess.run(command, input=script, capture_output=True, text=True, check=True)
    result = json.loads(done.stdout)
    assert result["stdout"] == "{'source': 'x', 'destination': 'y'}\n"
    assert [block["name"] for block in result["calls"]] == ["a__move-file"]
    assert "its tool number 12 is left out: missing field `name`" in done.stderr
    assert 'it has no tool "ehco"' in done.stderr
