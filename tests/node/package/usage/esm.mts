// Only type-checked. Each `@ts-expect-error` fails the check if its line is accepted.
import { type LanguageModel, generateText, tool as aiTool } from "ai";
import * as ai7 from "ai7";
import { Busy, Catalog, Runtime, type Tool, aiCodeTool, inspect, tool } from "toolcell";
import { z } from "zod";

const runtime = new Runtime({ policy: { extends: "strict", limits: { cpuSeconds: 1 } } });
const stock = {
  name: "stock",
  description: "Units on hand.",
  inputSchema: { type: "object", properties: { sku: { type: "string" } } },
  execute: async (input: { sku: string }) => input.sku.length,
};
const order = tool({
  name: "order",
  inputSchema: z.object({ units: z.number() }),
  needsApproval: ({ units }) => units > 10,
  execute(input, { call, signal }) {
    // @ts-expect-error: the schema has no such field
    input.price;
    return [input.units.toFixed(), call.id, signal.aborted];
  },
});
const annotated: Tool<{ n: bigint }> = { name: "n", execute: ({ n }) => n + 1n };

const result = await runtime.run(
  "print(1)",
  [stock, order, annotated, { name: "inline", execute: (input, { call }) => [input, call.id] }],
  {
    signal: AbortSignal.timeout(1000),
    approve: (call) => ({ approved: !call.input.x, by: "ada" }),
  },
);
const summary: [string, number, string | undefined] = [
  result.text,
  result.returnCode,
  result.calls[0]?.outcome,
];
// @ts-expect-error: the code is text
await runtime.run(summary);
// @ts-expect-error: there is no such engine
new Runtime({ engine: "docker" });
// @ts-expect-error: the name is returnCode
result.return_code;

const weather = { name: "weather", input_schema: { type: "object" } };
const catalog = new Catalog([stock, weather], { handler: (call) => call.replyText("rain") });
(await catalog.codeTool("openai")).function.description.trim();
(await catalog.search("rain", { limit: 1 })).map((hit) => hit.definition);

using session = runtime.session(catalog, { onOutput: (_, text) => process.stdout.write(text) });
const step = await session.start("await weather()");
await session.resume(step.calls.map((call) => call.reply(1)));
// @ts-expect-error: a call is not a reply
await session.resume(step.calls);
const saved = await session.checkpoint();
(await inspect(saved)).cells.map((cell) => cell.code);
await (await runtime.restore(saved, catalog)).session.finish().catch((it) => it instanceof Busy);

declare const model: LanguageModel;
const echo = aiTool({ inputSchema: z.object({ x: z.string() }), execute: async ({ x }) => x });
const tools = { run_python: await aiCodeTool({ echo }, { runtime }) };
const { staticToolResults } = await generateText({ model, prompt: "Go.", tools });
staticToolResults.map(({ input, output }) => input.code.trim() + output.trim());

declare const model7: ai7.LanguageModel;
const request = { model: model7, prompt: "Go.", tools };
await ai7.generateText(request);
await ai7.generateText({ ...request, toolsContext: { run_python: { user: "ada" } } });
