accounts = json.loads(await crm_list_renewals({"month": "2025-11"}))
histories = await asyncio.gather(
    *[helpdesk_account_history({"account_id": a["id"]}) for a in accounts]
)
names = []
for account, history in zip(accounts, histories):
    urgent = [t for t in json.loads(history) if (t["priority"], t["status"]) == ("urgent", "open")]
    if len(urgent) >= 3:
        names.append(account["name"])
print(json.dumps(sorted(names)))
