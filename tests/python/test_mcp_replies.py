"""The lists and replies that real servers give, and how they start and end."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from mcp_support import SDK_SERVER, Toolcell, free_port, listening, stdio, text


@pytest.fixture
def toolcell(toolcell_binary, tmp_path):
    return Toolcell(toolcell_binary, tmp_path)


def page(name, **more):
    return {"tools": [{"name": name, "inputSchema": {"type": "object"}}], **more}


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        ({"first": page("a", nextCursor=""), "": page("b")}, ["a", "b"]),
        ({"first": page("a", nextCursor="")}, ["a"]),
        ({"first": page("a", nextCursor=""), "": page("a", nextCursor="")}, ["a"]),
        ({"first": page("a", nextCursor="2"), "2": {"tools": None}}, ["a"]),
        ({"first": {"tools": [{"name": "a"}, {"name": "b", "inputSchema": None}]}}, ["a", "b"]),
    ],
    ids=["empty cursor", "it is refused", "it starts again", "null page", "no schema"],
)
def test_every_listed_tool_is_callable(toolcell, pages, names):
    code = """
import tools
for name in tools.__all__:
    print(name, await getattr(tools, name)())
"""
    done = toolcell.run(code, {"shop": toolcell.scripted(pages=pages)})
    assert (done.stdout, done.stderr) == ("".join(f"shop__{name} []\n" for name in names), "")


def test_what_a_script_gets(toolcell):
    rows = [{"sku": "NaN", "margin": float("nan")}, {"sku": "b", "margin": float("-inf")}]
    results = {
        "rows": text(json.dumps(rows)),
        "read": text("Returns are free.", structuredContent={"bytes": 17}),
        "order": text("Refused.", isError=True, structuredContent={"out_of_stock": ["sku-4471"]}),
        "old": {"toolResult": {"n": 1}},
    }
    code = """
for tool in shop__rows, shop__read, shop__order, shop__old:
    print(*await asyncio.gather(tool(), return_exceptions=True))
"""
    assert toolcell.output(code, {"shop": toolcell.scripted(results=results)}).splitlines() == [
        "[{'sku': 'NaN', 'margin': None}, {'sku': 'b', 'margin': -inf}]",
        "{'bytes': 17, '_attachments': ['Returns are free.']}",
        "Refused.",
        '{"out_of_stock": ["sku-4471"]}',
        "{'n': 1}",
    ]


def test_a_reply_that_breaks_the_protocol_ends_its_call(toolcell):
    endings = {
        '"result": {"content": [], "structuredContent": {"mean": NaN}}}': "{'mean': None}",
        '"result": {"content": [{"type": "text", "text": "cut': "its reply is not valid JSON",
        '"result": {"content": [{"type": "text", "text": "C:\\users"}]}}': "is not valid JSON",
        '"error": "out of stock"}': "out of stock",
        '"error": {"code": "E4", "message": "too many"}}': "too many",
        '"error": {"code": 4, "message": "Bad", "data": ["sku"]}}': 'Bad (error 4): ["sku"]',
        '"error": null, "result": {"content": [{"type": "text", "text": "fine"}]}}': "fine",
    }
    lines = {f"t{n}": '{"jsonrpc": "2.0", "id": $ID, ' + end for n, end in enumerate(endings)}
    calls = ", ".join(f"shop__{name}()" for name in lines)
    code = f"print(*await asyncio.gather({calls}, return_exceptions=True), sep='\\n')"
    output = toolcell.output(code, {"shop": toolcell.scripted(lines=lines)})
    for got, expected in zip(output.splitlines(), endings.values(), strict=True):
        assert expected in got


def test_a_server_that_ignores_unknown_methods_is_soon_connected(toolcell):
    # The SDK's own wait for an answer to its first method is 10 s.
    entry = {**toolcell.scripted(ignores=True), "startup_seconds": 9.5}
    assert toolcell.output("print(await shop__where())", {"shop": entry}) == "[]"


def test_a_slow_server_on_the_official_sdk_starts_once_and_ends_cleanly(toolcell, tmp_path):
    slowly = ["sh", "-c", 'echo started >>log; sleep 11; "$@"; echo "ended $?" >>log', "sh"]
    server = stdio([*slowly, *SDK_SERVER])
    done = toolcell.run("print((await sdk__about())['revision'])", {"sdk": server})
    assert done.stdout == "2026-07-28\n", done.stderr
    assert "Error" not in done.stderr
    # On a busy machine the signal may come before it has ended by itself.
    assert (tmp_path / "log").read_text() in ("started\nended 0\n", "started\n")


def test_a_server_may_write_after_its_input_has_closed(toolcell, tmp_path):
    entry = toolcell.scripted()
    last_words = 'trap "" TERM; "$@"; head -c 200000 /dev/zero; echo $? >status'
    command = ["sh", "-c", last_words, "sh", entry["command"], *entry["args"]]
    toolcell.output("await shop__where()", {"shop": stdio(command)})
    assert (tmp_path / "status").read_text() == "0\n"


def test_only_distant_servers_go_through_the_proxy_and_http_needs_no_certificates(
    toolcell, tmp_path
):
    asked = []

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.path)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(502)

    (tmp_path / "certificates").mkdir()
    (tmp_path / "none.pem").touch()
    port = free_port()
    with (
        HTTPServer(("127.0.0.1", 0), Proxy) as proxy,
        listening([*SDK_SERVER, str(port), "json"], port) as url,
    ):
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{proxy.server_port}"
        env = {
            **dict.fromkeys(["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"], address),
            **dict.fromkeys(["NO_PROXY", "no_proxy"], ""),
            "SSL_CERT_FILE": str(tmp_path / "none.pem"),
            "SSL_CERT_DIR": str(tmp_path / "certificates"),
        }
        servers = {
            "near": {"url": url},
            "far": {"url": "http://crm.invalid/mcp"},
            "secure": {"url": url.replace("http", "https")},
        }
        done = toolcell.run("print(await near__subtract(3, 1))", servers, env)
        proxy.shutdown()
    assert done.stdout == "{'z': 2, 'a': 0}\n", done.stderr
    assert set(asked) == {"http://crm.invalid/mcp"}
    if sys.platform == "linux":
        assert "HTTPS needs the system's CA certificates" in done.stderr
