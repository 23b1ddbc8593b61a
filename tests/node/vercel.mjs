// Lets the Vercel AI SDK run one turn against the gateway, and prints its answer and the calls that it ran.
import { createAnthropic } from "@ai-sdk/anthropic";
import { generateText, jsonSchema, stepCountIs, streamText, tool } from "ai";

const [url, model, stream] = process.argv.slice(2);
const anthropic = createAnthropic({ baseURL: `${url}/v1`, apiKey: "test-key" });
const ran = [];
const stock = tool({
  description: "Counts an item.",
  inputSchema: jsonSchema({ type: "object", properties: { sku: { type: "string" } } }),
  providerOptions: { anthropic: { allowedCallers: ["code_execution_20260120"] } },
  execute: async ({ sku }) => {
    ran.push(sku);
    return "14";
  },
});
const result = await (stream === "true" ? streamText : generateText)({
  model: anthropic(model),
  prompt: "Go.",
  tools: { code_execution: anthropic.tools.codeExecution_20260120(), stock },
  stopWhen: stepCountIs(10),
  maxRetries: 0,
});
console.log(JSON.stringify([await result.text, ran]));
