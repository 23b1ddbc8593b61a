"""Catalogs: loading, prompts and search."""

import json

import pytest

import toolcell

from .support import ECHO, echo, printed, python


def define(name, description, **more):
    return {"name": name, "description": description, "input_schema": {"type": "object"}, **more}


SHOP = [
    define("orders.refund", "Refunds an order.", defer_loading=True),
    define("list_orders", "Lists a customer's orders."),
    define("get_weather", "The forecast for a city."),
]


def test_search_gives_the_commands_names_with_their_definitions(tmp_path):
    hits = toolcell.Catalog(SHOP).search("refund an order")
    assert hits == ["orders.refund", "list_orders"]
    assert (hits[0].name, hits[0].python_name) == ("orders.refund", "orders_refund")
    assert "Refunds an order." in hits[0].definition

    (tmp_path / "tools.json").write_text(json.dumps(SHOP))
    command = ["-m", "toolcell", "search", "--tools", "tools.json", "--json", "refund an order"]
    assert json.loads(python(*command, cwd=tmp_path)) == hits


def test_search_by_pattern():
    catalog = toolcell.Catalog({"tools": SHOP})
    assert catalog.search("^GET_", regex=True) == ["get_weather"]
    assert len(catalog.search("order", limit=1)) == 1
    with pytest.raises(toolcell.SearchError):
        catalog.search("(", regex=True)


async def test_a_ranker_serves_the_host_and_scripts(runtime):
    def last(query, tools):
        return [tools[-1]["name"]]

    catalog = toolcell.Catalog(SHOP, ranker=last)
    assert catalog.search("refund") == ["get_weather"]
    code = "print([hit['name'] for hit in await search_tools('refund')])"
    assert printed(await runtime.run(code, catalog)) == "['get_weather']\n"
    fused = toolcell.Catalog(SHOP, ranker=last, fuse=True)
    assert set(fused.search("refund")) == {"get_weather", "orders.refund"}
    with pytest.raises(ZeroDivisionError):
        toolcell.Catalog(SHOP, ranker=lambda *_: 1 / 0).search("refund")


def test_the_prompt_follows_deferral_convention_and_policy():
    prompt = toolcell.Catalog(SHOP).prompt()
    assert "async def list_orders" in prompt
    assert "refund" not in prompt
    assert "async def" not in toolcell.Catalog(SHOP, convention="blocking").prompt()
    policy = toolcell.Policy.from_toml('[[rules]]\ntools = "list_*"\nallow = false')
    assert "list_orders" not in toolcell.Catalog(SHOP, policy=policy).prompt()


def test_the_code_tool_in_each_shape():
    catalog = toolcell.Catalog(SHOP)
    schema = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}
    named = {"name": "run_python", "description": catalog.prompt()}
    assert catalog.code_tool() == {**named, "input_schema": schema}
    function = {**named, "parameters": schema}
    assert catalog.code_tool("openai") == {"type": "function", "function": function}
    assert catalog.code_tool("openai-responses") == {
        "type": "function",
        "strict": False,
        **function,
    }


def test_sources_mix_and_keep_their_own_callers():
    opted_in = define("opted_in", "", allowed_callers=["code_execution_20260120"])
    from_file = toolcell.Catalog.from_json(b"\xef\xbb\xbf" + json.dumps(SHOP).encode())
    catalog = toolcell.Catalog([echo, opted_in, from_file, define("left_out", "")])
    assert (len(catalog), "left_out" in catalog, catalog.get("absent")) == (6, True, None)
    stubs = catalog.pyi()
    assert all(f"def {name}(" in stubs for name in ["echo", "opted_in", "list_orders"])
    assert "left_out" not in stubs


async def test_a_definition_that_is_edited_between_runs_is_read_again(runtime):
    tools = [dict(ECHO)]
    assert (await runtime.session(tools).start("await echo()")).calls
    tools[0]["name"] = "other"
    assert (await runtime.session(tools).start("await other()")).calls


@pytest.mark.parametrize(
    ("tool", "message"),
    [({"name": "bare"}, "has no .input_schema"), (define("odd", object()), "not JSON")],
)
def test_a_bad_definition_is_explained(tool, message):
    with pytest.raises(toolcell.CatalogError, match=message):
        toolcell.Catalog([tool])
