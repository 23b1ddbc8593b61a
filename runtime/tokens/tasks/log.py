"""Server errors in a 10 MB log. The baseline greps for them, and never reads the whole file."""

import re
from typing import Annotated

from taskkit import rng, tool

PROMPT = """In api.log, how many requests ended in a 5xx status, how many distinct customers did
that affect, and which path failed most often?
Reply in JSON: {"errors": n, "customers": n, "worst_path": ...}"""
SEARCHES = ["read or search a log file"]

PATHS = ["/v1/orders", "/v1/cart", "/v1/search", "/v1/login", "/v1/invoices", "/v1/profile"]
LINES = 125_000
worst_path = rng.choice(PATHS)
failures = {
    line: (rng.choice([*PATHS, worst_path, worst_path]), rng.randrange(4096))
    for line in rng.sample(range(LINES), rng.randint(550, 650))
}


def entry(line: int) -> str:
    noise = rng.getrandbits(30)
    path, customer = failures.get(line) or (PATHS[noise % 6], noise >> 18)
    status = 500 + noise % 4 if line in failures else 404 if noise % 53 == 0 else 200
    second = line * 86_400 // LINES
    time = f"2025-10-03T{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}Z"
    return (
        f"{time} GET {path} status={status} customer=c{customer} ms={noise % 900} req={noise:08x}"
    )


logs = {"api.log": "\n".join(map(entry, range(LINES)))}


@tool
def read_log(name: str) -> str:
    """Return a whole log file, which may be many megabytes. A line looks like:
    2025-10-03T08:15:02Z GET /v1/cart status=200 customer=c17 ms=41 req=03fa9c1e"""
    return logs[name]


@tool
def grep_log(name: str, pattern: Annotated[str, "A regular expression."]) -> str:
    """Return the lines of a log file that match a pattern."""
    return "\n".join(filter(re.compile(pattern).search, logs[name].splitlines()))


def expected() -> object:
    customers = {customer for _, customer in failures.values()}
    return {"errors": len(failures), "customers": len(customers), "worst_path": worst_path}
