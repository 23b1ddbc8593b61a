// An agent of the Vercel AI SDK whose model writes one script in place of many tool calls.
//
//     npm install toolcell ai @ai-sdk/anthropic zod
//     ANTHROPIC_API_KEY=... node vercel_agent.mjs
import { anthropic } from "@ai-sdk/anthropic";
import { generateText, stepCountIs, tool } from "ai";
import { aiCodeTool } from "toolcell";
import { z } from "zod";

const stock = { A1: 7, B2: 0, C3: 0 };
const tools = {
  get_stock: tool({
    description: "Units on hand.",
    inputSchema: z.object({ sku: z.string() }),
    execute: async ({ sku }) => stock[sku],
  }),
  reorder: tool({
    description: "Orders more units.",
    inputSchema: z.object({ sku: z.string(), units: z.int().positive() }),
    needsApproval: true,
    execute: async ({ sku, units }) => `ordered ${units} of ${sku}`,
  }),
};

const { text } = await generateText({
  model: anthropic("claude-sonnet-5-6"),
  tools: { run_python: await aiCodeTool(tools, { approve: (call) => call.input.units <= 50 }) },
  stopWhen: stepCountIs(10),
  prompt: "Order 20 units of each of A1, B2 and C3 that is out of stock.",
});
console.log(text);
