"""What the MCP tests share: peers, and `toolcell mcp` under the official client."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp_peers.flooding_server import line

PEERS = Path(__file__).with_name("mcp_peers")
NODE = Path(__file__).parents[1] / "node"
SDK_SERVER = [sys.executable, str(PEERS / "sdk_server.py")]


def own_home(folder):
    """Variables that make `folder` the home folder, while the compiled interpreter stays in use."""
    caches = "Library/Caches" if sys.platform == "darwin" else ".cache"
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / caches)
    return {
        "HOME": str(folder),
        "XDG_DATA_HOME": str(folder / "data"),
        "TOOLCELL_CACHE_DIR": os.environ.get("TOOLCELL_CACHE_DIR") or str(caches / "toolcell"),
    }


def stdio(command, **settings):
    return {"command": command[0], "args": command[1:], **settings}


def plain(*flags, **settings):
    return stdio([sys.executable, str(PEERS / "plain_server.py"), *flags], **settings)


def official(name):
    """The script of an official server from npm."""
    script = NODE / f"node_modules/@modelcontextprotocol/server-{name}/dist/index.js"
    if not script.exists():
        pytest.skip("run `npm install` in tests/node")
    return str(script)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def connected(toolcell, servers):
    """`toolcell mcp` after a handshake, and a function that writes to it."""
    command = [toolcell.binary, "mcp", "--config", toolcell.config(servers)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def write(text):
            process.stdin.write(text)
            process.stdin.flush()

        hello = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        write(line(id=-1, method="initialize", params={"protocolVersion": "2025-06-18", **hello}))
        assert "result" in json.loads(process.stdout.readline())
        try:
            yield process, write
        finally:
            process.kill()


@contextlib.contextmanager
def listening(command, port, env=None):
    """Runs a server that listens on `port`."""

    def is_up():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(is_up)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()


class Toolcell:
    """Starts `toolcell mcp` with files in a test's folder."""

    def __init__(self, binary, folder):
        self.binary, self.folder = str(binary), folder

    def config(self, servers):
        # The tests may run on a busy machine.
        servers = {name: {"startup_seconds": 90, **entry} for name, entry in servers.items()}
        path = self.folder / "mcp.json"
        path.write_text(json.dumps({"mcpServers": servers}))
        return str(path)

    def scripted(self, *args, **spec):
        """The entry of a server that behaves as `spec` says."""
        path = self.folder / "spec.json"
        path.write_text(json.dumps(spec))
        return stdio([sys.executable, str(PEERS / "scripted_server.py"), str(path), *args])

    def scripted_calls(self):
        return (self.folder / "spec.log").read_text().split()

    def command(self, *args, given="", env=None):
        return subprocess.run(
            [self.binary, *args],
            input=given,
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            timeout=180,
        )

    def run(self, code, servers, env=None):
        """`toolcell run`, given servers or the path of their file."""
        config = self.config(servers) if isinstance(servers, dict) else servers
        return self.command("run", "-", "--mcp", config, given=code, env=env)

    def output(self, code, servers, env=None):
        done = self.run(code, servers, env)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def client(self, servers, policy="", env=None, flags=(), **options):
        path = self.folder / "policy.toml"
        path.write_text(policy)
        args = ["mcp", "--config", self.config(servers), "--policy", str(path), *flags]
        return Client(StdioServerParameters(command=self.binary, args=args, env=env), **options)


async def call(client, tool, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    (block,) = result.content
    assert result.is_error == fails, block.text
    return block.text


async def run(client, code, *, fails=False):
    return await call(client, "run_python", fails=fails, code=code)


async def description(client):
    tools = (await client.list_tools()).tools
    assert [tool.name for tool in tools] == ["search_tools", "run_python"]
    return tools[1].description


def text(value, **more):
    """A tool's result with one text block."""
    return {"content": [{"type": "text", "text": value}], **more}
