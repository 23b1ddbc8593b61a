import re

pattern = re.compile(r"(WARN|ERROR) /api/(v\d)/item/(\d+) (\d+)ms")
worst = {}
log = await read_log()
for line in log.splitlines():
    found = pattern.search(line)
    if found:
        worst[found.group(2)] = max(worst.get(found.group(2), 0), int(found.group(4)))
print(
    sorted(worst.items()),
    len(re.findall(r"\d+ms", log[:200000])),
    len(re.sub(r"\s+", "_", log[:200000])),
)
