import dataclasses
import datetime
import decimal
import enum
import inspect
import uuid

import tools
from tools import echo as imported


@dataclasses.dataclass
class Point:
    x: int
    seen: datetime.date


class Colour(enum.Enum):
    RED = "red"


sent = [
    Point(1, datetime.date(2026, 1, 2)),
    {3, 1, 2},
    (4,),
    Colour.RED,
    uuid.UUID(int=0),
    range(2),
    {"k": 1}.keys(),
]
assert await echo(sent) == [
    {"x": 1, "seen": "2026-01-02"},
    [1, 2, 3],
    [4],
    "red",
    str(uuid.UUID(int=0)),
    [0, 1],
    ["k"],
]
assert await echo([decimal.Decimal("19.99"), "é"]) == [19.99, "é"]
assert await echo(7**6000) == 7**6000

circular = []
circular.append(circular)
for unsendable in (
    circular,
    float("nan"),
    decimal.Decimal("Infinity"),
    object(),
    "\ud83d",
    {1: 1, "1": 2},
):
    try:
        await echo(x=unsendable)
    except ToolError as error:
        assert isinstance(error, TypeError) and isinstance(error, ValueError)
    else:
        raise AssertionError(unsendable)

assert json.loads(await echo([1])) == [1]
assert await imported(1) == await tools.echo(1) == await globals()["ec" + "ho"](1) == 1
assert not hasattr(tools, "ask_user") and "refund" in dir(tools)
assert inspect.iscoroutinefunction(refund) and "Refunds an order." in refund.__doc__
assert list(inspect.signature(refund).parameters) == ["order"]
assert [hit["name"] for hit in await search_tools("refund an order")] == ["refund"]
