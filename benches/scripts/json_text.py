import json

rows = [
    {"id": i, "name": f"item {i}", "price": i * 0.25, "tags": ["a", "b"], "ok": i % 2 == 0}
    for i in range(3000)
]
size = 0
for _ in range(4):
    text = json.dumps(rows)
    rows = json.loads(text)
    size += len(text)
for row in rows:
    size += len(json.loads(json.dumps(row)))
print(size)
