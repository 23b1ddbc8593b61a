"""Totals by region from a sheet of 5,000 rows. Every mode reads only the columns it needs."""

import sqlite3
from typing import Annotated, TypedDict

from samples import companies, day
from taskkit import rng, tool

PROMPT = """In the "Orders" sheet, what is the total amount of the orders with status "pending" in
each region? Reply in JSON: {region: total}"""
SEARCHES = ["read rows and columns of a spreadsheet"]


class Sheet(TypedDict):
    columns: list[str]
    rows: int


COLUMNS = ["order", "date", "customer", "region", "status", "amount"]
customers = companies(200)
rows = [
    (
        f"SO-{number}",
        day(1, 9),
        rng.choice(customers),
        rng.choice(["north", "south", "east", "west"]),
        rng.choice(["shipped", "shipped", "pending", "cancelled"]),
        rng.randint(20, 4000),
    )
    for number in range(10_000, 15_000)
]
sheets = {"Orders": rows}


@tool
def describe_sheet(sheet: str) -> Sheet:
    """Get the column names and the number of rows of a spreadsheet."""
    return {"columns": COLUMNS, "rows": len(sheets[sheet])}


@tool
def read_sheet(
    sheet: str,
    columns: list[str],
    limit: Annotated[int, "Most rows to return. All by default."] = 1_000_000,
) -> str:
    """Read columns of a spreadsheet as CSV, without a header row."""
    places = [COLUMNS.index(column) for column in columns]
    return "\n".join(",".join(str(row[at]) for at in places) for row in sheets[sheet][:limit])


def expected() -> object:
    database = sqlite3.connect(":memory:")
    database.execute("create table orders (region, status, amount)")
    database.executemany("insert into orders values (?, ?, ?)", [row[3:] for row in rows])
    query = "select region, sum(amount) from orders where status = 'pending' group by region"
    return dict(database.execute(query).fetchall())
