slow = {}
for line in (await read_log()).splitlines():
    _, level, path, took = line.split(" ")
    if level != "INFO" and int(took[:-2]) > 500:
        key = f"{level.lower()} {path.split('/')[2]}"
        slow[key] = slow.get(key, 0) + 1
print(sorted(slow.items()))
