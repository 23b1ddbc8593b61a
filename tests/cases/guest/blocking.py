import copy

order = echo(x={"amount": 5, "customer": {"name": "A"}, "items": [{"sku": "B"}]})
assert order.amount == order["amount"] == 5 and order.customer.name == "A"
assert [item.sku for item in order.items] == ["B"]
assert dict(order.items())["amount"] == 5
assert json.loads(json.dumps(order)) == order == copy.deepcopy(order) == echo(x=order)
assert not hasattr(order, "missing")


async def inside_a_coroutine():
    return echo(2)


assert asyncio.run(inside_a_coroutine()) == 2
assert await asyncio.gather(*(asyncio.to_thread(echo, n) for n in range(400))) == list(range(400))

empty = echo(x={"items": None, "keys": True})
assert not empty.items and empty.keys and json.dumps(empty) == '{"items": null, "keys": true}'

sent = {"items": {"n": 2, "values": [5, 6], "keys": {"get": {"items": None, "n": 3}}}}
page = echo(x=sent)
assert (page.items.n, page.items.values, page.items["n"]) == (2, [5, 6], 2)
assert page.items.keys.get.n == 3 and not page.items.keys.get.items
assert list(page.items.keys()) == ["n", "values", "keys"] and len(page.items()) == 1
assert json.loads(json.dumps(page)) == sent == copy.deepcopy(page) == echo(x=page)
page.items = {"n": 4}
assert page.items["n"] == 4 and json.dumps(page) == '{"items": {"n": 4}}'
