import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout } from "node:timers/promises";

import {
  CatalogError,
  CheckpointError,
  ENGINES,
  FileError,
  Runtime,
  SessionError,
  echo,
  hanging,
  inspect,
  runtime,
  takingX,
} from "./support.mjs";

const weather = {
  name: "weather",
  input_schema: { type: "object", properties: { city: { type: "string" } } },
};

for (const settings of ENGINES) {
  describe(settings.engine, () => {
    const runtime = new Runtime(settings);

    test("variables and files last from cell to cell", async () => {
      const session = runtime.session();
      const large = Buffer.alloc(1 << 20, "abc");
      await session.writeFile("large.bin", large);
      await session.writeFile("amounts.txt", "3\n4\n");
      await session.setVariables({ base: 2n ** 64n });
      await session.run("total = base + sum(map(int, open('amounts.txt')))");
      assert.equal((await session.run("total")).value, 2n ** 64n + 7n);
      assert.deepEqual(await session.readFile("large.bin"), large);
      assert.deepEqual((await session.listFiles())[0], { path: "amounts.txt", size: 4 });
      await assert.rejects(session.readFile("missing"), FileError);
      await assert.rejects(session.setVariables({ "not a name": 1 }), TypeError);
      await assert.rejects(session.setVariables({ x: NaN }), /cannot set the variables: .*NaN/);
      session.close();
      await assert.rejects(session.run("1"), SessionError);
    });

    test("a restored script goes on, and no answered call is repeated", async () => {
      const session = runtime.session([weather]);
      let step = await session.start("print(await weather('Oslo'), await weather('Rome'))");
      const first = await session.checkpointIncrement();
      step = await session.resume([step.calls[0].reply("rain")]);
      const series = Buffer.concat([first, await session.checkpointIncrement()]);
      const whole = await session.checkpoint();
      session.close();

      const { engine, cells } = await inspect(whole);
      assert.deepEqual([engine, cells[0].replies, cells[0].returnCode], [settings.engine, 1, null]);
      for (const saved of [whole, series]) {
        const ids = [];
        const execute = (_, { call }) => ids.push(call.id) && "sun";
        const restored = await runtime.restore(saved, [{ ...weather, execute }]);
        assert.equal(restored.step.pending[0].input.city, "Rome");
        assert.equal((await restored.session.finish()).stdout, "rain sun\n");
        assert.deepEqual(ids, [step.calls[0].id]);
        restored.session.close();
      }
    });

    test("bash runs only on the native engine", async () => {
      const session = runtime.session();
      await session.writeFile("a.txt", "one\ntwo\n");
      if (settings.engine === "wasm") return assert.rejects(session.bash("ls"), SessionError);
      assert.equal((await session.bash("wc -l < a.txt")).stdout, "2\n");
      const stopped = session.bash("sleep 1000", { signal: AbortSignal.timeout(100) });
      await assert.rejects(stopped, { name: "TimeoutError" });
      assert.equal((await session.bash("exit 3")).returnCode, 3);
      session.close();
    });

    test("a cancel ends the cell, however soon it comes", async () => {
      for (const code of ["while True: pass", "await never()"]) {
        const session = runtime.session([takingX("never", () => assert.fail("it ran"))]);
        const running = session.run(code);
        session.cancel();
        const { limit, calls } = await running;
        assert.equal(limit, "cancelled");
        assert.ok(calls.every(({ outcome }) => outcome !== "error"));
        assert.equal((await session.run("1")).value, 1);
        session.close();
      }
    });
  });
}

test("the host answers calls itself, in any order and any way", async () => {
  const session = runtime.session([weather]);
  const code = `
answers = await asyncio.gather(*[weather(city) for city in "abcdef"], return_exceptions=True)
print(*[type(it).__name__ if isinstance(it, Exception) else repr(it) for it in answers])`;
  const { calls, timeout } = await session.start(code, { id: "cell" });
  const [a, b, c, d, e, f] = calls;
  assert.ok(timeout > 0 && a.expires > performance.now());
  assert.deepEqual(a.toToolUse().caller, { type: "code_execution_20260120", tool_id: "cell" });
  assert.equal(a.inputJson.replaceAll(" ", ""), '{"city":"a"}');
  assert.throws(() => a.replyJson("{"), SyntaxError);
  await assert.rejects(session.resume([f.timeOut(), "rain"]), /takes what call\.reply/);

  let step = await session.resume([f.timeOut(), e.refuse(), d.fail(new Error("no"))]);
  assert.deepEqual(
    step.pending.map(({ id }) => id),
    [a.id, b.id, c.id],
  );
  step = await session.resume([c.replyText("1"), b.replyJson('{"2": 1.0, "1": 0}'), a.reply([1])]);
  assert.equal(
    step.result.stdout,
    "[1] {'2': 1.0, '1': 0} '1' ToolError ToolError ToolTimeoutError\n",
  );
  const outcomes = step.result.calls.map(({ outcome }) => outcome);
  assert.deepEqual(outcomes, ["ok", "ok", "ok", "error", "refused", "unknown"]);
});

test("a step says when to resume for the script's timer", async () => {
  const session = runtime.session([weather]);
  let step = await session.start("await asyncio.wait_for(weather('Oslo'), 0.2)");
  assert.ok(step.deadline !== null);
  while (!step.result) {
    await setTimeout(step.timeout);
    step = await session.resume();
  }
  assert.match(step.result.stderr, /TimeoutError/);
});

test("one large reply can go to two restored sessions", async () => {
  const session = runtime.session([weather]);
  const step = await session.start("print(len(await weather('Oslo')))");
  const reply = step.calls[0].reply(Array(300_000).fill(1));
  const restored = await runtime.restore(await session.checkpoint(), [weather]);
  for (const each of [session, restored.session]) {
    assert.equal((await each.resume([reply])).result.stdout, "300000\n");
  }
});

test("a second run is refused, and leaves the first alone", async () => {
  const { tool, started } = hanging("wait");
  const session = runtime.session([tool]);
  const first = session.run("await wait()");
  await assert.rejects(session.run("1"), SessionError);
  const { signal } = await started;
  assert.ok(!signal.aborted);
  session.cancel();
  assert.equal((await first).limit, "cancelled");
  assert.ok(signal.aborted);
});

test("a close ends the run and frees the session", async () => {
  const own = new Runtime();
  const { tool, started } = hanging("wait");
  const session = own.session([tool]);
  const running = session.run("await wait()");
  const { signal } = await started;
  assert.equal(own.stats().liveSessions, 1);
  session[Symbol.dispose]();
  await assert.rejects(running, SessionError);
  assert.deepEqual([signal.aborted, own.stats().liveSessions], [true, 0]);
});

test("tools can be replaced, and bad ones change nothing", async () => {
  const session = runtime.session([echo]);
  await assert.rejects(session.setTools([echo, echo]), CatalogError);
  assert.equal((await session.run("await echo(1)")).value, 1);
  assert.equal((await session.run("await other()", [takingX("other", () => 2)])).value, 2);
  assert.deepEqual((await session.run("await echo(1)")).calls, []);
});

test("a session that began with bad tools can be given good ones", async () => {
  const session = runtime.session([echo, echo]);
  await assert.rejects(session.run("1"), CatalogError);
  assert.equal((await session.run("await echo(1)", [echo])).value, 1);
});

test("a damaged checkpoint is an error", async () => {
  const session = runtime.session();
  await session.run("x = 1");
  const cut = (await session.checkpoint()).subarray(0, 20);
  await assert.rejects(runtime.restore(cut), CheckpointError);
  await assert.rejects(inspect(cut), { name: "CheckpointError" });
  await assert.rejects(runtime.restore("text"), /a checkpoint is a Uint8Array/);
});

test("an abort that comes while the cell is paused stops it at the next step", async () => {
  const signal = AbortSignal.abort();
  const session = runtime.session([weather]);
  await session.run("kept = 1");
  for (const goOn of [() => session.resume([], { signal }), () => session.finish({ signal })]) {
    await session.start("kept = 2\nawait weather('Oslo')");
    await assert.rejects(goOn(), { name: "AbortError" });
    assert.equal((await session.run("kept")).value, 1);
  }
});

test("an approver's error stops the cell, also if it is another session's", async () => {
  const closed = runtime.session();
  closed.close();
  const session = runtime.session([{ ...echo, needsApproval: true }]);
  const approve = () => closed.run("True");
  await assert.rejects(session.run("await echo(1)", undefined, { approve }), SessionError);
  assert.equal((await session.run("1")).value, 1);
});
