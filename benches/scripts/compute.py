totals = {}
for i in range(300000):
    key = "k" + str(i % 1000)
    totals[key] = totals.get(key, 0) + i * 2
print(sum(sorted(totals.values())[:10]))
