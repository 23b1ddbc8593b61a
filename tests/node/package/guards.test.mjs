// Policies, approvals and the audit trail.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { runInNewContext } from "node:vm";

import {
  AuditError,
  Catalog,
  ENGINES,
  Policy,
  PolicyError,
  Runtime,
  aiCodeTool,
  echo,
  runtime,
  scratchFolder,
  takingX,
} from "./support.mjs";

function paying(more) {
  const paid = [];
  return { paid, pay: takingX("pay", ({ x }) => paid.push(x), more) };
}

const outcomesOf = (result) => result.calls.map(({ outcome }) => outcome);
const PAY_TWICE = "await asyncio.gather(pay(1), pay(500), return_exceptions=True)";

const HOLDERS = {
  "the policy": [{ policy: "strict" }, {}],
  "the tool": [{}, { needsApproval: true }],
  both: [{ policy: "strict" }, { needsApproval: () => true }],
};

for (const [holder, [settings, marks]] of Object.entries(HOLDERS)) {
  describe(`a call that ${holder} holds`, () => {
    test("runs after one yes, which the audit trail has", async () => {
      const { paid, pay } = paying(marks);
      const events = [];
      const audited = new Runtime({ ...settings, audit: (event) => void events.push(event) });
      const approve = async ({ input }) => ({ approved: input.x < 100, by: "ada" });
      const result = await audited.run(PAY_TWICE, [pay], { approve });
      assert.deepEqual([paid, outcomesOf(result)], [[1], ["ok", "refused"]]);
      const approvals = events.filter(({ event }) => event === "approval");
      assert.deepEqual(
        approvals.map((it) => `${it.approved} ${it.by}`),
        ["true ada", "false ada"],
      );
    });

    test("does not run on anything but a yes", async () => {
      const { paid, pay } = paying(marks);
      const careful = new Runtime(settings);
      const answers = [undefined, () => "no", () => ({}), () => ({ approved: "no", by: "ada" })];
      for (const approve of answers) {
        const result = await careful.run("await pay(1)", [pay], { approve });
        assert.deepEqual(outcomesOf(result), ["refused"]);
      }
      const approve = () => Promise.reject(new Error("the approver is down"));
      await assert.rejects(careful.run("await pay(1)", [pay], { approve }), /approver is down/);
      assert.deepEqual(paid, []);
    });

    test("does not run on a yes that comes after the script gave up", async () => {
      const { paid, pay } = paying(marks);
      let answer;
      const approve = () => new Promise((resolve) => (answer = resolve));
      const late = takingX("late", async () => answer(true), { readOnly: true });
      const code = `
try:
    await asyncio.wait_for(pay(1), 0.2)
except TimeoutError:
    await late()
    await asyncio.sleep(0.05)`;
      const result = await new Runtime(settings).run(code, [pay, late], { approve });
      assert.deepEqual([paid, outcomesOf(result)], [[], ["refused", "ok"]]);
    });

    test("does not run if its approval cannot be recorded", async () => {
      const { paid, pay } = paying(marks);
      const audit = ({ event }) => assert.notEqual(event, "approval");
      const audited = new Runtime({ ...settings, audit });
      const result = await audited.run("await pay(1)", [pay], { approve: () => true });
      assert.deepEqual([paid, outcomesOf(result)], [[], ["refused"]]);
    });

    test("is flagged for a host that answers calls itself", async () => {
      const step = await new Runtime(settings).session([paying(marks).pay]).start("await pay(1)");
      assert.deepEqual([step.calls[0].needsApproval, step.pending[0].needsApproval], [true, true]);
    });
  });
}

test("a tool can want approval for some inputs, and does not run if it cannot tell", async () => {
  const some = paying({ needsApproval: async ({ x }) => x > 100 });
  assert.deepEqual(outcomesOf(await runtime.run(PAY_TWICE, [some.pay])), ["ok", "refused"]);
  const broken = paying({ needsApproval: () => Promise.reject(new Error("no rates")) });
  await runtime.run(PAY_TWICE, [broken.pay], { approve: () => true });
  assert.deepEqual([some.paid, broken.paid], [[1], []]);
});

test("a policy is a preset, a file, TOML or an object that extends one", async (t) => {
  const path = join(scratchFolder(t), "team.toml");
  writeFileSync(path, 'extends = "strict"\n[[rules]]\ntools = "pay"\nallow = false\n');
  const rules = [{ tools: "echo", needsApproval: false, maxCalls: 1 }];
  const policy = new Policy({ extends: path, limits: { cpuSeconds: 0.2 }, rules });
  assert.deepEqual([policy.limits.cpuSeconds, policy.limits.callsInFlight], [0.2, 16]);
  assert.equal(Policy.fromToml(policy.toToml()).toToml(), policy.toToml());

  const careful = new Runtime({ policy });
  const tools = [echo, paying().pay];
  assert.equal((await careful.run("while True: pass")).limit, "cpu");
  assert.match((await careful.run("await pay(1)", tools)).stderr, /NameError/);
  assert.deepEqual(outcomesOf(await careful.run("await echo(1)\nawait echo(2)", tools)), ["ok"]);
  assert.doesNotMatch(await careful.catalog(tools).prompt(), /def pay/);
});

test("a policy that may not mean what it says is an error", () => {
  const sources = [
    "strcit",
    { limits: { cpuSecond: 1 } },
    { limits: { calls: -1 } },
    { limits: { cpuSeconds: NaN } },
    { rules: [{ tool: "pay", allow: true }] },
    { rules: [{ tools: undefined, allow: true }] },
    { rules: [{ tools: /pay/, allow: true }] },
    { rules: [{ tools: "pay", allow: true, needsApproval: () => true }] },
    { limits: new Map([["calls", 1]]) },
    { rules: [{ hints: new Map([["readOnly", true]]), allow: true }] },
  ];
  for (const source of sources) assert.throws(() => new Policy(source), PolicyError);
  assert.throws(() => new Policy({ cpuSeconds: 1 }), /unknown option 'cpuSeconds'/);
});

for (const settings of ENGINES) {
  test(`the audit trail goes to a file or a function, on ${settings.engine}`, async (t) => {
    const path = join(scratchFolder(t), "audit.jsonl");
    const events = [];
    // The loop moves the script off the caller's thread.
    const code = "await echo(1)\nfor _ in range(300_000): pass\nawait echo(2**64)";
    for (const audit of [path, (event) => void events.push(event)]) {
      await new Runtime({ ...settings, audit }).run(code, [echo]);
    }
    const lines = readFileSync(path, "utf8").trim().split("\n").map(JSON.parse);
    for (const trail of [lines, events]) {
      assert.equal(trail.map(({ event }) => event).join(), "cell,call,outcome,call,outcome,end");
    }
    assert.equal(events[3].input.x, 2n ** 64n);
  });
}

test("what cannot be recorded is not done", async (t) => {
  const { paid, pay } = paying();
  const failingAt = (kind) => new Runtime({ audit: ({ event }) => assert.notEqual(event, kind) });
  await assert.rejects(failingAt("cell").run("await pay(1)", [pay]), AuditError);
  assert.notEqual((await failingAt("call").run("await pay(1)", [pay])).returnCode, 0);
  await assert.rejects(new Runtime({ audit: () => Promise.resolve() }).run("1"), /not async/);
  await assert.rejects(new Runtime({ audit: scratchFolder(t) }).run("1"), AuditError);
  assert.throws(() => new Runtime({ audit: async () => {} }), /not async/);
  assert.deepEqual(paid, []);
});

test("an audit function may cancel the session", async () => {
  const { paid, pay } = paying();
  const audit = ({ event, name }) => void (event === "call" && name === "pay" && session.cancel());
  const session = new Runtime({ audit }).session([echo, pay]);
  assert.equal((await session.run("await echo(1)\nawait pay(1)")).limit, "cancelled");
  assert.deepEqual(paid, []);
});

test("a host that answers calls itself records its approvals", async () => {
  const events = [];
  const audited = new Runtime({ policy: "strict", audit: (event) => void events.push(event) });
  const { calls } = await audited.session([echo]).start("await echo(1)");
  audited.recordApproval(calls[0], true, "ada");
  const { event, id, by } = events.at(-1);
  assert.deepEqual([event, id, by], ["approval", calls[0].id, "ada"]);
});

test("a guard in the place of the options is an error, and not the defaults", async () => {
  const strict = new Policy("strict");
  const refusal = /must be a plain object/;
  assert.throws(() => new Runtime(strict), refusal);
  assert.throws(() => new Runtime({ policy: Promise.resolve(strict) }), refusal);
  assert.throws(() => new Catalog([echo], strict), refusal);
  await assert.rejects(aiCodeTool({}, new Runtime({ policy: strict })), refusal);
  await assert.rejects(runtime.run("1", [], AbortSignal.abort()), refusal);
  const foreign = runInNewContext("({ policy: { limits: { calls: 3 } } })");
  assert.equal(new Runtime(foreign).policy.limits.calls, 3);
});

test("a wish for approval that would not be read is an error", async () => {
  const pay = { type: "function", name: "pay" };
  const tools = [
    { ...pay, needs_approval: true },
    { ...pay, requireApproval: true },
    { type: "function", function: { name: "pay", needsApproval: true } },
    { type: "namespace", name: "bank", tools: [{ ...pay, needsApproval: true }] },
    { type: "namespace", name: "bank", tools: [pay], needsApproval: true },
  ];
  for (const tool of tools) {
    const catalog = new Catalog([tool], { handler: () => "paid" });
    await assert.rejects(runtime.run("await pay()", catalog), /would have no effect/);
  }
});

test("a namespace with a tool's name does not lift its need for approval", async () => {
  const pay = { type: "function", name: "pay", needsApproval: true };
  const namespace = { type: "namespace", name: "pay", tools: [{ type: "function", name: "list" }] };
  const catalog = new Catalog([pay, namespace], { handler: () => "done" });
  const result = await runtime.run("await list()\nawait pay()", catalog);
  assert.deepEqual(outcomesOf(result), ["ok", "refused"]);
});
