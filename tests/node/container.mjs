// Charts an upload and runs a skill in one container, and prints the replies and the downloads as JSON.
// Between the two it prints `restart`, and waits for a line.
import { once } from "node:events";
import Anthropic from "@anthropic-ai/sdk";

const [baseURL, way, sales, skillFiles] = process.argv.slice(2);
// A retry replaces a connection that the restart has closed.
const client = new Anthropic({ baseURL, apiKey: "test-key", maxRetries: 1 });
const file = await client.files.upload({ file: new File([sales], "sales.csv") });
const skill = await client.skills.create({
  files: Object.entries(JSON.parse(skillFiles)).map(([path, text]) => new File([text], path)),
});
const tools = [
  { type: "code_execution_20260120", name: "code_execution" },
  { name: "lookup", input_schema: { type: "object" }, allowed_callers: ["code_execution_20260120"] },
];
const messages = [];
const replies = [];

async function say(content) {
  messages.push({ role: "user", content });
  const skills = [{ type: "custom", skill_id: skill.id, version: "latest" }];
  const container = { id: replies.at(-1)?.container.id, skills };
  const body = { model: "m", max_tokens: 1000, tools, messages, container };
  const reply = await (way === "whole" ? client.messages.create(body) : client.messages.stream(body).finalMessage());
  messages.push({ role: "assistant", content: reply.content });
  replies.push(reply);
  return reply;
}

const paused = await say([
  { type: "text", text: "Chart this." },
  { type: "container_upload", file_id: file.id },
]);
const charted = await say([{ type: "tool_result", tool_use_id: paused.content.at(-1).id, content: "7" }]);
console.log("restart");
await once(process.stdin, "data");
await say("Now pack them.");

const files = {};
const result = charted.content.find((block) => block.type === "bash_code_execution_tool_result");
for (const { file_id } of result.content.content) {
  const { filename } = await client.files.retrieveMetadata(file_id);
  const download = await client.files.download(file_id);
  files[filename] = Buffer.from(await download.arrayBuffer()).toString("base64");
}
console.log(JSON.stringify({ replies, files }));
