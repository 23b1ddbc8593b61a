// Times the Node package beside Monty's on the same scripts and tools, in turns, in one run.
//
//     npm install --no-save ./runtime/node @pydantic/monty
//     node benches/compare_speed.mjs [--json]
//
// Every sample uses a fresh sandbox, with async JavaScript functions as tools.
import assert from "node:assert/strict";

import { Monty, runMontyAsync } from "@pydantic/monty";

import { Runtime } from "../runtime/node/index.js";

const TURNS = 15;
const LEVELS = ["junior", "mid", "senior"];
const TEAM = Array.from({ length: 20 }, (_, i) => ({
  id: `emp_${i}`,
  name: `Person ${i}`,
  level: LEVELS[i % 3],
}));
const EXPENSES = Array.from({ length: 100 }, (_, i) => ({
  id: `e${i}`,
  category: ["flight", "hotel", "meal"][i % 3],
  amount: 10 + ((i * 37) % 190),
  date: "2026-08-14",
  merchant: "Example Travel",
}));
const limitOf = (level) => (level === "junior" ? 9000 : 20000);

const TOOLS = [
  ["get_team_members", { department: "string" }, async () => TEAM],
  ["get_expenses", { user_id: "string", quarter: "string" }, async () => EXPENSES],
  ["get_budget_by_level", { level: "string" }, async (it) => ({ travel_limit: limitOf(it.level) })],
  ["echo", { x: "integer" }, async ({ x }) => x],
].map(([name, parameters, execute]) => {
  const properties = Object.entries(parameters).map(([key, type]) => [key, { type }]);
  const required = Object.keys(parameters);
  const inputSchema = { type: "object", properties: Object.fromEntries(properties), required };
  return { name, inputSchema, execute };
});

const BUDGET = `
people = await get_team_members(department="engineering")
grades = sorted({p["level"] for p in people})
caps = dict(zip(grades, await asyncio.gather(*[get_budget_by_level(level=g) for g in grades])))
claims = await asyncio.gather(*[get_expenses(user_id=p["id"], quarter="Q3") for p in people])
over = [p["id"] for p, rows in zip(people, claims) if sum(r["amount"] for r in rows) > caps[p["level"]]["travel_limit"]]
print(len(over))
`;
const spent = EXPENSES.reduce((sum, { amount }) => sum + amount, 0);
const WORK = {
  fresh: { script: "print(1 + 1)", output: 2, samples: 60 },
  budget: {
    script: BUDGET,
    output: TEAM.filter(({ level }) => spent > limitOf(level)).length,
    samples: 6,
  },
  calls: {
    script: "n = 0\nfor i in range(500):\n    n += await echo(x=i)\nprint(n)",
    output: (499 * 500) / 2,
    samples: 2,
  },
};

const runtime = await new Runtime().ready();
const externalFunctions = Object.fromEntries(TOOLS.map(({ name, execute }) => [name, execute]));

/** Monty's JavaScript package gives a script plain values, which it cannot await or gather. */
function withoutAwait(script) {
  return script.replace(/await asyncio\.gather\(\*(.*\])\)/g, "$1").replaceAll("await ", "");
}

const RUNNERS = {
  toolcell: (script) => async () => (await runtime.run(script, TOOLS)).stdout,
  monty: (script) => {
    const code = withoutAwait(script);
    return async () => {
      let printed = "";
      const printCallback = (_, text) => void (printed += text);
      await runMontyAsync(new Monty(code), { externalFunctions, printCallback });
      return printed;
    };
  },
};

const medians = {};
for (const [work, { script, output, samples }] of Object.entries(WORK)) {
  const runs = Object.entries(RUNNERS).map(([name, prepare]) => [name, prepare(script), []]);
  for (let turn = 0; turn < TURNS; turn++) {
    for (const [name, run, times] of runs) {
      for (let sample = 0; sample < samples; sample++) {
        const start = performance.now();
        const printed = await run();
        times.push(performance.now() - start);
        assert.equal(printed, `${output}\n`, `${name} on ${work}`);
      }
    }
  }
  const median = (times) => times.toSorted((a, b) => a - b)[times.length >> 1];
  medians[work] = Object.fromEntries(runs.map(([name, , times]) => [name, median(times)]));
}

if (process.argv.includes("--json")) {
  console.log(JSON.stringify(medians));
} else {
  for (const [work, row] of Object.entries(medians)) {
    const cells = Object.entries(row).map(
      ([name, ms]) => `${name} ${ms.toFixed(2).padStart(8)} ms`,
    );
    console.log([work.padEnd(8), ...cells].join("   "));
  }
}
