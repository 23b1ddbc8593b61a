"""Copies a meeting's transcript to a CRM record. Called directly, the model writes it all out."""

from typing import TypedDict

from samples import people
from taskkit import Json, action, rng, tool

PROMPT = """Attach the transcript of meeting MT-31, unchanged, to CRM account A-8 as a note.
Reply in JSON: {"note": id}"""
SEARCHES = ["meeting transcript", "attach a note to an account"]


class Note(TypedDict):
    note: str


OPENINGS = ["I think we should", "We agreed to", "Next week we can", "It would help to"]
STEPS = ["review", "postpone", "price", "test", "document"]
TOPICS = ["the pilot in Lyon", "single sign-on", "the data import", "the support plan"]
speakers = people(4)
transcripts = {
    "MT-31": "\n".join(
        f"{rng.choice(speakers)}: {rng.choice(OPENINGS)} {rng.choice(STEPS)} {rng.choice(TOPICS)}."
        for _ in range(150)
    )
}
note = f"N-{rng.randint(1000, 9999)}"


@tool
def get_transcript(meeting_id: str) -> str:
    """Get the transcript of a recorded meeting."""
    return transcripts[meeting_id]


@action
def add_note(account_id: str, text: str) -> Note:
    """Attach a note to an account in the CRM."""
    return {"note": note}


def expected() -> object:
    return {"note": note}


def expected_actions() -> list[tuple[str, Json]]:
    return [("add_note", {"account_id": "A-8", "text": transcripts["MT-31"]})]
