import assert from "node:assert/strict";
import { test } from "node:test";

import { Catalog, CatalogError, SearchError, echo, printed, runtime, takingX } from "./support.mjs";

const schema = { type: "object", properties: { city: { type: "string" } } };
const refund = takingX("orders.refund", () => ({ refunded: 1 }), {
  description: "Refunds an order.",
  deferLoading: true,
});

test("functions, catalogs and definitions of every format mix", async () => {
  const definitions = [
    { name: "anthropic", input_schema: schema },
    { name: "mcp", inputSchema: schema, annotations: { readOnlyHint: true } },
    { type: "function", function: { name: "chat", parameters: schema } },
    { type: "function", name: "responses", parameters: schema },
  ];
  const handler = (call) => (call.name === "mcp" ? call.replyJson("1.0") : call.name);
  const tools = [echo, new Catalog(definitions, { handler })];
  const code =
    "print(await echo(1), await anthropic(), await mcp(), await chat(), await responses())";
  assert.equal(await printed(code, tools), "1 anthropic 1.0 chat responses");
  const result = await runtime.run("await mcp()", { tools: definitions });
  assert.match(result.stderr, /the host has no implementation of mcp/);
});

test("the hints inside a definition in OpenAI's chat format hold", async () => {
  const inner = { name: "look", parameters: schema, annotations: { readOnlyHint: true } };
  const policy = { rules: [{ hints: { readOnly: false }, allow: false }] };
  const catalog = new Catalog([{ type: "function", function: inner }, echo], { policy });
  assert.deepEqual(
    (await catalog.tools()).map(({ name }) => name),
    ["look"],
  );
});

test("one function's callers do not bear on another's", async () => {
  const forCode = takingX("a", () => 1, { allowedCallers: ["code_execution_20260120"] });
  const direct = takingX("b", () => 2, { allowedCallers: ["direct"] });
  assert.equal(await printed("print(await a(), await echo(3))", [forCode, direct, echo]), "1 3");
  assert.deepEqual((await runtime.run("await b()", [forCode, direct])).calls, []);
});

test("it gives a model its prompt, in each API's shape", async () => {
  const catalog = new Catalog([echo, refund]);
  const prompt = await catalog.prompt();
  assert.match(prompt, /def echo/);
  assert.doesNotMatch(prompt, /Refunds an order/);
  assert.equal((await catalog.codeTool()).description, prompt);
  assert.deepEqual((await catalog.codeTool("openai")).function.parameters.required, ["code"]);
  assert.equal((await catalog.codeTool("openai-responses")).name, "run_python");
  assert.equal((await catalog.get("orders.refund")).description, "Refunds an order.");
  assert.equal(await catalog.get("missing"), undefined);
});

test("a search finds deferred tools, and what they have returned", async () => {
  const catalog = new Catalog([echo, refund]);
  await printed("await orders_refund(1)", catalog);
  const [hit] = await catalog.search("refund an order", { limit: 1 });
  assert.deepEqual([hit.name, hit.pythonName], ["orders.refund", "orders_refund"]);
  assert.match(hit.definition, /refunded/);
  assert.deepEqual(Object.keys(await catalog.outputSchemas()), ["orders.refund"]);
  assert.deepEqual(await new Catalog([echo, refund]).outputSchemas(), {});
  assert.equal((await catalog.search("^ec", { regex: true }))[0].name, "echo");
  await assert.rejects(catalog.search("(", { regex: true }), SearchError);
});

test("an async ranker serves the host's searches and the script's", async () => {
  const ranker = async (query, tools) => {
    if (query === "broken") throw new Error("no embeddings");
    return tools.map(({ name }) => name).filter((name) => name !== "echo");
  };
  const catalog = new Catalog([echo, refund], { ranker });
  assert.equal((await catalog.search("money back"))[0].name, "orders.refund");
  const code = "print(await search_tools('money back'))";
  assert.match(await printed(code, [catalog, takingX("other", () => 1)]), /orders_refund/);
  await assert.rejects(catalog.search("broken"), /no embeddings/);
});

test("a catalog's convention holds in a list that has it", async () => {
  const blocking = new Catalog([echo], { convention: "blocking" });
  assert.equal(await printed("print(echo(1))", [blocking, refund]), "1");
  const hosted = new Catalog([refund], { convention: "hosted" });
  await assert.rejects(runtime.run("1", [blocking, hosted]), /differ in convention/);
});

test("unusable definitions are errors, and doubtful ones warnings", async () => {
  await assert.rejects(new Catalog([echo, echo]).ready(), CatalogError);
  await assert.rejects(Catalog.fromJson("[{").ready(), CatalogError);
  await assert.rejects(new Catalog([{ name: "a", execute: 1 }]).ready(), /not a function/);
  const doubtful = {
    name: "a",
    inputSchema: { type: "object", properties: { x: { type: "str" } } },
  };
  assert.equal((await new Catalog([doubtful]).warnings()).length, 1);
});
