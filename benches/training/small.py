import json

total = sum([1, 2, 3]) * 2
print(f"total: {total}", json.dumps({"total": total}))
