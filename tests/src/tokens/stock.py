"""Counts the stock of one item."""

from taskkit import action, tool

PROMPT = 'How many bolts are there? Reply in JSON: {"count": n}'
SEARCHES = ["count stock"]


@tool
def count_stock(item: str) -> int:
    """Count the stock of an item."""
    return {"bolt": 7}[item]


@action
def scrap(item: str) -> str:
    """Throw something away."""
    return f"{item} is gone"


def expected() -> object:
    return {"count": 7}
