import pytest
from fastmcp import Client, Context, FastMCP
from fastmcp.experimental.transforms.code_mode import CodeMode

import toolcell
from toolcell.integrations.fastmcp import CodeSandbox

from .support import shop


def server_of(done, **options):
    sandbox = CodeSandbox(**options)
    server = FastMCP("Shop", tools=shop(done), transforms=[CodeMode(sandbox_provider=sandbox)])
    server.resource("shop://hours", name="hours")(lambda: "9 to 5")
    return server


async def execute(server, code, **options):
    async with Client(server, **options) as client:
        result = await client.call_tool("execute", {"code": code}, raise_on_error=False)
    return result.is_error, result.content[0].text


async def test_a_task(done):
    code = """
rows = await asyncio.gather(*(call_tool("stock", {"sku": sku}) for sku in ["a", "bc"]))
return {"units": sum(row["units"] for row in rows), "open": await read_resource("shop://hours")}
"""
    assert await execute(server_of(done), code) == (False, '{"units": 3, "open": "9 to 5"}\n')


async def test_a_failing_tool(done):
    code = "await call_tool('note', {'text': 'first'})\nawait call_tool('stock', {'sku': 'none'})"
    is_error, text = await execute(server_of(done), code)
    assert is_error
    assert "no such product" in text
    assert 'do not repeat (1):\n  call_tool {"tool_name":"note"' in text


async def test_a_disabled_tool_stays_disabled(done):
    server = server_of(done)
    server.disable(names={"refund"})
    _, text = await execute(server, "await call_tool('refund', {'amount': 1})")
    assert ("Unknown tool: refund" in text, done) == (True, [])


async def test_the_policy_asks_its_approver(done):
    def approve(call):
        return call.input["tool_name"] != "refund"

    server = server_of(done, runtime=toolcell.Runtime("strict"), approve=approve)
    code = "await call_tool('note', {'text': 'a'})\nawait call_tool('refund', {'amount': 1})"
    is_error, text = await execute(server, code)
    assert (is_error, "needs approval" in text, done) == (True, True, ["a"])


@pytest.mark.parametrize("is_sure", [False, True])
async def test_a_tool_asks_the_client(done, is_sure):
    server = server_of(done)

    @server.tool
    async def close_shop(context: Context) -> bool:
        return (await context.elicit("Sure?", bool)).data

    async def answer(message, kind, params, context):
        return kind(value=is_sure)

    code = "await call_tool('note', {'text': 'a'})\nawait call_tool('close_shop', {})"
    _, text = await execute(server, code, elicitation_handler=answer, mode="legacy")
    assert (text, done) == (f"{{'result': {is_sure}}}\n", ["a"])


async def test_inputs_and_plain_functions():
    functions = {"double": lambda n: 2 * n}
    text = await CodeSandbox().run("await double(x)", inputs={"x": 4}, external_functions=functions)
    assert text == "8\n"
