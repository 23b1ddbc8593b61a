spent = {}
for order in await get_orders():
    if order["status"] == "paid":
        spent[order["customer"]] = spent.get(order["customer"], 0) + sum(
            line["cents"] for line in order["lines"]
        )
print(sorted(spent.items(), key=lambda pair: -pair[1])[:3])
