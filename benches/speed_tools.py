"""The tools that the scripts in `scripts/` and `training/` call, and their made-up data."""

import random
from collections.abc import Callable
from typing import Any

_random = random.Random(1)
TEAM = [
    {"id": f"emp_{i}", "name": f"Person {i}", "level": ["junior", "mid", "senior"][i % 3]}
    for i in range(20)
]
EXPENSES = [
    {
        "id": f"e{i}",
        "category": _random.choice(["flight", "hotel", "meal"]),
        "amount": _random.randrange(10, 200),
        "date": "2026-08-14",
        "merchant": "Example Travel",
    }
    for i in range(100)
]
ORDERS = [
    {
        "id": i,
        "customer": f"c{_random.randrange(900)}",
        "status": _random.choice(["paid", "open", "void"]),
        "lines": [
            {"sku": f"s{_random.randrange(300)}", "cents": _random.randrange(9999)}
            for _ in range(3)
        ],
    }
    for i in range(20000)
]
LOG = "\n".join(
    f"12:{i % 60:02d} {_random.choice(['INFO', 'WARN', 'ERROR'])} /api/v{i % 3}/item/{i} "
    f"{_random.randrange(900)}ms"
    for i in range(30000)
)
CUSTOMERS = [
    {
        "id": f"c{i}",
        "name": f"Customer {i}",
        "region": _random.choice(["north", "south", "east", "Öresund"]),
        "rating": round(_random.uniform(1, 5), 2),
        "since": f"20{10 + i % 15}-{1 + i % 12:02d}-{1 + i % 28:02d}T08:30:00",
    }
    for i in range(900)
]
_PAGE = 100


async def get_team_members(department: str) -> Any:
    return TEAM


async def get_expenses(user_id: str, quarter: str) -> Any:
    return EXPENSES


async def get_budget_by_level(level: str) -> Any:
    return {"travel_limit": 9000 if level == "junior" else 20000}


async def echo(x: int) -> Any:
    return x


async def get_orders() -> Any:
    return ORDERS


async def read_log() -> Any:
    return LOG


async def get_customers() -> Any:
    return CUSTOMERS


async def list_orders(cursor: int) -> Any:
    return {"items": ORDERS[cursor : cursor + _PAGE], "next": cursor + _PAGE}


TOOLS: list[Callable[..., Any]] = [
    get_team_members,
    get_expenses,
    get_budget_by_level,
    echo,
    get_orders,
    read_log,
    get_customers,
    list_orders,
]
