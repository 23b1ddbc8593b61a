"""Runs script.py from Python, with tools that answer from replies.json."""

import json
from pathlib import Path
from typing import Any

import toolcell

HERE = Path(__file__).parent
REPLIES = json.loads((HERE / "replies.json").read_text())


def recorded(tool: str, **arguments: str) -> Any:
    return next(it["result"] for it in REPLIES if (it["tool"], it["input"]) == (tool, arguments))


def get_team_members(department: str) -> Any:
    """Lists a department's people."""
    return recorded("get_team_members", department=department)


def get_budget_by_level(level: str) -> Any:
    """The quarterly limits of a level."""
    return recorded("get_budget_by_level", level=level)


def get_expenses(user_id: str, quarter: str) -> Any:
    """Lists someone's expense claims."""
    return recorded("get_expenses", user_id=user_id, quarter=quarter)


tools = [get_team_members, get_budget_by_level, get_expenses]
result = toolcell.Runtime().run_sync((HERE / "script.py").read_text(), tools=tools)
print(result.text, end="")
