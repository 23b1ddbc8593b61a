async def orders_after(cursor):
    page = await list_orders(cursor=cursor)
    return [order for order in page["items"] if order["status"] != "void"]


team = await get_team_members(department="sales")
for person in team:
    limits = await get_budget_by_level(level=person["level"])
    print(person["name"], limits["travel_limit"], await echo(len(person["id"])))
pages = await asyncio.gather(*[orders_after(start) for start in range(0, 300, 100)])
numbers = await asyncio.gather(*(echo(x=n) for n in range(40)))
{"orders": sum(map(len, pages)), "last": numbers[-1]}
