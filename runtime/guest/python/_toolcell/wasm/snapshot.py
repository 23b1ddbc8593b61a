"""Brings the interpreter to the state that every session starts from, during the bake."""

import gc
import importlib
import linecache
import os
import sys
import tempfile
import time

from .. import runner, startup
from . import heap, missing, packages, quick_json, stdlib, strftime
from .loop import OneLoop

# Importing these in a script costs nothing. The rest of the library is imported on demand.
_PRELOADED = """
    __future__ _strptime abc argparse array base64 bisect calendar collections contextlib copy csv
    dataclasses datetime decimal difflib encodings.ascii encodings.cp1252 encodings.latin_1
    encodings.utf_8_sig enum fnmatch fractions functools glob gzip hashlib heapq hmac html
    html.parser io itertools logging math operator pathlib pickle pprint queue random re secrets
    shutil sqlite3 statistics string struct textwrap tomllib typing unicodedata urllib.parse uuid
    warnings xml.etree.ElementTree zipfile zoneinfo
"""


def prepare() -> None:
    stdlib.install()
    for name in _PRELOADED.split():
        importlib.import_module(name)
    quick_json.install()
    loops = OneLoop()
    startup.install(loops, packages.advice_for)
    runner.watch_generators(loops.current())
    missing.install()
    time.strftime = strftime.strftime

    startup.warm_up()
    _forget_the_bake()
    packages.install()
    gc.collect()
    heap.list_lasting_objects()
    gc.collect()  # It empties CPython's lists of free objects.
    heap.fill_small_gaps()
    gc.freeze()  # A collection would write to every page of the image that holds an object.


def _forget_the_bake() -> None:
    os.environ.clear()
    sys.path[:] = [""]
    sys.path_importer_cache.clear()
    linecache.clearcache()
    tempfile.tempdir = "/tmp"
