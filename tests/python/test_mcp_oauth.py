"""Logging in to a hosted server that is built on the official SDK."""

import json
import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from mcp_support import PEERS, Toolcell, description, free_port, listening, own_home, run

pytestmark = pytest.mark.anyio

SHOW_SCOPES = "print(await shop__scopes())"


@pytest.fixture(scope="module")
def url():
    port = free_port()
    with listening([sys.executable, str(PEERS / "oauth_server.py"), str(port)], port) as url:
        yield url


class User:
    """Someone with a home folder, a servers file and a browser."""

    def __init__(self, toolcell, url, proxy):
        self.toolcell, self.url = toolcell, url
        self.servers = {"shop": {"url": url}}
        self.env = {**own_home(toolcell.folder), "HTTP_PROXY": proxy, "NO_PROXY": ""}

    def log_in(self, *args, browse=None):
        """Gives the exit code, and what the command said after the address of the login page."""
        args = args or ("shop", "--config", self.toolcell.config(self.servers))
        with subprocess.Popen(
            [self.toolcell.binary, "mcp", "login", "--no-browser", *args],
            env={**os.environ, **self.env},
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                said = process.stderr.readline()
                page = re.search(r"open (http\S+)", said)
                assert page, said
                (browse or follow)(page[1], process)
                return process.wait(60), process.stderr.read()
            finally:
                process.kill()

    def run(self, code=SHOW_SCOPES):
        return self.toolcell.run(code, self.servers, self.env)

    def tell_server(self, action, **body):
        address = self.url.replace("/mcp", f"/test/{action}")
        return httpx2.post(address, json=body, trust_env=False, timeout=60).json()

    @property
    def login_file(self):
        [path] = self.toolcell.folder.glob("**/mcp-logins/*.json")
        return path


def visit(page, **options):
    return httpx2.get(page, trust_env=False, timeout=60, **options)


def follow(page, process):
    return visit(page, follow_redirects=True)


@pytest.fixture
def user(toolcell_binary, tmp_path, url):
    # This proxy refuses every connection, and a server on loopback must not need it.
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        yield User(Toolcell(toolcell_binary, tmp_path), url, address)


@pytest.fixture
def logged_in(user):
    code, said = user.log_in()
    assert code == 0, said
    return user


def test_a_login_lasts_until_logout_in_a_private_file(user, tmp_path):
    advice = f"run `toolcell mcp login shop --config {tmp_path / 'mcp.json'}`"
    assert advice in user.run().stderr
    code, said = user.log_in()
    assert (code, str(user.login_file) in said) == (0, True)
    modes = [path.stat().st_mode & 0o777 for path in (user.login_file, user.login_file.parent)]
    assert modes == [0o600, 0o700]
    assert user.run().stdout == "orders\n"
    assert "ToolError: bad token [hidden]" in user.run("await shop__quote_token()").stderr

    user.login_file.chmod(0o644)
    assert "other users have access to it" in user.run().stderr
    done = user.toolcell.command("mcp", "logout", user.url, env=user.env)
    assert "logged out" in done.stderr
    assert advice in user.run().stderr


def test_the_browser_is_opened(user, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\nexec curl --silent --location --noproxy "*" "$1"\n')
    browser.chmod(0o755)
    args = "mcp", "--config", user.toolcell.config(user.servers), "login"
    done = user.toolcell.command(*args, env={**user.env, "BROWSER": str(browser)})
    assert done.returncode == 0, done.stderr
    assert user.run().stdout == "orders\n"


def test_an_address_can_be_pasted_and_one_of_another_login_is_ignored(user):
    def paste(page, process):
        back = visit(page).headers["location"]
        assert "not the login" in visit(re.sub(r"state=[^&]+", "state=other", back)).text
        print(back, file=process.stdin, flush=True)

    assert user.log_in(user.url, browse=paste)[0] == 0
    assert user.run().stdout == "orders\n"


def test_a_refusal_is_reported_and_saves_nothing(user, tmp_path):
    user.servers["shop"]["oauth"] = {"scopes": ["refuse"]}
    code, said = user.log_in()
    assert (code, "the login was refused: the user said no" in said) == (2, True)
    assert not list(tmp_path.glob("**/mcp-logins/*.json"))


def test_a_client_that_the_server_knows_already(user):
    port = free_port()
    user.tell_server(
        "register",
        client_id="known",
        client_secret="hunter2hunter2",
        token_endpoint_auth_method="client_secret_basic",
        redirect_uris=[f"http://localhost:{port}/callback"],
        scope="orders refunds",
    )
    oauth = {"clientId": "known", "clientSecret": "${SECRET}", "callbackPort": port}
    user.servers["shop"]["oauth"] = {**oauth, "scopes": ["orders", "refunds"]}
    user.env["SECRET"] = "hunter2hunter2"
    assert user.log_in()[0] == 0
    user.tell_server("end-access")
    assert user.run().stdout == "orders refunds\n"
    assert "hunter2" not in user.login_file.read_text()


def test_an_expired_token_is_renewed_before_it_is_sent(user):
    before = user.tell_server("shorten-next")
    assert user.log_in()[0] == 0
    assert user.run().stdout == "orders\n"
    assert user.tell_server("count") == {**before, "refreshes": before["refreshes"] + 1}


def test_processes_that_share_a_login_renew_it_once(logged_in):
    config = logged_in.toolcell.config(logged_in.servers)
    before = logged_in.tell_server("end-access")["refreshes"]
    with ThreadPoolExecutor() as pool:
        runs = pool.map(
            lambda _: logged_in.toolcell.output(SHOW_SCOPES, config, logged_in.env), range(4)
        )
        assert list(runs) == ["orders"] * 4
    assert logged_in.tell_server("count")["refreshes"] == before + 1


async def test_a_running_server_follows_logins_and_renewals(user):
    many = "print(set(await asyncio.gather(*(shop__scopes() for _ in range(20)))))"
    async with user.toolcell.client(user.servers, env=user.env) as client:
        assert "- shop (unavailable)" in await description(client)
        assert user.log_in()[0] == 0
        assert await run(client, many) == "{'orders'}\n"

        before = user.tell_server("end-access")["refreshes"]
        assert await run(client, many) == "{'orders'}\n"
        assert user.tell_server("end-all")["refreshes"] == before + 1
        assert "toolcell mcp login shop" in await run(client, SHOW_SCOPES, fails=True)
        assert user.log_in()[0] == 0
        assert await run(client, SHOW_SCOPES) == "orders\n"


def test_the_python_package_uses_the_login(logged_in, monkeypatch):
    import toolcell

    for name, value in logged_in.env.items():
        monkeypatch.setenv(name, value)
    with toolcell.McpServers({"mcpServers": logged_in.servers}) as servers:
        assert toolcell.Runtime().run_sync(SHOW_SCOPES, servers).stdout == "orders\n"


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"command": "true"}, 'it has no "url"'),
        ({"url": "http://crm.invalid/mcp"}, "its URL must be https"),
        ({"url": "https://crm.invalid", "headers": {"authorization": "a"}}, '"Authorization"'),
    ],
)
def test_a_server_without_a_login_is_refused(toolcell_binary, tmp_path, entry, cause):
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"a": entry}}))
    done = Toolcell(toolcell_binary, tmp_path).command("mcp", "login", "a", "--config", "mcp.json")
    assert (done.returncode, cause in done.stderr) == (2, True)
