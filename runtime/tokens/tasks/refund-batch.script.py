orders = json.loads(await find_orders({"sku": "KETTLE-2"}))
due = {
    o["id"]: o["quantity"] * o["unit_cents"]
    for o in orders
    if o["batch"] == "B-207" and not o["refunded"]
}
refunds = await asyncio.gather(
    *[issue_refund({"order_id": o, "cents": c, "reason": "Defective"}) for o, c in due.items()]
)
print(json.dumps({"orders": len(refunds), "cents": sum(json.loads(r)["cents"] for r in refunds)}))
