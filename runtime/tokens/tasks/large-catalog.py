"""Two small calls, to tools that are among 400."""

from typing import TypedDict

from samples import company_tools, people
from taskkit import declare, rng, size, tool

PROMPT = """Who is on call for the checkout service right now, and who is that person's manager?
Reply in JSON: {"on_call": name, "manager": name}"""
SEARCHES = ["who is on call for a service", "look up an employee's manager"]


class Shift(TypedDict):
    service: str
    email: str
    until: str


class Profile(TypedDict):
    name: str
    email: str
    department: str
    manager: str


def email_of(name: str) -> str:
    return name.lower().replace(" ", ".") + "@example.com"


names = people(12)
managers = {name: rng.choice(names[9:]) for name in names[:9]}
on_call = dict(zip(["checkout", "search", "accounts"], names, strict=False))


@tool
def pager_get_on_call(service: str) -> Shift:
    """Get the person who currently holds the pager for a service."""
    return {"service": service, "email": email_of(on_call[service]), "until": "2025-10-06T09:00Z"}


@tool
def people_find_employee(email: str) -> Profile:
    """Find an employee in the HR system by email, with their department and manager."""
    name = {email_of(name): name for name in managers}[email]
    return {"name": name, "email": email, "department": "Engineering", "manager": managers[name]}


declare(company_tools(size(400) - 2))


def expected() -> object:
    return {"on_call": names[0], "manager": managers[names[0]]}
