"""Functions as tools: schemas, arguments and results."""

import dataclasses
import datetime
import decimal
import enum
import functools
import gc
import threading
import types
import uuid
import weakref
from typing import Annotated, Literal, TypedDict

import pydantic
import pytest

import toolcell

from .support import echo, printed


class Colour(enum.Enum):
    RED = "red"


class Line(pydantic.BaseModel):
    sku: str
    unit_price: float = pydantic.Field(alias="unitPrice")


@dataclasses.dataclass
class Order:
    placed: datetime.date
    lines: list[Line]


def definition(function):
    [only] = toolcell.Catalog([function]).tools
    return only


def google(status: Literal["open", "paid"], limit: int = 10):
    """Lists orders.

    Newest first.

    Args:
        status: Which orders.
        limit: How many.

    Returns:
        Their ids.
    """


def sphinx(status: Literal["open", "paid"], limit: int = 10):
    """Lists orders.

    Newest first.

    :param status: Which orders.
    :param limit: How many.
    :returns: Their ids.
    """


def numpy(status: Literal["open", "paid"], limit: int = 10):
    """Lists orders.

    Newest first.

    Parameters
    ----------
    status : str
        Which orders.
    limit : int
        How many.

    Returns
    -------
    list
        Their ids.
    """


@pytest.mark.parametrize("function", [google, sphinx, numpy])
def test_hints_and_docstring_make_the_definition(function):
    tool = definition(function)
    assert tool["input_schema"] == {
        "type": "object",
        "properties": {
            "status": {"enum": ["open", "paid"], "type": "string", "description": "Which orders."},
            "limit": {"type": "integer", "default": 10, "description": "How many."},
        },
        "required": ["status"],
        "additionalProperties": False,
    }
    assert list(tool["input_schema"]["properties"]) == ["status", "limit"]
    assert tool["description"].startswith("Lists orders.\n\nNewest first.")
    assert "Their ids." in tool["description"]
    assert "How many." not in tool["description"]


@pytest.mark.parametrize(
    ("docstring", "description", "note"),
    [
        (
            "Gets.\n\nArgs:\n    n (int): One\n        line: more.\n\nPaged.\n\nNote:\n    Slow.",
            "Gets.\n\nPaged.\n\nNote:\n    Slow.",
            "One line: more.",
        ),
        ("Gets.\n\n:param int n: 個数\n:type n: int\n\nPaged.", "Gets.\n\nPaged.", "個数"),
        ("Gets.\n\nArgs:\n    n - not the usual form", None, None),
        ("Gets.\n\nArgs:\n    other: Not a parameter.", None, None),
    ],
)
def test_a_docstring_loses_nothing(docstring, description, note):
    def get(n: int): ...

    get.__doc__ = docstring
    tool = definition(get)
    assert tool["description"] == (description or docstring)
    assert tool["input_schema"]["properties"]["n"].get("description") == note


async def test_generators_give_lists_and_do_not_block_the_loop(runtime):
    def blocking():
        yield threading.current_thread() is threading.main_thread()

    async def waiting():
        yield 1

    code = "print(await blocking(), await waiting())"
    assert printed(await runtime.run(code, [blocking, waiting])) == "[False] [1]\n"


def test_the_return_type_reaches_the_prompt():
    def latest() -> Order: ...

    prompt = toolcell.Catalog([latest]).prompt()
    assert "unitPrice" in prompt
    assert "placed" in prompt


async def test_arguments_arrive_as_the_types_asked_for(runtime):
    seen = []

    def place(order: Order, colour: Colour, tags: set[str], at: "datetime.datetime | None" = None):
        seen.extend([order, colour, tags, at])

    code = """
from datetime import date, datetime
order = {"placed": date(2026, 1, 2), "lines": [{"sku": "A", "unitPrice": 2}]}
print(await place(order, "red", {"x"}, at=datetime(2026, 1, 2, 3, 4)))
"""
    assert printed(await runtime.run(code, tools=[place])) == "None\n"
    order = Order(datetime.date(2026, 1, 2), [Line(sku="A", unitPrice=2)])
    assert seen == [order, Colour.RED, {"x"}, datetime.datetime(2026, 1, 2, 3, 4)]


@pytest.mark.parametrize(
    ("value", "seen"),
    [
        (
            Order(datetime.date(2026, 1, 2), [Line(sku="A", unitPrice=2.5)]),
            {"placed": "2026-01-02", "lines": [{"sku": "A", "unitPrice": 2.5}]},
        ),
        (datetime.datetime(2026, 1, 2, 3, 4, 5), "2026-01-02T03:04:05"),
        (decimal.Decimal("1.10"), "1.10"),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        ((Colour.RED, {7}, range(2), {"k": 1}.keys()), ["red", [7], [0, 1], ["k"]]),
        (types.MappingProxyType({1: None}), {"1": None}),
        ('{"looks": "like JSON"}', '{"looks": "like JSON"}'),
        (["cut \ud83d", "日本"], ["cut \ud83d", "日本"]),
    ],
    ids=ascii,
)
async def test_results_serialise(runtime, value, seen):
    tool = toolcell.tool(lambda: value, name="get")
    assert printed(await runtime.run("print(ascii(await get()))", [tool])) == ascii(seen) + "\n"


async def test_values_cross_exactly(runtime):
    value = {"z": 10**40 + 1, "a": [0.1 + 0.2, 941.8299999999999, 1.0, 1e22, 5e-324, -0.0], "m": 1}
    seen = []

    async def typed(x: dict, big: int):
        seen.append(repr((x, big)))
        return x

    code = f"print(await typed({value!r}, -2**70))"
    assert printed(await runtime.run(code, [typed])) == f"{value}\n"
    assert seen == [repr((value, -(2**70)))]


CATCH = "try:\n    await broken()\nexcept ToolError as error:\n    print(error)"


@pytest.mark.parametrize(
    ("value", "cause"), [(object(), "type object"), ([float("nan")], "NaN"), (b"\xff", "utf-8")]
)
async def test_a_result_that_is_not_json_raises_in_the_script(runtime, value, cause):
    output = printed(await runtime.run(CATCH, [toolcell.tool(lambda: value, name="broken")]))
    assert "the result of broken cannot be written as JSON" in output
    assert cause in output


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (ValueError("no such order"), "no such order"),
        (KeyError("o1"), "KeyError: 'o1'"),
        (TimeoutError(), "TimeoutError"),
        (StopIteration(), "the function raised StopIteration"),
    ],
)
async def test_an_exception_is_a_tool_error(runtime, error, message):
    def broken():
        raise error

    assert printed(await runtime.run(CATCH, [broken])) == message + "\n"


async def test_bad_arguments_never_reach_the_function(runtime):
    def book(day: datetime.date, seats: Annotated[int, pydantic.Field(gt=0)] = 1):
        pytest.fail("it was called")

    by_schema = await runtime.run("await book('2026-01-02', seats=0)", [book])
    assert "`seats`" in by_schema.stderr
    assert by_schema.calls == []
    by_pydantic = await runtime.run("await book('tomorrow')", [book])
    assert "`day`" in by_pydantic.stderr
    assert "tomorrow" in by_pydantic.stderr


async def test_every_kind_of_parameter(runtime):
    log = []

    def awkward(a, /, json: int, *args, _schema="s", title=pydantic.Field(3), log=log, **rest: int):  # noqa: B008
        log.append((a, json, _schema, title, rest))

    printed(await runtime.run("await awkward(1, 2, other=4)", [awkward]))
    assert log == [(1, 2, "s", 3, {"other": 4})]


async def test_every_kind_of_callable(runtime):
    @dataclasses.dataclass
    class Shop:
        name: str

        def plain(self, n: int):
            return self.name * n

        @toolcell.tool(name="renamed")
        async def decorated(self, n: int):
            return self.name * n

        async def __call__(self, n: int):
            return self.name * n

    @functools.wraps(echo)
    def hidden(*args, **keywords):
        return echo(*args, **keywords)

    code = "print(await plain(1), await renamed(2), await Shop(3), await echo(4))"
    for name in "ab":
        shop = Shop(name)
        result = await runtime.run(code, [shop.plain, shop.decorated, shop, hidden])
        assert printed(result) == f"{name} {name * 2} {name * 3} 4\n"


async def test_a_script_cannot_replace_what_a_partial_fixed(runtime):
    async def orders(connection, status: str, user: str, **filters):
        return [status, user]

    mine = functools.partial(orders, object(), user="me")
    assert list(definition(mine)["input_schema"]["properties"]) == ["status"]
    assert printed(await runtime.run("print(await orders('open'))", [mine])) == "['open', 'me']\n"
    result = await runtime.run("print(await orders('open', user='you'))", [mine])
    assert result.stdout == ""
    assert "`user`" in result.stderr


def test_the_decorator_sets_the_definition_and_leaves_the_function_usable():
    @toolcell.tool(
        name="math.double",
        examples=[{"n": 2}],
        allowed_callers=["direct", "code_execution_20260120"],
        defer_loading=True,
        read_only=True,
    )
    def double(n: int) -> int:
        """Doubles."""
        return n * 2

    tool = definition(double)
    del tool["input_schema"]
    assert tool == {
        "name": "math.double",
        "description": "Doubles.",
        "output_schema": {"type": "integer"},
        "input_examples": [{"n": 2}],
        "defer_loading": True,
        "allowed_callers": ["direct", "code_execution_20260120"],
        "annotations": {"readOnlyHint": True, "destructiveHint": False},
    }
    assert double(4) == 8


def test_what_cannot_be_a_tool_is_named():
    def unresolved(order: "Missing"): ...  # noqa: F821
    def opaque(thing: types.ModuleType): ...
    def fine(n: int) -> "Missing": ...  # noqa: F821

    for tools, message in [
        ([unresolved], "unresolved cannot be a tool.*Missing"),
        ([opaque], "opaque cannot be a tool"),
        ([lambda: 1], "a lambda needs a name"),
        ([toolcell.tool(fine, examples=[{"n": "x"}])], r"input_examples\[0\]"),
        ([fine, fine], 'two tools are named "fine"'),
    ]:
        with pytest.raises(toolcell.CatalogError, match=message):
            toolcell.Catalog(tools)
    with pytest.raises(TypeError, match="no option 'nmae'"):
        toolcell.tool(nmae="x")
    with pytest.raises(TypeError, match="a tool is a function"):
        toolcell.Catalog("tools.json")


async def test_closures_of_one_function_stay_apart_and_are_freed(runtime):
    def make(user):
        def whoami():
            return user

        return whoami

    for user in ["ann", "bob"]:
        function = make(user)
        assert printed(await runtime.run("print(await whoami())", [function])) == user + "\n"
    reference = weakref.ref(function)
    del function
    gc.collect()
    assert reference() is None


async def test_a_list_that_changes_between_runs_is_read_again(runtime):
    tools = [echo]
    printed(await runtime.run("await echo(1)", tools))
    tools[0] = toolcell.tool(echo, name="other")
    assert "NameError" in (await runtime.run("await echo(1)", tools)).stderr


class Node(TypedDict):
    name: str
    children: "list[Node] | None"


async def test_a_typed_dict_from_typing_describes_input_and_result(runtime):
    def children(tree: Annotated[Node, "root"]) -> list[Node]:
        return tree["children"]

    assert "(tree: Node) -> list[Node" in toolcell.Catalog([children]).prompt()
    code = "print(await children(tree=dict(name='a', children=[dict(name='b', children=None)])))"
    result = await runtime.run(code + "\nawait children(tree={'name': 'a'})", tools=[children])
    assert result.stdout == "[{'name': 'b', 'children': None}]\n"
    assert "ToolArgumentError" in result.stderr


async def test_a_catalog_keeps_its_convention_and_ranker_in_a_mixed_list(runtime):
    def one() -> int:
        return 1

    def two() -> int:
        return 2

    blocking = toolcell.Catalog([one], convention="blocking", ranker=lambda query, tools: ["two"])
    assert (await runtime.run("print(one() + two())", tools=[blocking, two])).stdout == "3\n"
    assert toolcell.Catalog([blocking, two]).search("anything") == ["two"]
    with pytest.raises(toolcell.CatalogError, match="convention"):
        toolcell.Catalog([blocking, toolcell.Catalog([two], convention="hosted")])


async def test_a_wrong_reply_loses_no_right_one(runtime):
    session = runtime.session(tools=[{"name": "ask", "input_schema": {"type": "object"}}])
    step = await session.start("print(await ask())")
    with pytest.raises(TypeError, match="not None"):
        await session.resume([step.calls[0].reply(1), None])
    assert (await session.resume([])).result.stdout == "1\n"


async def test_a_default_may_be_a_number_that_json_lacks(runtime):
    def count_cheaper(limit: float = float("inf"), bounds: tuple[float, ...] = (float("nan"),)):
        return sum(price < limit for price in (5, 50, 500))

    code = "print(await count_cheaper(), await count_cheaper(10))"
    assert printed(await runtime.run(code, [count_cheaper])) == "3 1\n"
