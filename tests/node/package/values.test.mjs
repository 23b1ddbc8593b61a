import assert from "node:assert/strict";
import { test } from "node:test";

import { Runtime, echo, printed, runtime, takingX } from "./support.mjs";

const giving = (value) => [takingX("get", () => value)];
const reprOf = (value) => printed("print(ascii(await get()))", giving(value));

/** What a tool gets for this Python expression, which must also be what `value` has. */
async function sent(expression) {
  let input;
  const take = takingX("take", ({ x }) => void (input = x));
  const result = await runtime.run(`v = ${expression}\nawait take(x=v)\nv`, [take]);
  assert.equal(result.stderr, "");
  assert.deepEqual([result.value, result.calls[0].input.x], [input, input]);
  return input;
}

test("big integers cross exactly, both ways", async () => {
  const expected = [2 ** 53 - 1, 2n ** 53n, 2n ** 53n + 1n, -(10n ** 40n) - 1n, 1e300, 0.1 + 0.2];
  const expression = "[2**53 - 1, 2**53, 2**53 + 1, -10**40 - 1, 1e300, 0.1 + 0.2]";
  assert.deepEqual(await sent(expression), expected);
  assert.equal(await sent("2**64"), 2n ** 64n);
  assert.equal(await printed(`print(await get() == ${expression})`, giving(expected)), "True");
  assert.equal(await reprOf({ id: 5n }), "{'id': 5}");
  assert.equal(await printed("print(await echo(7**900) == 7**900)", [echo]), "True");
});

test("digits in text stay text", async () => {
  const text = 'id "12345678901234567890", \\';
  assert.deepEqual(await sent(`[${JSON.stringify(text)}, {}, [], True]`), [text, {}, [], true]);
});

test("a number past 2**53 arrives as the float that it is", async () => {
  assert.equal(
    await printed("x = await get()\nprint(x == 2**60, x)", giving(2 ** 60)),
    "True 1.152921504606847e+18",
  );
});

test("JavaScript's own types become the nearest JSON", async () => {
  class Point {
    x = 1;
    move = () => {};
  }
  const shared = { a: 1 };
  const cases = [
    [undefined, "None"],
    [{ gone: undefined, holes: [undefined, , 1] }, "{'holes': [None, None, 1]}"],
    [new Date(0), "'1970-01-01T00:00:00.000Z'"],
    [
      new Map([
        [2, "b"],
        ["a", new Set([1n])],
      ]),
      "{'2': 'b', 'a': [1]}",
    ],
    [new Point(), "{'x': 1}"],
    [new Float64Array([0.5]), "[0.5]"],
    [{ url: new URL("file:///a"), toJSON: undefined }, "{'url': 'file:///a'}"],
    [{ toJSON: () => 2n ** 64n }, "18446744073709551616"],
    [[shared, shared, 1n], "[{'a': 1}, {'a': 1}, 1]"],
    ["\ud83d", "'\\ud83d'"],
    [["\ud83d", "😀"], "['\\ud83d', '\\U0001f600']"],
    [JSON.parse('{"__proto__": 1}'), "{'__proto__': 1}"],
  ];
  for (const [value, repr] of cases) assert.equal(await reprOf(value), repr);
});

test("a value with no JSON form fails the call, whose outcome is still ok", async () => {
  const cycle = { items: [] };
  cycle.items.push(cycle);
  const cases = [
    [{ a: [NaN] }, /NaN or an infinity/],
    [Infinity, /NaN or an infinity/],
    [cycle, /refers to itself/],
    [new Date("never"), /invalid Date/],
    [Buffer.from("a"), /bytes/],
    [[Promise.resolve(1)], /of the type Promise/],
    [new Error("returned"), /of the type Error/],
    [() => 1, /a function/],
    [new Map([[{}, 1]]), /keys are not text/],
    [new Map().set(1, "a").set("1", "b"), /both as text and as a number/],
    [[...Array(100_000).fill(1), NaN], /NaN or an infinity/],
    [[...Array(500_000).fill(1), NaN], /NaN or an infinity/],
  ];
  for (const [value, message] of cases) {
    const result = await runtime.run("await get()", giving(value));
    assert.match(result.stderr, /ToolError: .*cannot be written as JSON/);
    assert.match(result.stderr, message);
    assert.equal(result.calls[0].outcome, "ok");
  }
});

test("a script cannot choose an object's prototype", async () => {
  for (const number of ["1", "2**64"]) {
    const input = await sent(`{"__proto__": {"admin": ${number}}, "constructor": 1}`);
    assert.deepEqual(Object.keys(input), ["__proto__", "constructor"]);
    assert.equal(input.admin, undefined);
  }
});

test("half a surrogate pair in the code means its escape", async () => {
  assert.equal(await printed("print(ascii('\ud83d'), len('😀'))"), "'\\ud83d' 1");
});

test("large values cross whole, both ways", async () => {
  const row = (id) => ({ id, big: 2n ** 70n + BigInt(id), tags: ["é\\", '"'], at: null });
  const rows = Array.from({ length: 10_000 }, (_, id) => row(id));
  const text = `a${"😀".repeat(200_000)}`;
  for (const value of [rows, text, { text }]) {
    let input;
    const take = takingX("take", ({ x }) => void (input = x));
    const result = await runtime.run("await take(x=await get())", [take, ...giving(value)]);
    assert.deepEqual(input, value);
    assert.deepEqual(result.calls[1].input.x, value);
  }
});

test("large text is text under every convention, and keeps half a surrogate pair", async () => {
  const [code, text] = ["print(ascii((await get())[-2:]))", "x".repeat(300_000)];
  assert.equal(await printed(code, giving(text), { convention: "hosted" }), "'xx'");
  assert.equal(await printed(code, giving(`${text}\ud83d`)), "'x\\ud83d'");
});

test("a result past the policy's limit is refused", async () => {
  const small = new Runtime({ policy: { limits: { resultMib: 1 } } });
  const result = await small.run("await get()", giving("x".repeat(2 << 20)));
  assert.match(result.stderr, /returned 2097152 bytes/);

  let doubling = ["x".repeat(100_000)];
  for (let level = 0; level < 25; level++) doubling = [doubling, doubling];
  assert.match((await small.run("await get()", giving(doubling))).stderr, /far past the limit/);
});
