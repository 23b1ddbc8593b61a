import csv
import io
import re

log = await read_log()
names, widths = [], {}
for number, entry in enumerate(log.split("\n")):
    parts = entry.strip().split()
    hour, _, minute = parts[0].partition(":")
    label = parts[1].title() + "-" + str(int(hour) * 60 + int(minute))
    if entry.endswith("0ms") or "v2" in entry or parts[1] == "WARN":
        names.append(f"{number:05d}: {label} {parts[2].replace('/', '.')[1:]!r}".upper())
    widths[label.lower()] = len(entry) + entry.find("/") + entry.count("1")
    if parts[2].startswith("/api/v0") and parts[3].rstrip("ms").isdigit():
        names.append("%s=%d" % (parts[2].rsplit("/", 1)[-1], number) + "{}".format(label))
print(len(", ".join(names).encode().decode().splitlines()), len(widths), len(log.splitlines()))
print(sum(1 for letter in log[:100000] if letter.isalpha() or letter in "/:"))

stamp = re.compile(r"^(?P<hour>\d{2}):(\d\d) (\w+)\s+(\S+) (.*?)s$")
for entry in log.split("\n")[:12000]:
    hour, minute, *rest = stamp.match(entry).groups()
    if (found := re.search(r"(?:item|user)/([0-9]+)", entry)) and found.group(1) > "5":
        names.append(re.sub(r"[^a-z0-9]+", " ", entry))
print(
    len(re.findall(r"[A-Z][A-Z]+|\b[a-z]{3,}\b", log[:300000])), len(re.split(r"[ /]", log[:99999]))
)
print(sum(it.end() - it.start() for it in re.finditer(r"error .*?(\d+)ms", log[:300000], re.I)))

file = io.StringIO()
writer = csv.DictWriter(file, ["id", "name", "region", "rating", "since"])
writer.writeheader()
writer.writerows(await get_customers() * 5)
print(sum(float(row["rating"]) for row in csv.DictReader(io.StringIO(file.getvalue()))))
