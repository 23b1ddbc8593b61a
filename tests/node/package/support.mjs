import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { Runtime } from "../../../runtime/node/index.js";

export * from "../../../runtime/node/index.js";

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
export const ENTRY = join(ROOT, "runtime/node/index.js");
export const runtime = new Runtime();
export const run = promisify(execFile);

const python = process.env.TOOLCELL_TEST_PYTHON;
/** Each engine's settings. */
export const ENGINES = [{ engine: "wasm" }];
if (process.platform === "linux") ENGINES.push({ engine: "native", python });

/** A tool that takes one argument of any type, as `x`. */
export function takingX(name, execute, more = {}) {
  return { name, inputSchema: { type: "object", properties: { x: {} } }, execute, ...more };
}

export const echo = takingX("echo", async ({ x }) => x);

/** A tool that never answers. `started` gives the context of its first call. */
export function hanging(name, more) {
  let execute;
  const started = new Promise((resolve) => {
    execute = (_, context) => new Promise(() => resolve(context));
  });
  return { tool: takingX(name, execute, more), started };
}

/** The output of a script that must succeed. */
export async function printed(code, tools, options) {
  const result = await runtime.run(code, tools, options);
  assert.equal(result.returnCode, 0, result.stderr);
  return result.stdout.trimEnd();
}

export function scratchFolder(test) {
  const folder = mkdtempSync(join(tmpdir(), "toolcell-"));
  test.after(() => rmSync(folder, { recursive: true }));
  return folder;
}
