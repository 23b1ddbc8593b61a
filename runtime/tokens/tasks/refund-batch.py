"""Refunds the items of a defective batch among 120 orders. Each refund made is checked."""

from typing import TypedDict

from samples import day, people
from taskkit import Json, action, rng, tool

PROMPT = """Batch B-207 of product KETTLE-2 is defective. Refund the full price of its units in
every order not refunded already. Reply in JSON: {"orders": n, "cents": total refunded}"""
SEARCHES = ["find the orders of a product", "refund an order"]


class Order(TypedDict):
    id: str
    customer: str
    date: str
    batch: str
    quantity: int
    unit_cents: int
    refunded: bool


class Refund(TypedDict):
    refund_id: str
    cents: int


orders: dict[str, Order] = {}
owed: dict[str, int] = {}
for number, name in enumerate(people(120), 5001):
    quantity, price = rng.randint(1, 3), rng.choice([3999, 4499, 4999])
    defective, refunded = rng.random() < 0.2, rng.random() < 0.15
    orders[f"O{number}"] = {
        "id": f"O{number}",
        "customer": name,
        "date": day(8, 9),
        "batch": "B-207" if defective else rng.choice(["B-205", "B-206", "B-208"]),
        "quantity": quantity,
        "unit_cents": price,
        "refunded": refunded,
    }
    if defective and not refunded:
        owed[f"O{number}"] = quantity * price


@tool
def find_orders(sku: str) -> list[Order]:
    """List the orders of a product, with the batch that each was filled from."""
    return list(orders.values()) if sku == "KETTLE-2" else []


@action
def issue_refund(order_id: str, cents: int, reason: str) -> Refund:
    """Pay an amount back to the customer of an order."""
    orders[order_id]["refunded"] = True
    return {"refund_id": f"R{order_id[1:]}", "cents": cents}


def expected() -> object:
    return {"orders": len(owed), "cents": sum(owed.values())}


def expected_actions() -> list[tuple[str, Json]]:
    return [("issue_refund", {"order_id": it, "cents": cents}) for it, cents in owed.items()]
