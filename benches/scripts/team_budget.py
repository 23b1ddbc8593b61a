people = await get_team_members(department="engineering")
grades = sorted({p["level"] for p in people})
caps = dict(zip(grades, await asyncio.gather(*[get_budget_by_level(level=g) for g in grades])))
claims = await asyncio.gather(*[get_expenses(user_id=p["id"], quarter="Q3") for p in people])
over = [
    p["id"]
    for p, rows in zip(people, claims)
    if sum(r["amount"] for r in rows) > caps[p["level"]]["travel_limit"]
]
print(len(over))
