team = json.loads(await get_team_members({"department": "engineering"}))
levels = sorted({member["level"] for member in team})
budgets, expenses = await asyncio.gather(
    asyncio.gather(*[get_budget_by_level({"level": level}) for level in levels]),
    asyncio.gather(*[get_expenses({"user_id": m["id"], "quarter": "Q3"}) for m in team]),
)
limits = {b["level"]: b["travel_limit"] for b in map(json.loads, budgets)}
over = []
for member, lines in zip(team, expenses):
    spent = sum(e["amount"] for e in json.loads(lines) if e["status"] == "approved")
    excess = round(spent - limits[member["level"]], 2)
    if excess > 0:
        over.append({"name": member["name"], "over_by": excess})
print(json.dumps(sorted(over, key=lambda row: row["name"])))
