"""Joins 240 customers to their unpaid invoices, from two lists that come 100 to a page."""

import sqlite3
from typing import Literal, TypedDict

from samples import companies, day
from taskkit import rng, tool

PROMPT = """Which three enterprise customers owe the most on unpaid invoices?
Reply in JSON, largest first: [{"name": ..., "owes": dollars}]"""
SEARCHES = ["list customers and unpaid invoices"]


class Customer(TypedDict):
    id: str
    name: str
    plan: Literal["starter", "team", "enterprise"]


class Invoice(TypedDict):
    id: str
    customer_id: str
    due: str
    dollars: int


class Customers(TypedDict):
    items: list[Customer]
    next_cursor: str | None


class Invoices(TypedDict):
    items: list[Invoice]
    next_cursor: str | None


customers: list[Customer] = [
    {"id": f"C{number}", "name": name, "plan": rng.choice(("starter", "team", "enterprise"))}
    for number, name in enumerate(companies(240), 1)
]
invoices: dict[str, list[Invoice]] = {
    status: [
        {
            "id": f"INV-{first + number}",
            "customer_id": rng.choice(customers)["id"],
            "due": day(6, 10),
            "dollars": rng.randint(100, 90_000),
        }
        for number in range(count)
    ]
    for status, first, count in [("paid", 1000, 900), ("unpaid", 2000, 380)]
}


def page[T](items: list[T], cursor: str) -> tuple[list[T], str | None]:
    start = int(cursor.removeprefix("after_") or 0)
    return items[start : start + 100], f"after_{start + 100}" if start + 100 < len(items) else None


@tool
def list_customers(cursor: str = "") -> Customers:
    """List customers, 100 to a page. Pass next_cursor for the next page."""
    items, following = page(customers, cursor)
    return {"items": items, "next_cursor": following}


@tool
def list_invoices(status: Literal["paid", "unpaid"], cursor: str = "") -> Invoices:
    """List invoices, 100 to a page. Pass next_cursor for the next page."""
    items, following = page(invoices[status], cursor)
    return {"items": items, "next_cursor": following}


def expected() -> object:
    database = sqlite3.connect(":memory:")
    database.executescript("create table c (id, name, plan); create table i (id, dollars)")
    database.executemany("insert into c values (:id, :name, :plan)", customers)
    database.executemany("insert into i values (:customer_id, :dollars)", invoices["unpaid"])
    query = """select name, sum(dollars) from c join i using (id) where plan = 'enterprise'
        group by id order by 2 desc limit 3"""
    return [{"name": name, "owes": owes} for name, owes in database.execute(query)]
