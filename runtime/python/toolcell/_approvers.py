"""Asks an approver."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeAlias

from ._callables import name_of
from ._functions import call_back
from ._native import Call


@dataclass(frozen=True)
class Decision:
    """An approver's yes or no, with who gave it, for the audit trail."""

    approved: bool
    by: str

    def __bool__(self) -> bool:
        return bool(self.approved)


Approver: TypeAlias = Callable[[Call], bool | Decision | Awaitable[bool | Decision]]


async def decide(approve: Approver | None, call: Call) -> Decision:
    if approve is None:
        return Decision(False, "nobody")
    answer = await call_back(approve, call)
    by = str(answer.by) if isinstance(answer, Decision) else name_of(approve)
    return Decision(bool(answer), by)
