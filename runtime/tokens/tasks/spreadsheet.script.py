print(await describe_sheet({"sheet": "Orders"}))
# %%
import csv

text = await read_sheet({"sheet": "Orders", "columns": ["region", "status", "amount"]})
totals = {}
for region, status, amount in csv.reader(text.splitlines()):
    if status == "pending":
        totals[region] = totals.get(region, 0) + int(amount)
print(json.dumps(totals))
