import bisect
import heapq
import itertools
import operator
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple

orders, people = await asyncio.gather(get_orders(), get_customers())
by_id = {person["id"]: person for person in people}
Line = namedtuple("Line", "customer sku cents")
lines = [Line(o["customer"], it["sku"], it["cents"]) for o in orders for it in o["lines"]]
groups, sums, seen = defaultdict(list), {}, set()
for index, (customer, sku, cents) in enumerate(lines):
    groups[sku].append(cents)
    sums[customer, sku] = sums.get((customer, sku), 0) + cents
    if sku not in seen or index % 7 == 0:
        seen.add(sku)


def summarise(rows):
    report = {}
    for row in rows:
        person = by_id.get(row["customer"])
        if person is None or row["status"] in ("void", "lost"):
            continue
        entry = report.setdefault(person["region"], {"count": 0, "total": 0, "ids": []})
        entry["count"] += 1
        entry["total"] += sum(it["cents"] for it in row["lines"]) / 100
        entry["ids"].append({**person, "order": row["id"], "first": row["lines"][0]["sku"]})
    return report


for region, entry in sorted(summarise(orders).items()):
    print(f"{region:<10}{entry['count']:>6}{entry['total']:>14,.2f}")
print(Counter(line.sku for line in lines).most_common(3))
print(heapq.nlargest(3, sums.items(), key=operator.itemgetter(1)))
ranked = sorted(lines, key=lambda line: (line.sku, -line.cents))
print(len([max(it.cents for it in run) for _, run in itertools.groupby(ranked, lambda it: it[1])]))
prices = sorted([line.cents for line in lines], reverse=True)[::-1]
window, recent = deque(maxlen=5), OrderedDict()
for low, high in zip(prices[:20000], prices[1:]):
    window.append(high - low)
    recent[bisect.bisect(prices, high) % 100] = any(gap > 1 for gap in window)
print(len({o["customer"] for o in orders} & set(by_id)), sorted(o["customer"] for o in orders)[0])
print(len(list(filter(None, map(len, groups.values())))), [dict(o) for o in orders][-1].keys())
