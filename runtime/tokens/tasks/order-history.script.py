orders = json.loads(await list_orders({"customer_id": "C-77"}))
print(json.dumps({"dollars": sum(order["dollars"] for order in orders)}))
