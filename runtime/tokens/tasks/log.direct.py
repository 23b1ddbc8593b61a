from collections import Counter

lines = await grep_log({"name": "api.log", "pattern": "status=5"})
errors = [line.split() for line in lines.splitlines()]
worst = Counter(fields[2] for fields in errors).most_common(1)[0][0]
customers = {fields[4] for fields in errors}
print(json.dumps({"errors": len(errors), "customers": len(customers), "worst_path": worst}))
