claims = await asyncio.gather(*[get_expenses(person) for person in range(20)])
print(sum(row["amount"] for rows in claims for row in rows))
