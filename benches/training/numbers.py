import math
import random
import statistics
from datetime import datetime, timedelta
from decimal import Decimal


def primes_below(limit):
    sieve = [True] * limit
    for i in range(2, limit):
        if sieve[i]:
            for multiple in range(i * i, limit, i):
                sieve[multiple] = False
    return [i for i in range(2, limit) if sieve[i]]


def steps_to_one(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def distance(a, b):
    return math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) * (a[1] - b[1]))


print(len(primes_below(100000)), max(map(steps_to_one, range(1, 2000))))
points = [(random.random(), math.cos(i / 50) * math.exp(-i / 9e4)) for i in range(40000)]
lengths = [distance(a, b) for a, b in zip(points, points[1:])]
balance, state, counts = 1000.0, 7, [0] * 16
for day in range(60000):
    balance += balance * 0.00001 - abs(lengths[day % 999]) / (day + 1)
    state = (state * 1103515245 + 12345) % 2147483647
    counts[(state >> 4) & 15] += 1 if balance > 990.5 and day < 50000 else -1
print(statistics.median(lengths), statistics.stdev(lengths[:3000]), min(lengths), sum(lengths))
print(len({f"{x:.1f} {round(x, 3)} {int(x * 10)}" for x in lengths[:15000]}), math.log(balance))
people = await get_customers()
for person in people * 4:
    since = datetime.fromisoformat(person["since"]) + timedelta(days=30)
    person["month"] = since.strftime("%Y-%m") if since < datetime(2020, 1, 1) else since.isoformat()
print(sum(Decimal(str(person["rating"])) for person in people))
