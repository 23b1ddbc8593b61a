"""Prints COUNT scripts that succeed and call `refund`, as a JSON array: `generate.py SEED COUNT`.

They are full of lines that would fail, if they ran or if nothing before them made them work.
"""

import itertools
import json
import random
import sys
from textwrap import indent

rng = random.Random(int(sys.argv[1]))
numbers = itertools.count()

FAULTS = [
    "print(missing)",
    "missing.append(1)",
    "import no_such_module",
    "from no_such_module import part",
    "await refund()",
    "await refund({'ordre': 1})",
    "await list_orders(pgae=2)",
]
# Each keeps BLOCK from running, or from failing the script.
SHELTERS = [
    "if not receipts:\nBLOCK",
    "if receipts:\n    pass\nelse:\nBLOCK",
    "if __name__ != '__main__':\nBLOCK",
    "for _ in receipts[:0]:\nBLOCK",
    "for _ in receipts:\n    break\nelse:\nBLOCK",
    "while True:\n    if receipts:\n        break\nBLOCK",
    "for _ in 'a':\n    await refund('o')\n    if receipts:\n        continue\nBLOCK",
    "try:\nBLOCK\nexcept Exception:\n    pass",
    "for _ in range(0):\nBLOCK",
    "async def NAME(n):\nBLOCK\nawait asyncio.gather(*[NAME(n) for n in receipts[:0]])",
    "try:\n    pass\nexcept Exception:\nBLOCK",
    "with contextlib.suppress(Exception):\nBLOCK",
    "match len(receipts):\n    case 0:\n        pass\n    case -1:\n    BLOCK",
    "async def NAME():\nBLOCK",
    "async def NAME():\nBLOCK\nNAME().close()",
    "async def NAME():\n    if receipts:\n        return\nBLOCK\nawait NAME()",
    "async def NAME():\nBLOCK\nawait asyncio.gather(NAME(), return_exceptions=True)",
    "async def NAME():\nBLOCK\nreceipts or await NAME()",
]
# Each runs BLOCK.
CARRIERS = [
    "if receipts:\nBLOCK",
    "if __name__ == '__main__':\nBLOCK",
    "for _ in 'ab':\nBLOCK",
    "for _ in [1]:\nBLOCK",
    "async with asyncio.TaskGroup():\nBLOCK",
    "async def NAME(n):\nBLOCK\nawait asyncio.gather(*[NAME(n) for n in 'ab'])",
    "while True:\nBLOCK\n    break",
    "try:\nBLOCK\nfinally:\n    pass",
    "with open('log.txt', 'w'):\nBLOCK",
    "async def NAME():\nBLOCK\nawait NAME()",
    "async def NAME():\nBLOCK\nasyncio.run(NAME())",
    "async def NAME():\nBLOCK\nawait asyncio.gather(NAME(), NAME())",
]
BINDINGS = [
    "NAME = 1",
    "NAME: int = 1",
    "_, *NAME = 1, 2",
    "[NAME := n for n in 'a']",
    "import math as NAME",
    "from math import pi as NAME",
    "def NAME(): ...",
    "class NAME: ...",
    "for NAME in 'a': ...",
    "if receipts: NAME = 1",
    "with contextlib.nullcontext() as NAME: ...",
    "match [1]:\n    case [*NAME]: ...",
    "def set_NAME():\n    global NAME\n    NAME = 1\nset_NAME()",
]
# These make the whole script doubtful, so they are rare.
HIDDEN_BINDINGS = ["globals()['NAME'] = 1", "exec('NAME = 1', globals())"]
CALLS = [
    "await refund('o')",
    "await refund(order_id=str(receipts))",
    "await refund({'order_id': 'o'})",
    "await refund(dict(order_id='o'))",
    "await refund(**{'order_id': 'o'})",
    "await tools.list_orders(page=len(receipts))",
    "with open('NAME.py', 'w'): ...\n__import__('importlib').invalidate_caches()\nimport NAME",
]
EXITS = [
    "sys.exit()",
    "if receipts: raise SystemExit(0)",
    "if receipts: return",
    "def NAME(): sys.exit(0)\nNAME()",
    "async def NAME(): sys.exit(0)\nawait NAME()",
    "NAME = lambda: sys.exit()\nNAME()",
]


def fill(template, block=""):
    named = template.replace("NAME", f"name_{next(numbers)}")
    deeper = named.replace("    BLOCK", indent(block, " " * 8))
    return deeper.replace("BLOCK", indent(block, " " * 4))


def statement(depth):
    kind = rng.random()
    if kind < 0.35:
        return fill(rng.choice(SHELTERS), rng.choice(FAULTS))
    if kind < 0.6 and depth < 3:
        return fill(rng.choice(CARRIERS), block(depth + 1))
    if kind < 0.85:
        return fill(rng.choice(HIDDEN_BINDINGS if kind > 0.84 else BINDINGS) + "\nstr(NAME)")
    return fill(rng.choices(CALLS, [5] * (len(CALLS) - 1) + [1])[0])


def block(depth):
    return "\n".join(statement(depth) for _ in range(rng.randint(1, 4)))


def script():
    parts = ["import contextlib, sys\nreceipts = [1]", block(0), "await refund('o')", block(0)]
    if rng.random() < 0.3:
        parts += [fill(rng.choice(EXITS)), rng.choice(FAULTS)]
    return "\n".join(parts)


print(json.dumps([script() for _ in range(int(sys.argv[2]))]))
