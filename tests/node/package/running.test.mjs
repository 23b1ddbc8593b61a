import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { getEventListeners, once } from "node:events";
import { describe, test } from "node:test";
import { inspect } from "node:util";

import { ENGINES, Runtime, echo, hanging, printed, runtime, takingX } from "./support.mjs";

for (const settings of ENGINES) {
  describe(settings.engine, () => {
    const runtime = new Runtime(settings);

    test("a result has the output, the value and the calls", async () => {
      const code = "print(await echo(7))\n{'a': [1, None]}";
      const result = await runtime.run(code, [echo], { id: "cell_1" });
      const { stdout, stderr, returnCode, limit, value, text, calls } = result;
      assert.deepEqual([stdout, stderr, returnCode, limit], ["7\n", "", 0, null]);
      assert.deepEqual(value, { a: [1, null] });
      assert.match(text, /^7\n.*'a'/);
      const [{ name, input, outcome, caller }] = calls;
      assert.deepEqual([name, input, outcome, caller.toolId], ["echo", { x: 7 }, "ok", "cell_1"]);
      assert.match(inspect(result), /calls: \[\s+Call/);
      assert.deepEqual(structuredClone(result).calls[0].input, { x: 7 });
      assert.equal(result.usage.resultBytes, 1);
    });

    test("the calls of a batch run at once", async () => {
      const waiting = [];
      const meet = takingX("meet", ({ x }) => {
        return new Promise((resolve) => {
          if (waiting.push(() => resolve(x)) === 3) for (const go of waiting.reverse()) go();
        });
      });
      const result = await runtime.run("await asyncio.gather(meet(1), meet(2), meet(3))", [meet]);
      assert.deepEqual(result.value, [1, 2, 3]);
    });

    test("output arrives before the call that follows it, and while the script computes", async () => {
      const events = [];
      const note = takingX("note", () => void events.push("call"));
      const abort = new AbortController();
      const onOutput = (stream, text) => {
        events.push(`${stream} ${text}`);
        if (stream === "stderr") abort.abort();
      };
      const code = `
import sys
sys.stdout.write("one\\n")
await note()
sys.stderr.write("two\\n")
while True: pass`;
      const running = runtime.run(code, [note], { onOutput, signal: abort.signal });
      await assert.rejects(running, { name: "AbortError" });
      assert.deepEqual(events, ["stdout one\n", "call", "stderr two\n"]);
    });

    test("an abort stops the script and its tools, and the session goes on", async () => {
      const { tool, started } = hanging("wait");
      const session = runtime.session([tool]);
      await session.run("kept = 1");
      const abort = new AbortController();
      const running = session.run("kept = 2\nawait wait()", undefined, { signal: abort.signal });
      const { signal } = await started;
      abort.abort(new Error("the user left"));
      await assert.rejects(running, /the user left/);
      assert.ok(signal.aborted);
      assert.equal((await session.run("kept")).value, 1);
      session.close();
    });
  });
}

test("a script's fault is a result", async () => {
  const result = await runtime.run("1 / 0");
  assert.equal(result.returnCode, 1);
  assert.match(result.text, /ZeroDivisionError/);
});

test("what a tool throws is a ToolError with only its message", async () => {
  const code = "try:\n    await bad()\nexcept ToolError as error:\n    print(error)";
  const cases = [
    [new RangeError("no such order"), "no such order"],
    ["plain text", "plain text"],
    [new TypeError(), "TypeError"],
    [undefined, "undefined"],
    [Object.create(null), "an error with no message"],
  ];
  for (const [thrown, message] of cases) {
    const execute = () => {
      throw thrown;
    };
    assert.equal(await printed(code, [{ name: "bad", execute }]), message);
  }
});

test("a tool gets its call, its own `this` and the caller's async context", async () => {
  const storage = new AsyncLocalStorage();
  class Who {
    name = "who";
    #secret = "mine";
    execute(_, { call }) {
      return [call.id, this.#secret, storage.getStore()];
    }
  }
  const code = "await asyncio.sleep(0.01)\nresult = await who()\nresult";
  const runAs = (user) => storage.run(user, () => runtime.run(code, [new Who()]));
  const [ada, bob] = await Promise.all([runAs("ada"), runAs("bob")]);
  assert.deepEqual(ada.value, [ada.calls[0].id, "mine", "ada"]);
  assert.deepEqual(bob.value, [bob.calls[0].id, "mine", "bob"]);
});

test("a copy of a tool's context has its signal", async () => {
  let copy;
  const wait = takingX("wait", (_, context) => new Promise(() => (copy = { ...context })));
  await runtime.run("await asyncio.wait_for(wait(), 0.2)", [{ ...wait, readOnly: true }]);
  assert.equal(copy.signal.aborted, true);
});

test("tools with equal definitions keep their own functions", async () => {
  for (const answer of [1, 2]) {
    assert.equal(await printed("print(await get())", [takingX("get", () => answer)]), `${answer}`);
  }
});

test("a call that expires aborts its tool", async () => {
  const { tool, started } = hanging("wait", { readOnly: true });
  const hasty = new Runtime({ policy: { limits: { callSeconds: 0.05 } } });
  const result = await hasty.run("await wait()", [tool]);
  assert.match(result.stderr, /TimeoutError/);
  assert.equal((await started).signal.reason.name, "TimeoutError");
  assert.equal(result.calls[0].outcome, "unknown");
});

test("a tool is aborted when the script stops waiting for it", async () => {
  const { tool, started } = hanging("wait");
  const after = takingX("after", async () => {
    const { signal } = await started;
    if (!signal.aborted) await once(signal, "abort");
    return signal.reason.name;
  });
  const code = `
try:
    await asyncio.wait_for(wait(), 0.2)
except TimeoutError:
    print(await after())`;
  assert.equal(await printed(code, [tool, after]), "AbortError");
});

test("a write that is in flight at a failure gets time to end", async () => {
  const save = takingX("save", () => new Promise((resolve) => setTimeout(resolve, 50, "saved")));
  const bad = takingX("bad", () => Promise.reject(new Error("no")));
  const result = await runtime.run("await asyncio.gather(save(), bad())", [save, bad]);
  assert.deepEqual(
    result.calls.map(({ outcome }) => outcome),
    ["ok", "error"],
  );
});

test("a signal that is aborted already runs nothing", async () => {
  const events = [];
  const audited = new Runtime({ audit: (event) => void events.push(event) });
  const running = audited.run("await echo(1)", [echo], { signal: AbortSignal.abort() });
  await assert.rejects(running, { name: "AbortError" });
  assert.deepEqual(events, []);
});

test("runs that share a signal have one listener on it, and leave none", async () => {
  const { signal } = new AbortController();
  const count = takingX("count", () => getEventListeners(signal, "abort").length);
  const runs = Array.from({ length: 20 }, () => printed("print(await count())", count, { signal }));
  assert.deepEqual(new Set(await Promise.all(runs)), new Set(["1"]));
  assert.deepEqual(getEventListeners(signal, "abort"), []);
});

test("an error of onOutput stops the cell and reaches the caller", async () => {
  const onOutput = () => Promise.reject(new Error("the socket closed"));
  const running = runtime.run("print(1)\nwhile True: pass", [], { onOutput });
  await assert.rejects(running, /the socket closed/);
});

test("an abort does not wait for onOutput", async () => {
  for (const code of ["print(1)", "await echo(1)\nprint(1)"]) {
    const abort = new AbortController();
    const onOutput = () => new Promise(() => abort.abort());
    const running = runtime.run(code, [echo], { onOutput, signal: abort.signal });
    await assert.rejects(running, { name: "AbortError" });
  }
});

test("a convention changes what scripts get", async () => {
  const code = "print(repr(await echo({'x': [1]})))";
  assert.equal(await printed(code, [echo], { convention: "hosted" }), "'[1]'");
  assert.equal(await printed("print(echo(2))", [echo], { convention: "blocking" }), "2");
});

test("many scripts run at once", async () => {
  const numbers = Array.from({ length: 100 }, (_, index) => index);
  const outputs = await Promise.all(numbers.map((n) => printed(`print(await echo(${n}))`, [echo])));
  assert.deepEqual(outputs.map(Number), numbers);
});

test("bad arguments get a clear error", async () => {
  await assert.rejects(runtime.run(7), /the code must be a string, not 7/);
  await assert.rejects(runtime.run("1", [() => 1]), /a tool is an object with a name/);
  await assert.rejects(runtime.run("1", [], { aprove: () => true }), /unknown option 'aprove'/);
  await assert.rejects(runtime.run("1", [], { approve: true }), /approve must be a function/);
  await assert.rejects(runtime.run("1", [], { signal: {} }), /signal must be an AbortSignal/);
  await assert.rejects(runtime.run("1", [], { convention: "x" }), TypeError);
  assert.throws(() => new Runtime({ engine: "docker" }), /"wasm" or "native", not "docker"/);
  assert.throws(() => new Runtime({ polcy: "strict" }), /unknown option 'polcy'/);
  await assert.rejects(new Runtime({ preload: ["pandas"] }).run("1"), /for the native engine/);
});
