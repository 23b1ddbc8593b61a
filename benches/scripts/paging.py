cursor, unpaid = 0, []
while cursor < 6000:
    page = await list_orders(cursor=cursor)
    unpaid.extend(order["id"] for order in page["items"] if order["status"] == "open")
    cursor = page["next"]
print(len(unpaid))
