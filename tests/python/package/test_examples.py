"""The example agents, with the real SDKs, against a scripted model on loopback."""

import http.server
import json
import threading

import pytest

from .support import ROOT, python

# The first script fails, and the second needs its variable.
SCRIPTS = [
    "team = await get_team('engineering')\nawait get_expenses(nmae=team[0])",
    "rows = await asyncio.gather(*map(get_expenses, team))\nprint(max(zip(map(sum, rows), team)))",
]


def anthropic_turn(request, code):
    if code is None:
        block = {"type": "text", "text": request["messages"][-1]["content"][0]["content"]}
    else:
        name = request["tools"][0]["name"]
        block = {"type": "tool_use", "id": "toolu_1", "name": name, "input": {"code": code}}
    stop_reason = "tool_use" if code else "end_turn"
    return {"type": "message", "role": "assistant", "content": [block], "stop_reason": stop_reason}


def openai_turn(request, code):
    if code is None:
        message = {"content": request["messages"][-1]["content"]}
    else:
        name = request["tools"][0]["function"]["name"]
        function = {"name": name, "arguments": json.dumps({"code": code})}
        message = {"tool_calls": [{"type": "function", "id": "call_1", "function": function}]}
    return {"choices": [{"index": 0, "message": {"role": "assistant", **message}}]}


@pytest.mark.parametrize(("api", "turn"), [("anthropic", anthropic_turn), ("openai", openai_turn)])
def test_the_agent_recovers_from_an_error_and_answers(runtime, api, turn):
    requests, scripts = [], iter(SCRIPTS)

    class Model(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(turn(requests[-1], next(scripts, None))).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever).start()
        environment = {
            f"{api.upper()}_BASE_URL": f"http://127.0.0.1:{server.server_port}",
            f"{api.upper()}_API_KEY": "unused",
            "no_proxy": "127.0.0.1",
        }
        try:
            answer = python(ROOT / "examples" / f"{api}_agent.py", **environment)
        finally:
            server.shutdown()

    assert answer.strip() == "(9405.0, 'Edsger')"
    assert "async def get_expenses(name: str)" in json.dumps(requests[0]["tools"])
    assert "nmae" in json.dumps(requests[1]["messages"][-1])
    assert "[exit code 1]" in json.dumps(requests[1]["messages"][-1])
    assert "Grace" not in json.dumps(requests), "tool results must stay out of the conversation"
