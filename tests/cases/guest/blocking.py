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
