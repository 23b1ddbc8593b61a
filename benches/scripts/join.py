customers = {c["id"]: c for c in await get_customers()}
joined = [
    {"region": customers[o["customer"]]["region"], "sku": line["sku"], "cents": line["cents"]}
    for o in await get_orders()
    if o["status"] != "void"
    for line in o["lines"]
]
totals = {}
for row in joined:
    key = (row["region"], row["sku"])
    totals[key] = totals.get(key, 0) + row["cents"]
print(sorted(totals.items(), key=lambda pair: (-pair[1], pair[0]))[:3])
