"""Brings the interpreter to the state that every session starts from, during the bake."""

import atexit
import builtins
import gc
import importlib
import itertools
import json
import linecache
import marshal
import os
import sys
import tempfile
import time
import weakref
from typing import Any

from . import calls, cell, errors, host, missing, runner, stdlib, streams, strftime, tracebacks

# Importing these in a script costs nothing. The rest of the library is imported on demand.
_PRELOADED = """
    __future__ _strptime abc argparse array base64 bisect calendar collections contextlib copy csv
    dataclasses datetime decimal difflib encodings.ascii encodings.cp1252 encodings.latin_1
    encodings.utf_8_sig enum fnmatch fractions functools glob gzip hashlib heapq hmac html
    html.parser io itertools logging math operator pathlib pickle pprint queue random re secrets
    shutil sqlite3 statistics string struct textwrap tomllib typing unicodedata urllib.parse uuid
    warnings xml.etree.ElementTree zipfile zoneinfo
"""

# Exercises the paths that every script takes, so that the interpreter has specialised them.
_WARM_UP = (
    "rows = await asyncio.gather(tool(a=1), tool('b'))\nrows.append(await tool({'c': [2.5]}))\n"
)


def prepare() -> None:
    stdlib.install()
    for name in _PRELOADED.split():
        importlib.import_module(name)
    runner.install()
    missing.install()
    streams.install()
    tracebacks.install()
    time.strftime = strftime.strftime
    _let_loads_pass_parsed_values()
    vars(builtins).update(
        ToolError=errors.ToolError, search_tools=calls.search_tools, tools=calls.MODULE
    )
    sys.modules["tools"] = calls.MODULE
    sys.set_int_max_str_digits(0)  # The CPU limit already bounds what this guards against.

    _warm_up()
    _forget_the_bake()
    gc.collect()
    gc.freeze()  # A collection would write to every page of the image that holds an object.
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


def _warm_up() -> None:
    """Runs cells against a stand-in for the host."""
    answers: list[bytes] = []
    unanswered: list[int] = []
    numbers = itertools.count()
    bodies = {"json": b'{"id": [1, "a"]}', "marshal": marshal.dumps({"id": 1})}

    def write(door: int, request: bytes) -> int:
        if request.startswith(b"call"):
            unanswered.append(next(numbers))
            answers.append(b"[true,%d]" % unanswered[-1])
        else:
            kinds = list(zip(unanswered, itertools.cycle(bodies), strict=False))
            answers.append(json.dumps([(n, kind, len(bodies[kind])) for n, kind in kinds]).encode())
            answers.extend(bodies[kind] for _, kind in kinds)
            unanswered.clear()
        return len(answers[0])

    vars(host).update(write=write, read=lambda door, size: answers.pop(0))
    for code in [_WARM_UP, "total = 1 + 1"] * 40:
        cell.new_namespace()
        answers.append(code.encode())
        outcome = cell.run(len(code), "values", ["tool"], False)
        assert outcome == (0, ""), outcome
    vars(host).update(write=os.write, read=os.read)
    calls.keep_only([])
    cell.new_namespace()


def _forget_the_bake() -> None:
    # Exit handlers run at each cell's end, so the library's own must not: the session goes on.
    atexit._clear()
    weakref.finalize._registered_with_atexit = True  # type: ignore[attr-defined]
    os.environ.clear()
    sys.path[:] = [""]
    sys.path_importer_cache.clear()
    linecache.clearcache()
    tempfile.tempdir = "/tmp"
