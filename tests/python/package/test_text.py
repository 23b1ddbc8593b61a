"""What a model is told: a cell's value, the shapes of results, and what was already done."""

import asyncio
import json
from itertools import takewhile

import pytest

import toolcell

from .support import ECHO, echo, printed
from .test_native import native
from .test_native import pytestmark as needs_linux


class Shop:
    def __init__(self):
        self.refunded, self.failed = [], asyncio.Event()
        self.catalog = toolcell.Catalog([toolcell.tool(self.orders, read_only=True), self.refund])

    async def orders(self):
        """Lists orders."""
        return {"items": [{"order_id": f"o_{n}", "total_cents": 4711} for n in (1, 2, 3)]}

    async def refund(self, order_id: str):
        if order_id == "o_bad":
            raise LookupError("no such order")
        if order_id.startswith("slow"):
            await self.failed.wait()
        if order_id == "stuck":
            await asyncio.Event().wait()
        self.refunded.append(order_id)
        return {"receipt": "r-8842"}

    def listen(self, stream, text):
        """Slow refunds end only after the script has printed its traceback."""
        if stream == "stderr":
            asyncio.get_running_loop().call_later(0.05, self.failed.set)


@pytest.fixture(scope="module", params=["wasm", pytest.param("native", marks=needs_linux)])
def runtime(request):
    return native() if request.param == "native" else toolcell.Runtime()


@pytest.fixture
def shop():
    return Shop()


def outcomes(result):
    return [call.outcome for call in result.calls]


def listed(result, heading):
    """The lines under a heading of the report of writes."""
    lines = result.text[result.text.index(f"\n{heading}") :].splitlines()[2:]
    return [line.strip() for line in takewhile(lambda line: line.startswith("  "), lines)]


async def test_the_last_expression_is_data_and_text(runtime, shop):
    code = "page = await orders()\nprint('read')\n{'count': len(page['items'])}"
    result = await runtime.run(code, shop.catalog)
    assert (result.stdout, result.value) == ("read\n", {"count": 3})
    assert result.text.startswith("read\n") and "count" in result.text
    assert (result.to_dict()["value"], result.to_dict()["text"]) == (result.value, result.text)


async def test_a_success_has_no_notes(runtime, shop):
    assert (await runtime.run("print('done')\nawait refund('o_1')", shop.catalog)).text == "done\n"
    assert (await runtime.run("x = 1")).text == "[no output]"
    assert (await runtime.run("1 + 1", convention="hosted")).text == "[no output]"


async def test_the_value_shares_the_output_limit():
    runtime = toolcell.Runtime(toolcell.Policy(output_kib=4))
    result = await runtime.run("print('a' * 2000)\n'b' * 9000")
    assert result.value == "b" * 9000 and 3000 < len(result.text) <= 4100


@pytest.mark.parametrize(
    "misuse", ["page['orders']", "[o['order_id'] for o in page]", "page['items'][0]['total']"]
)
async def test_a_wrong_guess_shows_the_shape_also_in_a_later_cell(runtime, shop, misuse):
    shape = 'orders returned {"items": [{"order_id": str, "total_cents": int}]}\n'
    with runtime.session(shop.catalog) as session:
        for code in f"page = await orders()\nprint({misuse})", f"print({misuse})":
            result = await session.run(code)
            assert shape in result.text and "4711" not in result.text
            assert "total_cents" not in result.stderr
        assert "total_cents" not in (await session.run("1 / 0")).text


async def test_the_one_result_that_differs_shows_in_the_shape(runtime):
    code = "for n in range(40): (await echo({'error': ''} if n == 30 else {'id': n}))['id']"
    assert '{"error"?: str, "id"?: int}' in (await runtime.run(code, [echo])).text


async def test_a_60_mb_result_has_a_short_shape():
    row = json.dumps({"id": 1, "body": "x" * 3000})
    rows = ",".join(f'"ann{n}@example.com": {row}' for n in range(20_000))
    text = f'{{"users": {{{rows}}}, "next": null}}'
    assert len(text) > 60e6
    tools = toolcell.Catalog([ECHO], handler=lambda call: call.reply_json(text))
    policy = toolcell.Policy(result_mib=64, memory_mib=512, cpu_seconds=100, journal_mib=1)
    result = await toolcell.Runtime(policy).run("page = await echo()\npage['rows']", tools)
    assert '{"users": {<key>: {"id": int, "body": str}}, "next": None}' in result.text
    assert len(result.text) < 1500


async def test_a_catalog_shows_what_it_has_seen_in_searches_and_not_in_its_prompt(runtime, shop):
    prompt = shop.catalog.prompt()
    await runtime.run("page = await orders()", shop.catalog)
    definition = shop.catalog.search("orders")[0].definition
    assert "total_cents" in definition and "4711" not in definition
    assert shop.catalog.prompt() == prompt
    assert Shop().catalog.output_schemas() == {}

    [(name, schema)] = shop.catalog.output_schemas().items()
    typed = toolcell.Catalog([shop.catalog.get(name) | {"output_schema": schema}])
    assert "total_cents: int" in typed.prompt()


async def test_a_replay_gives_a_search_what_it_found_then(runtime, shop):
    search = "(await search_tools('orders'))[0]['definition']"
    with runtime.session(shop.catalog) as session:
        await session.run(f"before = {search}\npage = await orders()")
        restored, _ = await runtime.restore(await session.checkpoint(), shop.catalog)
    result = await restored.run(f"print('total_cents' in before, 'total_cents' in {search})")
    assert printed(result) == "False True\n"


@pytest.mark.parametrize("end", ["page['nothing']", "import os; os._exit(3)"])
async def test_a_failure_lists_the_writes_also_after_a_restore(runtime, shop, end):
    code = f"page = await orders()\nfor o in page['items'][:2]: await refund(o['order_id'])\n{end}"
    with runtime.session(shop.catalog) as session:
        result = await session.run(code)
        _, step = await runtime.restore(await session.checkpoint(), Shop().catalog)
    assert outcomes(result) == result.to_dict()["outcomes"] == ["ok", "ok", "ok"]
    assert listed(result, "Went") == ['refund {"order_id":"o_1"}', 'refund {"order_id":"o_2"}']
    assert (step.result.text, step.result.stderr) == (result.text, result.stderr)


async def test_700_writes_are_summed_up(runtime, shop):
    result = await runtime.run("for n in range(700): await refund(f'o_{n}')\n1 / 0", shop.catalog)
    lines = listed(result, "Went through, so do not repeat (700)")
    assert '"o_0"' in lines[0] and '"o_699"' in lines[-1]
    assert f"... {701 - len(lines)} more" in result.text and len(result.text) < 6000


GROUP = """
async with asyncio.TaskGroup() as group:
    for order in orders: group.create_task(refund(order))
"""


@pytest.mark.parametrize(
    "fan_out",
    [
        "await asyncio.gather(*map(refund, orders))",
        GROUP,
        "try:" + GROUP.replace("\n", "\n ") + "\nfinally: await refund('o_clean_up')",
    ],
    ids=["gather", "group", "clean-up"],
)
async def test_writes_in_flight_end_after_a_failure(runtime, shop, fan_out):
    with runtime.session(shop.catalog, on_output=shop.listen) as session:
        result = await session.run(f"orders = 'slow_1', 'o_bad', 'slow_2'\n{fan_out}")
        _, step = await runtime.restore(await session.checkpoint(), shop.catalog)
    assert {"slow_1", "slow_2"} <= set(shop.refunded)
    assert outcomes(result)[:3] == outcomes(step.result)[:3] == ["ok", "error", "ok"]
    assert listed(result, "Failed") == ['refund {"order_id":"o_bad"}']
    assert step.result.text == result.text and "Unknown" not in result.text


async def test_a_write_that_never_ends_is_unknown(runtime, shop):
    result = await runtime.run(
        "await asyncio.gather(refund('stuck'), refund('o_bad'))", shop.catalog
    )
    assert outcomes(result) == ["unknown", "error"]
    assert listed(result, "Unknown") == ['refund {"order_id":"stuck"}']


async def test_a_write_that_got_no_yes_is_refused(shop):
    async def approve(call):
        return call.input["order_id"] == "never" and await asyncio.Event().wait()

    code = "await asyncio.gather(refund('no'), refund('never'))"
    result = await toolcell.Runtime("strict").run(code, shop.catalog, approve=approve)
    assert outcomes(result) == ["refused", "refused"] and len(listed(result, "Not made")) == 2


async def test_a_late_reply_to_a_killed_cell_is_its_calls_outcome(runtime, shop):
    with runtime.session(shop.catalog) as session:
        first, _ = (await session.start("await asyncio.gather(refund('a'), refund('b'))")).calls
        session.cancel()
        assert outcomes((await session.resume()).result) == ["unknown", "unknown"]
        result = (await session.resume([first.reply(1), first.fail("repeated")])).result
        _, step = await runtime.restore(await session.checkpoint(), shop.catalog)
    assert outcomes(result) == ["ok", "unknown"]
    assert listed(step.result, "Went") == ['refund {"order_id":"a"}']


async def test_a_function_can_read_its_call(runtime):
    def blocking():
        return toolcell.current_call().id

    async def waiting():
        await asyncio.sleep(0)
        return toolcell.current_call().id

    code = "print(*await asyncio.gather(blocking(), waiting(), waiting()))"
    result = await runtime.run(code, [blocking, waiting])
    assert printed(result).split() == [call.id for call in result.calls]
    with pytest.raises(toolcell.Error, match="only inside a tool"):
        toolcell.current_call()


@pytest.mark.parametrize("receipt", [object(), {"fee": float("nan")}], ids=["object", "nan"])
async def test_a_write_whose_result_is_not_json_went_through(runtime, receipt):
    def pay():
        return receipt

    result = await runtime.run("await pay()", [pay])
    assert "cannot be written as JSON" in result.stderr
    assert (outcomes(result), listed(result, "Went through")) == (["ok"], ["pay {}"])


async def test_a_write_that_something_else_cancelled_is_unknown(runtime):
    async def pay():
        raise asyncio.CancelledError

    result = await runtime.run("await pay()", [pay])
    assert (outcomes(result), listed(result, "Unknown")) == (["unknown"], ["pay {}"])
