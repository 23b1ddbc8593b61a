// The code tool inside the real Vercel AI SDK, with its mock model.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import { dynamicTool, generateText, jsonSchema, stepCountIs, tool, zodSchema } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import * as ai7 from "ai7";
import { z } from "zod";

import { Runtime, aiCodeTool } from "./support.mjs";

const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };

/** Has a model send these scripts in one turn. Gives what it was told of the tool, and of each. */
async function converse(codeTool, scripts, options = {}, generate = generateText) {
  const calls = scripts.map((code, index) => ({
    type: "tool-call",
    toolCallId: `call_${index}`,
    toolName: "run_python",
    input: JSON.stringify({ code }),
  }));
  const turns = [
    { content: calls, finishReason: { unified: "tool-calls" }, usage, warnings: [] },
    {
      content: [{ type: "text", text: "Done." }],
      finishReason: { unified: "stop" },
      usage,
      warnings: [],
    },
  ];
  const model = new MockLanguageModelV3({ doGenerate: async () => turns.shift() });
  const tools = { run_python: codeTool };
  await generate({ model, tools, prompt: "Go.", stopWhen: stepCountIs(3), ...options });
  const [first, second] = model.doGenerateCalls;
  const outputs = second.prompt.at(-1).content.map(({ output }) => output.value);
  return { shown: first.tools[0], outputs };
}

function shop(needsApproval) {
  const ordered = [];
  const tools = {
    "get-stock": tool({
      description: "Units on hand.",
      inputSchema: z.object({ sku: z.string() }),
      execute: async ({ sku }) => {
        if (sku === "ZZ") throw new Error("no such product");
        return sku === "A1" ? 7 : 0;
      },
    }),
    order: tool({
      inputSchema: z.object({ units: z.number().default(1) }),
      needsApproval,
      execute: async ({ units }) => ordered.push(units),
    }),
  };
  return { ordered, tools };
}

test("a model finishes a task with one script", async () => {
  const script = "print([sku for sku in ['A1', 'B2'] if await get_stock(sku) == 0])";
  const { shown, outputs } = await converse(await aiCodeTool(shop().tools), [script]);
  assert.deepEqual(outputs, ["['B2']\n"]);
  assert.match(shown.description, /def get_stock\(sku: str\)[^]*Units on hand/);
  assert.deepEqual(shown.inputSchema.required, ["code"]);
});

test("a failing tool's message reaches the model", async () => {
  const { outputs } = await converse(await aiCodeTool(shop().tools), ["await get_stock('ZZ')"]);
  assert.match(outputs[0], /ToolError: no such product/);
});

test("needsApproval holds a call, and with no approver refuses it", async () => {
  const { ordered, tools } = shop(true);
  const { outputs } = await converse(await aiCodeTool(tools), ["await order(5)"]);
  assert.match(outputs[0], /needs approval, which was refused/);
  const approve = (call) => call.input.units < 10;
  await converse(await aiCodeTool(tools, { approve }), ["await order(6)\nawait order(60)"]);
  assert.deepEqual(ordered, [6]);
});

test("needsApproval as a function gets the parsed input and the conversation", async () => {
  const needsApproval = ({ units }, { messages, experimental_context: most }) =>
    messages.length !== 1 || !(units <= most);
  const { ordered, tools } = shop(needsApproval);
  const options = { experimental_context: 10 };
  await converse(await aiCodeTool(tools), ["await order()\nawait order(60)"], options);
  assert.deepEqual(ordered, [1]);
});

test("the runtime's policy holds", async () => {
  const { ordered, tools } = shop();
  const runtime = new Runtime({ policy: { rules: [{ tools: "order", allow: false }] } });
  const { shown } = await converse(await aiCodeTool(tools, { runtime }), ["await order(1)"]);
  assert.doesNotMatch(shown.description, /def order/);
  assert.deepEqual(ordered, []);
});

test("tools with the SDK's own schemas, and tools that stream, work", async () => {
  const properties = { n: { type: "integer" } };
  const validate = ({ n }) =>
    n > 0 ? { success: true, value: { n } } : { success: false, error: new Error("too small") };
  const tools = {
    count: tool({
      inputSchema: jsonSchema(async () => ({ type: "object", properties }), { validate }),
      async *execute({ n }) {
        yield "working";
        yield n + 1;
      },
    }),
    ping: dynamicTool({ inputSchema: () => jsonSchema({ type: "object" }), execute: () => "pong" }),
  };
  const scripts = ["print(await count(1), await ping())", "await count(0)"];
  const { outputs } = await converse(await aiCodeTool(tools), scripts);
  assert.equal(outputs[0], "2 pong\n");
  assert.match(outputs[1], /too small/);
});

test("a tool without execute is left out, with a warning", async () => {
  const warned = once(process, "warning");
  const tools = { ...shop().tools, ask_user: tool({ inputSchema: z.object({}) }) };
  assert.doesNotMatch((await aiCodeTool(tools)).description, /ask_user/);
  assert.match((await warned)[0].message, /ask_user has no execute/);
});

test("conversations that share the tool keep their own context", async () => {
  const who = tool({ inputSchema: z.object({}), execute: (_, it) => it.experimental_context });
  const codeTool = await aiCodeTool({ who });
  const script = "await asyncio.sleep(0.05)\nprint(await who())";
  const as = (user) => converse(codeTool, [script], { experimental_context: user });
  const [ada, bob] = await Promise.all([as("ada"), as("bob")]);
  assert.deepEqual([ada.outputs, bob.outputs], [["ada\n"], ["bob\n"]]);
});

test("variables are kept only if asked, and the model is told which", async () => {
  const scripts = ["x = 41", "print(x + 1)"];
  const fresh = await converse(await aiCodeTool({}), scripts);
  assert.match(fresh.outputs[1], /NameError/);
  assert.match(fresh.shown.description, /starts afresh/);
  const keeping = await aiCodeTool({}, { keepVariables: true });
  const kept = await converse(keeping, scripts);
  keeping.close();
  assert.equal(kept.outputs[1], "42\n");
  assert.match(kept.shown.description, /Variables persist/);
});

test("the SDK's abort reaches the tools", async () => {
  const abort = new AbortController();
  let signal;
  const execute = (_, { abortSignal }) => {
    signal = abortSignal;
    abort.abort();
    return new Promise(() => {});
  };
  const codeTool = await aiCodeTool({ wait: tool({ inputSchema: z.object({}), execute }) });
  await converse(codeTool, ["await wait()"], { abortSignal: abort.signal }).catch(() => {});
  assert.ok(signal.aborted);
});

test("a tool that is only for direct calls is kept from scripts", async () => {
  const { ordered, tools } = shop();
  tools.order.providerOptions = { anthropic: { allowedCallers: ["direct"] } };
  const scripts = ["await order(1)", "await get_stock('A1')"];
  const { shown, outputs } = await converse(await aiCodeTool(tools), scripts);
  assert.deepEqual([ordered, outputs[1].trim()], [[], "7"]);
  assert.doesNotMatch(shown.description, /def order/);
});

test("a tool set that was not awaited is an error, and not an empty one", async () => {
  await assert.rejects(aiCodeTool(Promise.resolve(shop().tools)), /a tool set is .* not Promise/);
});

test("on ai 7, a tool does not run with a context that breaks its contextSchema", async () => {
  const schema = z.object({ most: z.coerce.number() });
  for (const contextSchema of [schema, zodSchema(schema), () => zodSchema(schema)]) {
    const { ordered, tools } = shop(({ units }, { context }) => units > context.most);
    const execute = (_, { context }) => ordered.push(context);
    const codeTool = await aiCodeTool({ order: { ...tools.order, contextSchema, execute } });
    const order = (run_python) =>
      converse(codeTool, ["await order(60)"], { toolsContext: { run_python } }, ai7.generateText);
    assert.match((await order({ mots: 10 })).outputs[0], /does not fit this tool's contextSchema/);
    await order({ most: "100" });
    assert.deepEqual(ordered, [{ most: 100 }]);
  }
});

test("a description that needs a context is an error that names its tool", async () => {
  const order = { ...shop().tools.order, description: ({ context }) => context.shop };
  await assert.rejects(aiCodeTool({ order }), /tool "order": its description is read once/);
});

test("an abort does not wait for the scripts that are ahead of it", async () => {
  const codeTool = await aiCodeTool({}, { keepVariables: true });
  const first = codeTool.execute({ code: "await asyncio.sleep(2)" }).catch(() => {});
  const second = codeTool.execute({ code: "1" }, { abortSignal: AbortSignal.timeout(1) });
  assert.equal(await Promise.race([first, second.catch(({ name }) => name)]), "TimeoutError");
  codeTool.close();
});
