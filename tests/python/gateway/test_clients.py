"""What clients rely on beside messages: headers, the list of models, tokens and `--code-tools`."""

import json

import anthropic
import pytest

from .chat import CODE, LOOKUP, WEATHER, Chat, calls, output, sdk, tool
from .upstream import Status, call, code, results, text, tool_names

HELLO = {"model": "m", "max_tokens": 10, "messages": [{"role": "user", "content": "Hello."}]}
LIMITS = {
    "anthropic-ratelimit-requests-remaining": "49",
    "anthropic-ratelimit-unified-status": "allowed",
}


def test_every_anthropic_header_goes_to_anthropic_alone(serve, upstream):
    headers = {"anthropic-workspace-id": "wrkspc_1", "anthropic-user-profile-id": "uprof_1"}
    headers["anthropic-not-invented-yet"] = "1"
    upstream.decide = lambda request: [text("Hi.")]
    sent = headers | {"cookie": "private"}
    gateway = serve()
    gateway.post(HELLO, headers=sent)
    gateway.send("POST", "/v1/messages/count_tokens", HELLO, headers=sent)
    serve(api="openai").post(HELLO, headers=sent)
    seen = [{name: got[name] for name in sent if name in got} for got in upstream.headers]
    assert seen == [headers, headers, {}]


def test_rate_limits_return_on_answers_and_errors(serve, upstream, stream):
    upstream.response_headers = LIMITS | {"set-cookie": "private"}
    upstream.play([text("Hi.")], Status(429))
    gateway = serve()
    for status in (200, 429):
        response = gateway.post(HELLO | {"stream": stream})
        assert response.status == status and "set-cookie" not in response.headers
        assert {name: response.headers[name] for name in LIMITS} == LIMITS


def test_what_claude_code_sends(gateway, upstream):
    upstream.play([text("Hi.")])
    request = HELLO | {
        "messages": [*HELLO["messages"], {"role": "system", "content": "Count in dozens."}],
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "tools": [WEATHER],
        "thinking": {"type": "adaptive"},
        "metadata": {"user_id": json.dumps({"device_id": "d" * 64, "session_id": "s" * 36})},
        "stream": True,
    }
    headers = {"authorization": "Bearer test-key", "user-agent": "claude-cli/2.1.0 (external, cli)"}
    response = gateway.send("POST", "/v1/messages?beta=true", request, key=None, headers=headers)
    assert response.status == 200 and b"message_stop" in response.data
    assert "Count in dozens." in upstream.bodies[0]


@pytest.mark.parametrize(
    "before", [[], [text("Wait."), call("weather", {})]], ids=["bare", "mixed"]
)
def test_a_client_may_leave_unfinished_scripts_out_of_its_history(serve, upstream, before):
    scripts = [code("print(await lookup({}) + await lookup({}))"), code("print('next')")]
    upstream.play([*before, *scripts], Status(500), [text("Done.")], [text("Welcome.")])
    gateway = serve()
    chat = Chat(gateway, [CODE, LOOKUP, WEATHER])
    chat.say()
    if before:
        chat.answer("sunny")
    chat.answer("a")
    request = json.loads(json.dumps(chat.prepare("b")))
    for message in request["messages"][1:]:
        kept = [block for block in message["content"] if block["type"] != "server_tool_use"]
        message["content"] = [block | {"caller": None} for block in kept]
    gateway.restart()
    assert gateway.post(request).status == 500
    reply = gateway.post(request).json
    assert results(upstream.requests[-1])[-2:] == ["ab\n", "next\n"]
    chat.messages.append({"role": "assistant", "content": reply["content"]})
    chat.say("Thanks.")
    during, after = (sent["messages"] for sent in upstream.requests[-2:])
    assert after[: len(during)] == during


# Models


def test_anthropics_models_are_passed_on(serve, upstream):
    model = {"type": "model", "id": "claude-m", "display_name": "M", "lifecycle": "deprecated"}
    model |= {"created_at": "2026-01-01T00:00:00Z", "max_tokens": 64}
    page = {"data": [model], "has_more": False, "first_id": "claude-m", "last_id": "claude-m"}
    answers = {"/v1/models?limit=1000": page, "/v1/models/claude-latest": model}

    def get(path, headers):
        is_known = headers["x-api-key"] == "test-key" and path in answers
        return (200, answers[path], {}) if is_known else (404, {}, {})

    upstream.get = get
    gateway = serve()
    assert gateway.send("GET", "/v1/models?limit=1000").json == page
    assert sdk(gateway).models.retrieve("claude-latest").id == "claude-m"


@pytest.mark.parametrize("api", ["anthropic", "openai", "responses"])
def test_a_list_in_openais_shape_is_translated_and_paged(serve, upstream, api):
    names = ["org/a", "b:3b", "c"]
    listed = {"object": "list", "data": [{"id": name, "created": 86400} for name in names]}
    upstream.get = lambda path, _: (
        (200, listed) if path.split("?")[0] == "/v1/models" else (404, {})
    )
    gateway = serve(api=api)
    models = sdk(gateway).models
    assert [(it.id, it.display_name) for it in models.list(limit=2)] == [(n, n) for n in names]
    assert [it.id for it in models.list(limit=1, before_id="c")] == ["b:3b", "org/a"]
    assert models.retrieve("org/a").created_at.isoformat() == "1970-01-02T00:00:00+00:00"
    assert gateway.send("GET", "/v1/models/absent").status == 404
    for limit in ("0", "many"):
        assert gateway.send("GET", f"/v1/models?limit={limit}").status == 400


def test_a_fixed_model_is_the_only_one(serve):
    gateway = serve("--upstream-model", "local", "--api-key", "test-key")
    assert [model.id for model in sdk(gateway).models.list()] == ["local"]
    assert gateway.send("GET", "/v1/models", key="other-key").status == 401


# Access tokens

ACCOUNTS = {
    "sk-ant-oat01-first": ("org_1", "wrkspc_1"),
    "sk-ant-oat01-renewed": ("org_1", "wrkspc_1"),
    "sk-ant-oat01-other-workspace": ("org_1", "wrkspc_2"),
    "sk-ant-oat01-stranger": ("org_2", "wrkspc_1"),
    "sk-ant-api03-key": ("org_1", "wrkspc_1"),
}


def name_the_account(path, headers):
    account = ACCOUNTS.get(headers["authorization"].removeprefix("Bearer "))
    if not account:
        return 401, {}, {}
    names = ("anthropic-organization-id", "anthropic-workspace-id")
    return 200, {"data": []}, dict(zip(names, account, strict=True))


def pause(gateway, upstream):
    """Starts a script under the first token, and returns the request that answers its call."""
    upstream.play([code("print(await lookup({}))")], [text("Done.")])
    chat = Chat(gateway)
    chat.client = anthropic.Anthropic(base_url=gateway.url, auth_token="sk-ant-oat01-first")
    chat.say()
    return chat.prepare("row")


def printed(response):
    return response.json["content"][0]["content"]["stdout"]


def test_a_renewed_token_keeps_its_container_and_nobody_else_gets_it(serve, upstream):
    upstream.get = name_the_account
    gateway = serve()
    request = pause(gateway, upstream)
    assert "x-api-key" not in upstream.headers[0]
    gateway.restart()
    claim = {"anthropic-organization-id": "org_1", "anthropic-workspace-id": "wrkspc_1"}
    for key in [*list(ACCOUNTS)[2:], "sk-ant-oat01-forged", None]:
        assert gateway.post(request, key=key, headers=claim).status == 404, key
    by_history = request | {"container": None}
    assert printed(gateway.post(by_history, key="sk-ant-oat01-renewed")) == "row\n"


def test_an_upstream_that_is_down_does_not_make_a_container_seem_lost(serve, upstream):
    upstream.get = name_the_account
    gateway = serve()
    request = pause(gateway, upstream)
    upstream.get = lambda path, headers: (529, {})
    assert gateway.post(request, key="sk-ant-oat01-renewed").status == 529
    upstream.get = name_the_account
    assert printed(gateway.post(request, key="sk-ant-oat01-renewed")) == "row\n"


def test_the_operators_key_vouches_for_no_token(serve, upstream):
    upstream.get = name_the_account
    gateway = serve("--upstream-key", "sk-ant-api03-key")
    assert gateway.post(pause(gateway, upstream), key="sk-ant-oat01-renewed").status == 404


def test_a_container_stored_under_a_token_itself_still_opens(serve, upstream):
    gateway = serve()
    request = pause(gateway, upstream)
    upstream.get = name_the_account
    gateway.restart()
    assert printed(gateway.post(request, key="sk-ant-oat01-first")) == "row\n"


# --code-tools


def test_code_tools_opens_the_tools_that_match_and_name_no_callers(serve, upstream):
    tools = [tool("get_stock", strict=True), tool("get_salary", allowed_callers=["direct"])]
    tools += [WEATHER, tool("erase")]
    known = "print([name for name in dir() if name.startswith(('get_', 'weather', 'erase'))])"
    upstream.play([code(f"{known}\nprint(int(await get_stock({{}})) * 2)")], [call("weather", {})])
    gateway = serve("--code-tools", "get_*", "--code-tools", "weather")
    chat = Chat(gateway, [CODE, *tools])
    assert calls(chat.say())[0].caller.type == CODE["type"]
    reply = chat.answer("21")
    assert output(reply).stdout == "['get_stock', 'weather']\n42\n"
    assert calls(reply)[0].caller.type == "direct"
    assert tool_names(upstream.requests[0]) == ["code_execution", *(it["name"] for it in tools)]


def test_code_tools_changes_nothing_else(serve, upstream, policy):
    upstream.decide = lambda request: [text("Hi.")]
    denial = policy('[[rules]]\ntools = "weather"\nallow = false')
    gateway = serve("--code-tools", "*", "--policy", denial)
    Chat(gateway, [tool("stock")]).say()
    assert upstream.requests[0]["tools"] == [tool("stock")]
    one_at_a_time = {"type": "auto", "disable_parallel_tool_use": True}
    Chat(gateway, [CODE, tool("stock"), WEATHER], tool_choice=one_at_a_time).say()
    assert "def stock" in upstream.bodies[1] and "weather" not in upstream.bodies[1]
