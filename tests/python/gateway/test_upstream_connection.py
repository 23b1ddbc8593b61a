"""Reaching the upstream: closed connections, proxies, certificates and the operator's defaults."""

import subprocess
from contextlib import closing

import pytest

from .process import clean_environment
from .providers.chat import Plain
from .test_requests import request
from .upstream import text

HI = [text("Hi.")]


class Closing(Plain):
    """Keeps each connection open, and closes it when it is used again."""

    keeps_alive = True
    closed = 0
    is_down = False

    def hangs_up(self, earlier_requests):
        closes = self.is_down or earlier_requests > 0
        self.closed += closes
        return closes


def test_a_request_on_a_closed_connection_is_sent_once_more(before):
    provider = Closing(*[HI] * 6)
    gateway = before(provider)
    assert [gateway.post(request()).status for _ in range(6)] == [200] * 6
    assert provider.closed > 0

    provider.is_down, provider.closed = True, 0
    assert (gateway.post(request()).status, provider.closed) == (502, 2)


@pytest.mark.parametrize("api", ["anthropic", "openai"])
def test_the_operators_defaults_fill_only_what_a_request_leaves_out(serve, upstream, api):
    upstream.play(HI, HI)
    defaults = '{"temperature": 0.5, "max_tokens": 7, "options": {"seed": 1}}'
    gateway = serve("--upstream-body", defaults, api=api)
    gateway.post(request(), headers={"anthropic-version": "2026-10-21"})
    gateway.post(request(temperature=0))
    sent = [(one["temperature"], one["max_tokens"], one["options"]) for one in upstream.requests]
    assert sent == [(0.5, 10, {"seed": 1}), (0, 10, {"seed": 1})]


@pytest.mark.parametrize("defaults", ["[]", "{temperature: 0}"])
def test_defaults_that_are_no_object_stop_the_start(toolcell_binary, defaults):
    command = [toolcell_binary, "serve", "--listen", "127.0.0.1:0", "--store", "sqlite::memory:"]
    command += ["--upstream-body", defaults]
    done = subprocess.run(
        command, capture_output=True, text=True, env=clean_environment(), timeout=60
    )
    assert done.returncode != 0 and "must be a JSON object" in done.stderr


def test_plain_http_needs_no_certificates(before, tmp_path):
    (tmp_path / "none").mkdir()
    (tmp_path / "none.pem").touch()
    env = {"SSL_CERT_FILE": str(tmp_path / "none.pem"), "SSL_CERT_DIR": str(tmp_path / "none")}
    assert before(Plain(HI), env=env).post(request()).json["content"] == HI


def test_a_proxy_is_used_for_any_upstream_but_one_on_loopback(before):
    near, far, proxy = Plain(HI), Plain(HI), Plain([text("By proxy.")])
    far.url = far.url.replace("127.0.0.1", "0.0.0.0")
    env = {"HTTP_PROXY": proxy.url, "http_proxy": proxy.url, "NO_PROXY": "", "no_proxy": ""}
    with closing(proxy):
        assert before(near, env=env).post(request()).json["content"] == HI
        assert before(far, env=env).post(request()).json["content"] == [text("By proxy.")]
