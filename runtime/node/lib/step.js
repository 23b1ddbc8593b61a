"use strict";
// What a session hands back when its script pauses or ends. Lists of calls are made on first use,
// since a cell may have thousands.

const { performance } = require("node:perf_hooks");

const { Call, defineLazily } = require("./call.js");
const { decodePaced } = require("./decode.js");

/** @import * as native from "./native.js" */
/** @import * as api from "../index.js" */
/** @import { Toolbox } from "./toolbox.js" */

/**
 * @param {native.Step} step
 * @param {native.CallList} list
 * @param {Toolbox} [toolbox] Its tools may want approval themselves.
 */
function callsOf(step, list, toolbox) {
  /** @type {native.CallRow[]} */
  const rows = JSON.parse(step.rows(list));
  return rows.map((row, index) => {
    const call = new Call(row, () => step.call(list, index));
    call.needsApproval ||= Boolean(toolbox?.implementation(call.name)?.needsApproval);
    return call;
  });
}

/**
 * @param {native.Step} step
 * @returns {Promise<api.CellResult | null>}
 */
async function resultOf(step) {
  const json = step.result();
  if (json === null) return null;
  /** @type {native.ResultRow} */
  const row = JSON.parse(json);
  const [stdout, stderr, returnCode, limit, text, valueJson, ...used] = row;
  const [cpuSeconds, inputBytes, resultBytes] = used;
  const value = valueJson === null ? null : await decodePaced(valueJson);
  const usage = { cpuSeconds, inputBytes, resultBytes };
  const result = { stdout, stderr, returnCode, limit, value, text, usage };
  defineLazily(result, "calls", () => callsOf(step, "made"));
  return /** @type {api.CellResult} */ (result);
}

/**
 * @param {native.Step} native
 * @param {Toolbox} toolbox
 * @returns {Promise<api.Step>}
 */
async function stepOf(native, toolbox) {
  const [deadline, wakeAt] = native
    .times()
    .map((ms) => (ms === null ? ms : performance.now() + ms));
  const calls = callsOf(native, "calls", toolbox);
  for (const call of calls) await Call.readInput(call);
  const step = {
    calls,
    deadline,
    get timeout() {
      return wakeAt === null ? null : Math.max(0, Math.ceil(wakeAt - performance.now()));
    },
    result: await resultOf(native),
  };
  defineLazily(step, "pending", () => callsOf(native, "pending", toolbox));
  defineLazily(step, "cancelled", () => callsOf(native, "cancelled"));
  return /** @type {any} */ (step);
}

module.exports = { resultOf, stepOf };
