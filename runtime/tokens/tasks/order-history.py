"""One call that returns 40 rows to add up. Run at other sizes, it gives the break-even for code."""

from typing import TypedDict

from samples import day
from taskkit import rng, size, tool

PROMPT = 'How much has customer C-77 spent in all? Reply in JSON: {"dollars": total}'
SEARCHES = ["orders of a customer"]


class Order(TypedDict):
    id: str
    date: str
    product: str
    dollars: int


PRODUCTS = ["desk lamp", "office chair", "monitor arm", "notebook set", "keyboard"]
amounts = [rng.randint(5, 900) for _ in range(size(40))]
orders: list[Order] = [
    {"id": f"O-{number}", "date": day(1, 9), "product": rng.choice(PRODUCTS), "dollars": dollars}
    for number, dollars in enumerate(amounts, 1000)
]


@tool
def list_orders(customer_id: str) -> list[Order]:
    """List all orders that a customer has placed."""
    return orders if customer_id == "C-77" else []


def expected() -> object:
    return {"dollars": sum(amounts)}
