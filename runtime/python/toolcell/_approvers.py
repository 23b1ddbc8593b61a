"""Asks an approver."""

from ._callables import name_of
from ._driver import Approver, Decision
from ._functions import call_back
from ._native import Call


async def decide(approve: Approver | None, call: Call) -> Decision:
    if approve is None:
        return Decision(False, "nobody")
    answer = await call_back(approve, call)
    by = str(answer.by) if isinstance(answer, Decision) else name_of(approve)
    return Decision(bool(answer), by)
