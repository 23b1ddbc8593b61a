"""Loads one task, serves its tools and judges a run. It has a sandbox that no model can reach."""

import ast
import json
import math
import re
import runpy
from pathlib import Path
from typing import Any

import taskkit

_task: dict[str, Any] = {}
_actions_made: list[tuple[str, Any]] = []


def serve() -> None:
    """Answers the harness's request. Files carry both, since printed output is capped."""
    verb, arguments = json.loads(Path(".request").read_text(encoding="utf-8"))
    answer = globals()[verb](*arguments)
    Path(".response").write_text(_compact(answer), encoding="utf-8")


def load(file: str, seed: int, size: int | None) -> dict[str, Any]:
    taskkit.rng.seed(seed)
    taskkit.requested_size = size
    _task.update(runpy.run_path(file, run_name="task"))
    for name in ("PROMPT", "SEARCHES", "expected"):
        if name not in _task:
            raise SystemExit(f"{file} does not define {name}")
    return {
        "summary": (_task["__doc__"] or "").strip().partition("\n")[0],
        "prompt": _task["PROMPT"],
        "searches": _task["SEARCHES"],
        "tools": list(taskkit.definitions.values()),
        "actions": sorted(taskkit.actions),
    }


def call(*calls: tuple[str, dict[str, Any]]) -> list[dict[str, Any]]:
    return [_call_one(name, arguments) for name, arguments in calls]


def _call_one(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    function = _task.get(re.sub(r"\W", "_", name))
    if function is None:
        return {"text": f"{name} is unavailable", "failed": True}
    try:
        result = function(**arguments)
    except Exception as error:
        return {"text": f"{type(error).__name__}: {error}", "failed": True}
    if function.__name__ in taskkit.actions:
        _actions_made.append((name, arguments))
    return {"text": result if isinstance(result, str) else _compact(result), "failed": False}


def guess_wrong(script: str) -> str | None:
    """The script as by a model that expects the first result it parses to be under a key."""
    parsing = [
        (node.end_lineno or 1, node.end_col_offset or 0)
        for node in ast.walk(ast.parse(script))
        if isinstance(node, ast.Call) and ast.unparse(node).startswith("json.loads(await ")
    ]
    if not parsing:
        return None
    line, column = min(parsing)
    lines = script.encode().split(b"\n")
    lines[line - 1] = lines[line - 1][:column] + b'["results"]' + lines[line - 1][column:]
    return b"\n".join(lines).decode()


def judge(reply: str) -> str | None:
    """What is wrong with the run that ended in `reply`, if anything."""
    unexpected = _actions_made.copy()
    for name, arguments in _task.get("expected_actions", list)():
        made = next((it for it in unexpected if _matches([name, arguments], it)), None)
        if made is None:
            return f"no call of {name} with {_compact(arguments):.200}"
        unexpected.remove(made)
    if unexpected:
        return f"an unwanted call of {unexpected[0][0]} with {_compact(unexpected[0][1]):.200}"
    expected = _task["expected"]()
    if not _matches(expected, _last_json(reply)):
        return f"answered {reply.strip() or 'nothing':.200} instead of {_compact(expected):.200}"
    return None


def _last_json(reply: str) -> Any:
    """Models put their JSON in fences and after prose, whatever they are asked."""
    try:
        return json.loads(reply)
    except ValueError:
        pass
    found, end = None, 0
    for opening in re.finditer(r"[{\[]", reply):
        if opening.start() >= end:
            try:
                found, end = json.JSONDecoder().raw_decode(reply, opening.start())
            except ValueError:
                continue
    return found


def _matches(expected: Any, actual: Any) -> bool:
    """Equal as JSON, except that an object may have further keys."""
    match expected, actual:
        case dict(), dict():
            return all(key in actual and _matches(it, actual[key]) for key, it in expected.items())
        case ((list() | tuple()), (list() | tuple())):
            pairs = zip(expected, actual, strict=False)
            return len(expected) == len(actual) and all(_matches(*pair) for pair in pairs)
        case (bool(), _) | (_, bool()):
            return expected is actual
        case ((int() | float()), float()) | (float(), int()):
            return math.isclose(expected, actual, rel_tol=1e-9)
    return bool(expected == actual)


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
