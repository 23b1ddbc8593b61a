"""One small lookup with one tool."""

from typing import TypedDict

from samples import day
from taskkit import rng, tool

PROMPT = 'When will order O-1042 arrive? Reply in JSON: {"arrives": date}'
SEARCHES = ["order delivery date"]


class Delivery(TypedDict):
    status: str
    carrier: str
    arrives: str


arrivals = {f"O-{number}": day(10, 11) for number in range(1000, 1100)}
carrier = rng.choice(["Northline", "Swiftpost"])


@tool
def track_order(order_id: str) -> Delivery:
    """Get the shipping status and expected delivery date of an order."""
    return {"status": "in transit", "carrier": carrier, "arrives": arrivals[order_id]}


def expected() -> object:
    return {"arrives": arrivals["O-1042"]}
