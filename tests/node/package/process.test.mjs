// The package as a guest in someone's process. Turns of the event loop are counted, and not timed.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createRequire } from "node:module";
import { availableParallelism } from "node:os";
import { test } from "node:test";
import { Worker } from "node:worker_threads";

import {
  Catalog,
  ENGINES,
  ENTRY,
  Runtime,
  echo,
  printed,
  run,
  runtime,
  takingX,
} from "./support.mjs";

const PRELUDE = `const { Catalog, Runtime } = require(${JSON.stringify(ENTRY)});`;

/** Calls `each` in every turn of the event loop, until `work` is done. */
async function atEachTurn(each, work) {
  let next = setImmediate(function again() {
    each();
    next = setImmediate(again);
  });
  try {
    return await work();
  } finally {
    clearImmediate(next);
  }
}

/** Stops a script that never ends, which only a turn of the event loop can do. */
async function assertStoppable(work) {
  const signal = AbortSignal.timeout(100);
  await assert.rejects(work(signal), { name: "TimeoutError" });
}

test("import and require give one instance", () => {
  assert.equal(createRequire(import.meta.url)(ENTRY).Runtime, Runtime);
});

test("the event loop runs beside a busy script, endless calls and endless runs", async () => {
  const patient = new Runtime({ policy: { limits: { calls: 10 ** 9, cpuSeconds: 3600 } } });
  await patient.ready();
  await assertStoppable((signal) => patient.run("while True: pass", [], { signal }));
  await assertStoppable((signal) => patient.run("while True: await echo(1)", [echo], { signal }));
  await assertStoppable(async (signal) => {
    for (;;) await patient.run("1", [], { signal });
  });
});

test("runs that start or go on together do not share one turn of the event loop", async () => {
  let turn = 0;
  const turns = { cell: [], outcome: [] };
  // Each of these outlasts a turn, and is a part of the step that writes it.
  const audit = ({ event }) => {
    turns[event]?.push(turn);
    for (const end = performance.now() + 3; turns[event] && performance.now() < end;);
  };
  const audited = await new Runtime({ audit }).ready();
  const waiting = [];
  const meet = takingX("meet", () => {
    return new Promise((resolve) => {
      if (waiting.push(resolve) === 20) for (const go of waiting) go();
    });
  });
  const tools = await new Catalog([meet]).ready();
  await atEachTurn(
    () => turn++,
    () => Promise.all(Array.from({ length: 20 }, () => audited.run("await meet()", tools))),
  );
  for (const [event, seen] of Object.entries(turns)) {
    assert.ok(new Set(seen).size > 10, `${event}: ${seen}`);
  }
});

test("the event loop runs while a large result is written", async () => {
  let turn = 0;
  const seen = new Set();
  const row = { toJSON: () => seen.add(turn) && { text: "x".repeat(100) } };
  const tools = [takingX("get", () => Array(100_000).fill(row))];
  const length = await atEachTurn(
    () => turn++,
    () => printed("print(len(await get()))", tools),
  );
  assert.equal(length, "100000");
  assert.ok(seen.size > 1);
});

test("the event loop runs while a large catalog is read", async () => {
  let turn = 0;
  const seen = new Set();
  const tools = Array.from({ length: 9000 }, (_, index) => ({
    ...takingX(`tool_${index}`, () => index),
    get description() {
      return seen.add(turn) && `Gives the number ${index}.`;
    },
  }));
  const catalog = await atEachTurn(
    () => turn++,
    () => new Catalog(tools).ready(),
  );
  assert.ok(seen.size > 1);
  assert.equal(await printed("print(await tool_8999())", catalog), "8999");
  assert.equal((await catalog.tools()).length, 9000);
});

for (const settings of ENGINES) {
  test(`a process ends when it is idle and not before, on ${settings.engine}`, async () => {
    const code = `${PRELUDE}
      const runtime = new Runtime({ ...${JSON.stringify(settings)}, audit() {} });
      new Runtime();
      globalThis.paused = runtime.session([{ name: "wait", inputSchema: { type: "object" } }]);
      paused.start("await wait()")
        .then(() => runtime.run("await asyncio.sleep(0.2)\\nprint(sum(range(10**6)))"))
        .then((result) => process.stdout.write(result.stdout));`;
    const { stdout, stderr } = await run(process.execPath, ["-e", code]);
    assert.deepEqual([stdout, stderr], ["499999500000\n", ""]);
  });
}

test("a session keeps its audit function and its ranker from the garbage collector", async () => {
  const code = `${PRELUDE}
    const ranked = () => new Catalog([{ name: "found", execute() {} }], { ranker: () => ["found"] });
    (async () => {
      const saved = await new Runtime().session().checkpoint();
      const { session } = await new Runtime({ audit() {} }).restore(saved, ranked());
      await new Promise(setImmediate);
      gc();
      process.stdout.write((await session.run("print(await search_tools('anything'))")).text);
    })();`;
  const { stdout } = await run(process.execPath, ["--expose-gc", "-e", code]);
  assert.match(stdout, /def found/);
});

test("worker threads run scripts, each with its own tools", async () => {
  const code = `${PRELUDE}
    const { parentPort, workerData } = require("node:worker_threads");
    new Runtime()
      .run("await asyncio.sleep(0.01)\\nawait get()", [{ name: "get", execute: () => workerData }])
      .then((result) => parentPort.postMessage(result));`;
  const inWorker = (workerData) => once(new Worker(code, { eval: true, workerData }), "message");
  const results = await Promise.all([1, 2, 3].map(inWorker));
  assert.deepEqual(
    results.map(([result]) => result.value),
    [1, 2, 3],
  );
});

test("workers that are terminated in mid-script hold up none of the library's threads", async () => {
  const code = `${PRELUDE}
    const audit = ({ event }) => {
      if (event !== "cell") return;
      require("node:worker_threads").parentPort.postMessage("asked");
      for (;;);
    };
    // Large code starts on one of the library's threads, which then waits for the audit function.
    new Runtime({ audit }).run("#".repeat(200_000));`;
  for (let count = 0; count <= availableParallelism(); count++) {
    const worker = new Worker(code, { eval: true });
    await once(worker, "message");
    await worker.terminate();
  }
  assert.equal(await printed("for _ in range(10**6): pass\nprint('alive')"), "alive");
});

test("Node's own WebAssembly still traps", async () => {
  await runtime.run("1");
  // One page of memory, and a function that reads past it.
  const hex =
    "0061736d010000000105016000017f030201000503010001070501016600000a09010700417f2802000b";
  const { instance } = await WebAssembly.instantiate(Buffer.from(hex, "hex"));
  assert.throws(() => instance.exports.f(), WebAssembly.RuntimeError);
});
