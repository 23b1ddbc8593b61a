// Runs the budget example from Node, with the recorded replies in place of real tools.
import { readFileSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";

import { Catalog, Runtime } from "toolcell";

const read = (name) => readFileSync(new URL(name, import.meta.url), "utf8");
const replies = JSON.parse(read("replies.json"));

function handler(call) {
  const matches = ({ tool, input }) => tool === call.name && isDeepStrictEqual(input, call.input);
  return replies.find(matches).result;
}

const tools = Catalog.fromJson(read("tools.json"), { handler });
const result = await new Runtime().run(read("script.py"), tools);
process.stdout.write(result.text);
process.exitCode = result.returnCode;
