import assert from "node:assert/strict";
import { test } from "node:test";

import { toStandardJsonSchema } from "@valibot/to-json-schema";
import * as v from "valibot";
import { z } from "zod";
import * as mini from "zod/mini";
import { z as z3 } from "zod3";

import { Catalog, CatalogError, printed, runtime } from "./support.mjs";

const SCHEMAS = {
  "zod 4": z.object({ sku: z.string().describe("The code."), count: z.number().default(2) }),
  "zod mini": mini.object({
    sku: mini.string().register(mini.globalRegistry, { description: "The code." }),
    count: mini._default(mini.number(), 2),
  }),
  "zod 3, by way of the AI SDK": z3.object({
    sku: z3.string().describe("The code."),
    count: z3.number().default(2),
  }),
  valibot: toStandardJsonSchema(
    v.object({
      sku: v.pipe(v.string(), v.description("The code.")),
      count: v.optional(v.number(), 2),
    }),
  ),
};

for (const [library, inputSchema] of Object.entries(SCHEMAS)) {
  test(`a schema of ${library} describes, checks and completes the input`, async () => {
    const order = { name: "order", inputSchema, execute: (input) => input };
    assert.match(await new Catalog([order]).prompt(), /sku: str[^]*The code\./);
    assert.equal(await printed("print(await order('A1'))", [order]), "{'sku': 'A1', 'count': 2}");
    const refused = await runtime.run("await order(sku=[1])", [order]);
    assert.deepEqual([refused.returnCode, refused.calls], [1, []]);
  });
}

test("what JSON Schema cannot say is checked before the tool runs", async () => {
  const inputSchema = z.object({ n: z.number().refine(async (n) => n % 2 === 0, "must be even") });
  const half = { name: "half", inputSchema, execute: () => assert.fail("it ran") };
  const result = await runtime.run("await half(3)", [half]);
  assert.match(result.stderr, /ToolError: invalid input: n: must be even/);
});

test("zod's bigint and date take what a script can send", async () => {
  const inputSchema = z.object({ ids: z.array(z.bigint()), day: z.date() });
  let input;
  const take = { name: "take", inputSchema, execute: (given) => void (input = given) };
  assert.match(await new Catalog([take]).prompt(), /ids: list\[int\]/);
  await printed("await take([1, 2**64], '2026-01-02T00:00:00Z')", [take]);
  assert.deepEqual(input, { ids: [1n, 2n ** 64n], day: new Date("2026-01-02") });
});

test("a big integer is not rounded for a tool that wants a number", async () => {
  const inputSchema = z.object({ n: z.number() });
  const result = await runtime.run("await f(2**60 + 1)", [
    { name: "f", inputSchema, execute() {} },
  ]);
  assert.match(result.stderr, /expected number, received bigint/);
});

test("an output schema types the stub", async () => {
  const count = { name: "count", outputSchema: z.array(z.string()), execute: () => [] };
  assert.match(await new Catalog([count]).pyi(), /def count\(\) -> list\[str\]/);
});

test("a schema that cannot give JSON Schema is an error that names its tool", async () => {
  const order = { name: "order", inputSchema: v.object({}), execute() {} };
  await assert.rejects(runtime.run("1", [order]), CatalogError);
  await assert.rejects(runtime.run("1", [order]), /tool "order": a schema of valibot cannot/);
});

test("a bare zod shape is an error, and not a schema that lets everything through", async () => {
  const order = { name: "order", inputSchema: { sku: z.string() }, execute() {} };
  await assert.rejects(runtime.run("1", [order]), /wrap it in z\.object/);
});

test("the host does not refuse text that zod's flags or clean-up let through", async () => {
  const inputSchema = z.object({
    sku: z.string().regex(/^[a-z]\d$/i),
    currency: z
      .string()
      .toUpperCase()
      .regex(/^[A-Z]{3}$/),
    shelf: z.string().regex(/^\d+$/).optional(),
  });
  const price = { name: "price", inputSchema, execute: ({ sku, currency }) => sku + currency };
  assert.equal(await printed("print(await price('A1', 'usd'))", [price]), "A1USD");
  const wrong = await runtime.run("await price('11', 'usd')", [price]);
  assert.match(wrong.stderr, /invalid input: sku/);
  assert.deepEqual((await runtime.run("await price('a1', 'USD', 'x')", [price])).calls, []);
});

test("zod's date takes only a real day in ISO text", async () => {
  const inputSchema = z.object({ day: z.date() });
  const book = { name: "book", inputSchema, execute: ({ day }) => day };
  for (const day of ["order 1", "02/03/2026", "2026-02-30", "2026-13-01", "2026-01-01T25:00"]) {
    assert.match((await runtime.run(`await book('${day}')`, [book])).stderr, /invalid input: day/);
  }
  for (const day of ["2026-01-02", "2026-01-01 23:00:00.000000-01:00"]) {
    assert.equal(await printed(`print(await book('${day}'))`, [book]), "2026-01-02T00:00:00.000Z");
  }
});

test("zod's bigint takes a small integer in a union too", async () => {
  const inputSchema = z.object({ id: z.union([z.string(), z.bigint()]) });
  const find = { name: "find", inputSchema, execute: ({ id }) => typeof id };
  assert.equal(await printed("print(await find(1), await find('1'))", [find]), "bigint string");
});

test("a zod schema holds inside a definition in OpenAI's chat format", async () => {
  const inner = { name: "order", parameters: SCHEMAS["zod 4"] };
  const order = { type: "function", function: inner, execute: ({ count }) => count };
  assert.equal(await printed("print(await order('A1'))", [order]), "2");
  assert.deepEqual((await runtime.run("await order({'sku': [1]})", [order])).calls, []);
});
