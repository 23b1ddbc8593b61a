# Which engineers overspent on travel in Q3?
team = await get_team_members("engineering")

levels = sorted({member["level"] for member in team})
budgets = await asyncio.gather(*(get_budget_by_level(level) for level in levels))
limits = {budget["level"]: budget["travel_limit"] for budget in budgets}

expenses = await asyncio.gather(*(get_expenses(member["id"], "Q3") for member in team))

for member, rows in zip(team, expenses):
    spent = sum(
        row["amount"] for row in rows if row["category"] == "travel" and row["status"] == "approved"
    )
    limit = limits[member["level"]]
    if spent > limit:
        print(f"{member['name']} ({member['level']}) spent ${spent:,.2f} of ${limit:,}")
