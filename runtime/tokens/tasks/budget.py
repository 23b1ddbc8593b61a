"""Who of 20 people went over their travel budget, from about 1,500 expense lines."""

from typing import Annotated, Literal, TypedDict

from samples import day, people
from taskkit import rng, tool

PROMPT = """Which members of the engineering team exceeded their Q3 travel budget? Only approved
expenses count. Reply in JSON, sorted by name: [{"name": ..., "over_by": dollars}]"""
SEARCHES = ["team members, their expenses and travel budget"]


class Member(TypedDict):
    id: str
    name: str
    level: str


class Expense(TypedDict):
    id: str
    date: str
    category: str
    merchant: str
    amount: float
    status: Literal["approved", "rejected"]


class Budget(TypedDict):
    level: str
    travel_limit: int


LIMITS = {"junior": 9000, "senior": 12000, "staff": 15000}
MERCHANTS = {"flight": "Polar Air", "hotel": "Harbor Inn", "meal": "Cafe Luna", "taxi": "City Cabs"}
team: list[Member] = []
expenses: dict[str, list[Expense]] = {}
cents_over: dict[str, int] = {}

for number, name in enumerate(people(20), 101):
    level = rng.choice(list(LIMITS))
    team.append({"id": f"E{number}", "name": name, "level": level})
    # The total comes first and is then cut into lines, so the answer is known without adding up.
    margin = rng.randint(1, 200_000)
    if number % 6 == 0:
        cents_over[name] = margin
    total = LIMITS[level] * 100 + (margin if name in cents_over else -margin)
    cuts = sorted(rng.sample(range(1, total), rng.randint(45, 95)))
    lines = [(end - start, True) for start, end in zip([0, *cuts], [*cuts, total], strict=True)]
    lines += [(rng.randint(5000, 90_000), False) for _ in range(4)]
    rng.shuffle(lines)
    expenses[f"E{number}"] = [
        {
            "id": f"X{number}{index:02}",
            "date": day(7, 9),
            "category": (category := rng.choice(list(MERCHANTS))),
            "merchant": MERCHANTS[category],
            "amount": cents / 100,
            "status": "approved" if approved else "rejected",
        }
        for index, (cents, approved) in enumerate(lines)
    ]


@tool
def get_team_members(department: Annotated[str, "In lower case."]) -> list[Member]:
    """List the members of a department with their levels."""
    return team if department == "engineering" else []


@tool
def get_expenses(user_id: str, quarter: Literal["Q1", "Q2", "Q3", "Q4"]) -> list[Expense]:
    """List one person's travel expenses for a quarter, in dollars."""
    return expenses[user_id] if quarter == "Q3" else []


@tool
def get_budget_by_level(level: str) -> Budget:
    """Get the quarterly travel budget of an employee level, in dollars."""
    return {"level": level, "travel_limit": LIMITS[level]}


def expected() -> object:
    return [{"name": name, "over_by": cents / 100} for name, cents in sorted(cents_over.items())]
