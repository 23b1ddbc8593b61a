"""Brings the interpreter to the state that sessions start from, as far as the engines share it."""

import atexit
import builtins
import gc
import itertools
import json
import marshal
import sys
import weakref
from typing import Any

from . import (
    advice,
    calls,
    cell,
    errors,
    host,
    loop,
    namesakes,
    rules,
    runner,
    streams,
    tracebacks,
    values,
)

# Exercises the paths that every script takes, so that the interpreter has specialised them.
_WARM_UP = (
    "rows = await asyncio.gather(tool(a=1), tool('b'))\nrows.append(await tool({'c': [2.5]}))\n"
)


def install(loops: loop.Loops, engine_advice: advice.Adviser) -> None:
    runner.install(loops)
    advice.for_engine = engine_advice
    namesakes.install()
    streams.install()
    tracebacks.install()
    _let_loads_pass_parsed_values()
    vars(builtins).update(
        ToolError=errors.ToolError, search_tools=calls.search_tools, tools=calls.MODULE
    )
    sys.modules["tools"] = calls.MODULE
    sys.set_int_max_str_digits(0)  # The CPU limit already bounds what this guards against.
    gc.set_threshold(20_000)  # Parsing a result makes many containers and no cycles.


def _let_loads_pass_parsed_values() -> None:
    """Models trained on results that are text call `json.loads` on them."""
    parse = json.loads

    def loads(s: Any, **options: Any) -> Any:
        if isinstance(s, dict | list) and calls.convention != "hosted":
            return s
        return parse(s, **options)

    loads.__doc__ = parse.__doc__
    json.loads = loads


def warm_up() -> None:
    """Runs cells against a stand-in for the host."""
    answers: list[bytes] = []
    unanswered: list[int] = []
    numbers = itertools.count()
    bodies = {"json": b'{"id": [1, "a"]}', "marshal": marshal.dumps({"id": 1})}

    def write(channel: int, request: bytes) -> int:
        if request.startswith(b"call"):
            unanswered.append(next(numbers))
            answers.append(b"[true,%d]" % unanswered[-1])
        elif request.startswith(b"screen"):
            answers.append(b"false")
        else:
            kinds = list(zip(unanswered, itertools.cycle(bodies), strict=False))
            heads = [(number, kind, len(bodies[kind])) for number, kind in kinds]
            answers.append(values.encode(heads).encode())
            answers.extend(bodies[kind] for _, kind in kinds)
            unanswered.clear()
        return len(answers[0])

    real = {name: vars(host)[name] for name in ("write", "read")}
    vars(host).update(write=write, read=lambda channel, size: answers.pop(0))
    # Exit handlers run at each cell's end, so the libraries' own must not: the session goes on.
    atexit._clear()
    weakref.finalize._registered_with_atexit = True  # type: ignore[attr-defined]
    for code in [_WARM_UP, "total = 1 + 1", "print(end='')", "[1, {'a': 2}]"] * 40:
        cell.new_namespace()
        answers.append(code.encode())
        outcome = cell.run(len(code), "values", ["tool"], False, rules.FORGIVING)
        assert outcome.startswith("done\n0\n"), outcome
    vars(host).update(real)
    calls.keep_only([])
    cell.new_namespace()
