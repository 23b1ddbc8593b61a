// Holds one conversation with the gateway in three ways, and prints the replies as JSON.
import Anthropic from "@anthropic-ai/sdk";

const client = new Anthropic({ baseURL: process.argv[2], apiKey: "test-key", maxRetries: 0 });
const input_schema = { type: "object", properties: { key: { type: "string" } } };
const results = { stock: "21", weather: "sunny" };
const request = {
  model: "m",
  max_tokens: 1000,
  messages: [{ role: "user", content: "Go." }],
  tools: [
    { type: "code_execution_20260120", name: "code_execution" },
    { type: "tool_search_tool_bm25_20251119", name: "tool_search_tool_bm25" },
    { name: "weather", input_schema },
    { name: "stock", input_schema, defer_loading: true, allowed_callers: ["code_execution_20260120"] },
  ],
};

async function converse(send) {
  const messages = [...request.messages];
  const replies = [];
  for (;;) {
    const reply = await send({ ...request, messages, container: replies.at(-1)?.container?.id });
    replies.push(reply);
    if (reply.stop_reason !== "tool_use") return replies;
    const answers = reply.content
      .filter((block) => block.type === "tool_use")
      .map((call) => ({ type: "tool_result", tool_use_id: call.id, content: results[call.name] }));
    messages.push({ role: "assistant", content: reply.content }, { role: "user", content: answers });
  }
}

const runnable = (tool) => (tool.type ? tool : { ...tool, parse: (input) => input, run: () => results[tool.name] });
const runner = client.beta.messages.toolRunner({ ...request, tools: request.tools.map(runnable) });
const runs = {
  create: await converse((body) => client.messages.create(body)),
  stream: await converse((body) => client.messages.stream(body).finalMessage()),
  runner: (await runner.runUntilDone()).content.at(-1).text,
};

const varies = new Set(["id", "tool_id", "tool_use_id", "expires_at"]);
console.log(JSON.stringify(runs, (key, value) => (varies.has(key) ? "?" : (value ?? undefined))));
