from collections import Counter


async def fetch_all(tool, args):
    page = json.loads(await tool(args))
    items = page["items"]
    while page["next_cursor"]:
        page = json.loads(await tool({**args, "cursor": page["next_cursor"]}))
        items += page["items"]
    return items


customers, invoices = await asyncio.gather(
    fetch_all(list_customers, {}), fetch_all(list_invoices, {"status": "unpaid"})
)
names = {c["id"]: c["name"] for c in customers if c["plan"] == "enterprise"}
owed = Counter()
for invoice in invoices:
    if invoice["customer_id"] in names:
        owed[names[invoice["customer_id"]]] += invoice["dollars"]
print(json.dumps([{"name": name, "owes": owes} for name, owes in owed.most_common(3)]))
