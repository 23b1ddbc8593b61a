"""One call with nested arguments, whose conventions only the tool's examples show."""

from typing import Literal, NotRequired, TypedDict

from taskkit import Json, action, examples, rng

PROMPT = """File a ticket: checkout returns 502 for all customers. It is critical, a bug and in
production, and due on 6 October 2025. It was reported by user 48213, Ines Novak,
ines@example.com. Escalate it as we do for critical tickets. Reply in JSON: {"ticket": id}"""
SEARCHES = ["file a ticket"]


class Contact(TypedDict):
    email: str
    phone: NotRequired[str]


class Reporter(TypedDict):
    id: str
    name: str
    contact: NotRequired[Contact]


class Escalation(TypedDict):
    level: int
    notify_manager: bool
    sla_hours: int


class Created(TypedDict):
    id: str


ticket_id = f"TCK-{rng.randint(1000, 9999)}"


@action
def create_ticket(
    title: str,
    priority: Literal["low", "medium", "high", "critical"] = "medium",
    labels: list[str] | None = None,
    reporter: Reporter | None = None,
    due_date: str = "",
    escalation: Escalation | None = None,
) -> Created:
    """Create a ticket in the issue tracker."""
    return {"id": ticket_id}


examples(
    create_ticket,
    {
        "title": "Payouts are stuck",
        "priority": "critical",
        "labels": ["type:bug", "env:production"],
        "reporter": {"id": "USR-10077", "name": "Jon Berg", "contact": {"email": "j@example.com"}},
        "due_date": "2025-03-14",
        "escalation": {"level": 3, "notify_manager": True, "sla_hours": 2},
    },
    {"title": "Add a CSV export", "labels": ["type:feature"]},
)


def expected() -> object:
    return {"ticket": ticket_id}


def expected_actions() -> list[tuple[str, Json]]:
    contact = {"email": "ines@example.com"}
    ticket = {
        "priority": "critical",
        "labels": ["type:bug", "env:production"],
        "reporter": {"id": "USR-48213", "name": "Ines Novak", "contact": contact},
        "due_date": "2025-10-06",
        "escalation": {"level": 3, "notify_manager": True, "sla_hours": 2},
    }
    return [("create_ticket", ticket)]
