// What `npm pack` makes, installed outside the checkout.
import assert from "node:assert/strict";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { test } from "node:test";

import { ROOT, run, scratchFolder } from "./support.mjs";

const PLATFORM = `${process.platform}-${process.arch}`;
const PACKAGE = join(ROOT, "runtime/node");
const MODULES = join(ROOT, "tests/node/node_modules");
const { version } = JSON.parse(fs.readFileSync(join(PACKAGE, "package.json")));

/** A new project that has these packages. */
async function install(t, ...packages) {
  const cwd = scratchFolder(t);
  fs.writeFileSync(join(cwd, "package.json"), "{}");
  const options = ["--offline", "--no-audit", "--no-fund", "--cache", join(cwd, "npm-cache")];
  await run("npm", ["install", "--prefix", cwd, ...options, ...packages], { cwd });
  return cwd;
}

async function assertRunsBudgetExample(cwd) {
  fs.cpSync(join(ROOT, "examples/budget"), join(cwd, "budget"), { recursive: true });
  const env = { TOOLCELL_CACHE_DIR: join(cwd, "cache") };
  const { stdout } = await run(process.execPath, ["budget/run.mjs"], { cwd, env });
  assert.match(stdout, /^(Engineer \d+ \(\w+\) spent .*\n)+$/);
  assert.ok(!fs.existsSync(env.TOOLCELL_CACHE_DIR), "it compiled the interpreter");
}

/** A Messages API that sends one script, and then repeats its output. */
async function scriptedModel(request, response) {
  const [last] = (await json(request)).messages.at(-1).content;
  const code =
    "for sku in ['A1', 'B2']:\n    if not await get_stock(sku): print(await reorder(sku, 20))";
  const [block, stop_reason] =
    last.type === "tool_result"
      ? [{ type: "text", text: last.content }, "end_turn"]
      : [{ type: "tool_use", id: "toolu_1", name: "run_python", input: { code } }, "tool_use"];
  const usage = { input_tokens: 1, output_tokens: 1 };
  response.end(JSON.stringify({ type: "message", content: [block], stop_reason, usage }));
}

test("the tarball", async (t) => {
  const folder = scratchFolder(t);
  const library = join(PACKAGE, "native", PLATFORM, "toolcell.node");
  const env = { ...process.env, TOOLCELL_NODE_LIBRARY: library };
  await run("npm", ["pack", PACKAGE, "--pack-destination", folder], { cwd: folder, env });
  const tarball = join(folder, `toolcell-${version}.tgz`);
  const cwd = await install(t, tarball);

  await t.test("has the workspace's version and the licences", () => {
    assert.ok(
      fs.readFileSync(join(ROOT, "Cargo.toml"), "utf8").includes(`\nversion = "${version}"`),
    );
    assert.ok(fs.existsSync(join(cwd, "node_modules/toolcell/licenses/NOTICE.md")));
  });

  await t.test("runs the budget example with nothing in PATH", () => assertRunsBudgetExample(cwd));

  await t.test("says what to do about zod 3", async () => {
    const code = `
      const { z } = require(${JSON.stringify(join(MODULES, "zod3"))});
      const tool = { name: "a", inputSchema: z.object({}), execute() {} };
      new (require("toolcell").Catalog)([tool]).ready().catch((error) => console.log(error.message));`;
    const { stdout } = await run(process.execPath, ["-e", code], { cwd });
    assert.match(stdout, /zod 3 cannot give JSON Schema: import z from "zod\/v4"/);
  });

  await t.test("runs the examples of the README and docs/node.md", async () => {
    for (const name of ["ai", "ai7", "zod", "@ai-sdk", "@types"]) {
      fs.symlinkSync(join(MODULES, name), join(cwd, "node_modules", name));
    }
    for (const name of ["README.md", "docs/node.md"]) {
      const page = fs.readFileSync(join(ROOT, name), "utf8");
      const blocks = page.matchAll(/(?<!not run -->\n)```js\n(.*?)```/gs);
      const code = [...blocks].map(([, block]) => block).join("\n");
      const expected = [...code.matchAll(/\/\/ > (.*)/g)].map(([, line]) => line);
      assert.ok(expected.length);
      fs.writeFileSync(join(cwd, "docs.mjs"), code);
      const { stdout } = await run(process.execPath, ["docs.mjs"], { cwd });
      assert.deepEqual(stdout.split("\n").filter(Boolean), expected);
    }
  });

  await t.test("runs the AI SDK example", async (t) => {
    const server = createServer(scriptedModel).listen(0, "127.0.0.1");
    t.after(() => server.close());
    await once(server, "listening");
    const url = `http://127.0.0.1:${server.address().port}`;
    const env = { ANTHROPIC_API_KEY: "test-key", ANTHROPIC_BASE_URL: url };
    fs.copyFileSync(join(ROOT, "examples/vercel_agent.mjs"), join(cwd, "agent.mjs"));
    const { stdout } = await run(process.execPath, ["agent.mjs"], { cwd, env });
    assert.equal(stdout.trim(), "ordered 20 of B2");
  });

  await t.test("is typed for ESM and CommonJS", async () => {
    fs.cpSync(join(ROOT, "tests/node/package/usage"), cwd, { recursive: true });
    const options = ["--strict", "--noEmit", "--module", "nodenext", "--skipLibCheck"];
    const checking = run(join(MODULES, ".bin/tsc"), [...options, "esm.mts", "common.cts"], { cwd });
    await checking.catch(({ stdout }) => assert.fail(stdout));
  });

  await t.test("splits into packages for the registry", async (t) => {
    const output = join(folder, "split");
    await run(process.execPath, [join(PACKAGE, "scripts/split.js"), output, tarball]);
    const main = join(output, `toolcell-${version}.tgz`);
    const binaries = join(output, `toolcell-${version}-${PLATFORM}.tgz`);
    const alone = await install(t, main);
    const loading = run(process.execPath, ["-e", "require('toolcell')"], { cwd: alone });
    await assert.rejects(loading, /has no native module for/);
    await assertRunsBudgetExample(await install(t, main, `toolcell-${PLATFORM}@file:${binaries}`));
  });
});
