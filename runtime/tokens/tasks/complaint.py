"""Three small steps, each of which the model must read before it can choose the next."""

from typing import Literal, TypedDict

from taskkit import Json, action, rng, tool

PROMPT = """Handle customer message M-9. If the parcel is lost, send a replacement; if it is only
late, send a voucher. Reply in JSON: {"case": id}"""
SEARCHES = ["read a customer message, trace a parcel, send a replacement or voucher"]


class Case(TypedDict):
    case: str


order = f"O-{rng.randint(1000, 9999)}"
case = f"CS-{rng.randint(100, 999)}"
lost = rng.random() < 0.5
messages = {
    "M-9": f"Hello, I ordered a desk lamp two weeks ago (the confirmation says {order}) and have "
    "heard nothing since. It was meant as a present. Could you find out what happened?"
}
notes = {
    order: "The depot searched twice and has written the parcel off."
    if lost
    else "Held up by a storm. The parcel is at the local depot and goes out tomorrow."
}


@tool
def read_message(message_id: str) -> str:
    """Get the text of a customer's message."""
    return messages[message_id]


@tool
def trace_parcel(order_id: str) -> str:
    """Get the carrier's latest note on the parcel of an order, in free text."""
    return notes[order_id]


@action
def compensate(order_id: str, remedy: Literal["replacement", "voucher"]) -> Case:
    """Send the customer of an order a replacement or a voucher."""
    return {"case": case}


def expected() -> object:
    return {"case": case}


def expected_actions() -> list[tuple[str, Json]]:
    return [("compensate", {"order_id": order, "remedy": "replacement" if lost else "voucher"})]
