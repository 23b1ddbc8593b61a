import copy
import functools
import json
from dataclasses import dataclass, field


@dataclass
class Node:
    name: str
    size: int = 1
    children: list = field(default_factory=list)

    @property
    def is_leaf(self):
        return not self.children

    def total(self):
        return self.size + sum(child.total() for child in self.children)

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()


def grow(name, depth, *, width=3):
    children = [grow(f"{name}.{i}", depth - 1, width=width) for i in range(width)] if depth else []
    return Node(name, size=depth, children=children)


def ways(amount, coins):
    if amount <= 0 or len(coins) == 0:
        return int(amount == 0)
    return ways(amount - coins[0], coins) + ways(amount, coins[1:])


def counted(function):
    calls = 0

    @functools.wraps(function)
    def wrapper(*args, **options):
        nonlocal calls
        calls += 1
        return function(*args, **options)

    return wrapper


@counted
def flatten(value, prefix=""):
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {prefix: value}
    return {k: v for key, it in value.items() for k, v in flatten(it, f"{prefix}/{key}").items()}


tree = grow("root", 8)
print(tree.total(), sum(node.is_leaf for node in tree.walk()), ways(150, (50, 20, 10, 5, 1)))
page = await list_orders(cursor=0)
people = await get_customers()
for _ in range(8):
    assert len(flatten(copy.deepcopy(page))) > 100
    assert json.loads(json.dumps(page, indent=2, sort_keys=True)) == page
    assert json.loads(json.dumps(people)) == [json.loads(json.dumps(it)) for it in people]
failures = 0
for text in ["1", "x", "22", None] * 2000:
    try:
        int(text)
    except (TypeError, ValueError):
        failures += 1
print(failures, len(str(people)))
