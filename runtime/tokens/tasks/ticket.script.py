ticket = {
    "title": "Checkout returns 502 for all customers",
    "priority": "critical",
    "labels": ["type:bug", "env:production"],
    "reporter": {"id": "USR-48213", "name": "Ines Novak", "contact": {"email": "ines@example.com"}},
    "due_date": "2025-10-06",
    "escalation": {"level": 3, "notify_manager": True, "sla_hours": 2},
}
print(await create_ticket(ticket))
# %% read
print(json.dumps({"ticket": json.loads(output)["id"]}))
