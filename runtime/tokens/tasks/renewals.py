"""A large catalog and bulky results together: 300 tools, and the tickets of 30 accounts."""

from typing import Literal, TypedDict

from samples import companies, company_tools, day
from taskkit import declare, rng, tool

PROMPT = """Which accounts that renew in 2025-11 have three or more open urgent support tickets?
Reply with a sorted JSON array of their names."""
SEARCHES = ["accounts up for renewal", "support tickets of an account"]


class Account(TypedDict):
    id: str
    name: str
    renews_on: str


class Ticket(TypedDict):
    id: int
    subject: str
    opened: str
    priority: Literal["low", "normal", "urgent"]
    status: Literal["open", "solved"]


SUBJECTS = ["Export times out", "Cannot sign in", "Wrong tax on invoice", "Webhook is delayed"]
accounts: list[Account] = []
tickets: dict[str, list[Ticket]] = {}
at_risk: list[str] = []

for number, name in enumerate(companies(30), 1):
    accounts.append({"id": f"A{number}", "name": name, "renews_on": day(11, 11)})
    urgent = rng.randint(3, 5) if number % 7 == 0 else rng.randint(0, 2)
    at_risk += [name] * (number % 7 == 0)
    tickets[f"A{number}"] = [
        {
            "id": number * 100 + index,
            "subject": rng.choice(SUBJECTS),
            "opened": day(1, 9),
            "priority": "urgent" if index <= urgent else "normal" if index % 3 else "low",
            "status": "open" if index < urgent or (index % 4 == 3 and index > urgent) else "solved",
        }
        for index in range(rng.randint(8, 24))
    ]


@tool
def crm_list_renewals(month: str) -> list[Account]:
    """List the accounts whose contract renews in a month, given as YYYY-MM."""
    return [account for account in accounts if account["renews_on"].startswith(month)]


@tool
def helpdesk_account_history(account_id: str) -> list[Ticket]:
    """List every support ticket that an account has raised this year."""
    return tickets[account_id]


declare(company_tools(298))


def expected() -> object:
    return sorted(at_risk)
