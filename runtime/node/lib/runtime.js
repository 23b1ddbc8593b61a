"use strict";
// The entry point.

const { resolve } = require("node:path");
const { types } = require("node:util");

const { unlessAborted } = require("./aborts.js");
const { addon } = require("./addon.js");
const { checkOptions, checkType, pathOf, show } = require("./arguments.js");
const { catalogForRuntime, toolboxOf } = require("./catalog.js");
const { decode, decodePaced } = require("./decode.js");
const { SessionError, messageOf, translating } = require("./errors.js");
const { bytesOf, complete, eventLoop, register } = require("./operations.js");
const { Policy } = require("./policy.js");
const { Session } = require("./session.js");
const { stepOf } = require("./step.js");

/** @import * as native from "./native.js" */
/** @import * as api from "../index.js" */
/** @import { Toolbox } from "./toolbox.js" */

const ASYNC_AUDIT = "audit takes a function that is not async, since each call waits for it";

class Runtime {
  #policy;
  #resultMib;
  /** The native module refers to this weakly. */
  #audit;
  #starting;
  /** @type {Promise<native.Runtime> | undefined} */
  #started;
  /** @type {native.Runtime | undefined} */
  #native;

  /** @param {api.RuntimeOptions} [options] */
  constructor(options = {}) {
    checkOptions(options, ["audit", "engine", "packages", "policy", "preload", "python"]);
    const { audit, engine = "wasm", packages = [], policy, preload = [], python } = options;
    this.#policy = new Policy(policy);
    this.#resultMib = this.#policy.limits.resultMib;
    this.#audit = typeof audit === "function" ? auditWriter(audit) : undefined;
    const isFile = audit !== undefined && typeof audit !== "function";
    const settings = {
      engine,
      python: python === undefined ? undefined : pathOf("python", python),
      preload: [preload].flat(),
      // The working folder may change before the engine reads these.
      packages: [packages].flat().map((folder) => resolve(pathOf("packages", folder))),
      auditFile: isFile ? resolve(pathOf("audit", audit)) : undefined,
      auditCallback: this.#audit && register(this.#audit),
    };
    for (const module of settings.preload) checkType("a preload", module, "string");
    const nativePolicy = Policy.nativeOf(this.#policy);
    this.#starting = translating(() => addon.startRuntime(nativePolicy, settings, eventLoop));
  }

  /** Until something awaits this, the engine does not keep the process alive. */
  #start() {
    return (this.#started ??= complete(this.#starting).then((native) => (this.#native = native)));
  }

  async ready() {
    await this.#start();
    return this;
  }

  get policy() {
    return this.#policy;
  }

  /** @param {api.Tools} [tools] */
  catalog(tools = []) {
    return catalogForRuntime(tools, () => this.#start());
  }

  /**
   * @param {string} code
   * @param {api.Tools} [tools]
   * @param {api.RunOptions} [options]
   */
  async run(code, tools, options = {}) {
    checkOptions(options, ["approve", "convention", "id", "onOutput", "signal"]);
    const { convention, onOutput, ...rest } = options;
    const session = this.session(tools, { convention, onOutput });
    try {
      return await session.run(code, undefined, rest);
    } finally {
      session.close();
    }
  }

  /**
   * @param {api.Tools} [tools]
   * @param {api.SessionOptions} [options]
   */
  session(tools, options = {}) {
    checkOptions(options, ["convention", "onOutput"]);
    const { convention, onOutput } = options;
    const open = async (/** @type {Toolbox} */ toolbox) => {
      let definitions = await toolbox.load();
      if (convention) definitions = translating(() => definitions.withConvention(convention));
      return (await this.#start()).session(definitions);
    };
    const origin = { open, resultMib: this.#resultMib, runtime: this };
    return new Session(origin, toolboxOf(tools), onOutput);
  }

  /**
   * @param {Uint8Array} checkpoint
   * @param {api.Tools} [tools]
   * @param {api.RestoreOptions} [options]
   */
  async restore(checkpoint, tools, options = {}) {
    checkOptions(options, ["onOutput", "signal"]);
    const { onOutput, signal } = options;
    const toolbox = toolboxOf(tools);
    const bytes = await checkpointBytes(checkpoint);
    const loading = Promise.all([this.#start(), toolbox.load()]);
    const [runtime, definitions] = await unlessAborted(loading, signal);
    const [native, step] = await complete(runtime.restore(bytes, definitions), signal);
    const origin = { open: async () => native, resultMib: this.#resultMib, runtime: this };
    const session = new Session(origin, toolbox, onOutput);
    await Session.open(session);
    return { session, step: await stepOf(step, toolbox) };
  }

  /**
   * @param {{ id: string, name: string }} call
   * @param {boolean} approved
   * @param {string} by
   */
  recordApproval({ id, name }, approved, by) {
    checkType("approved", approved, "boolean");
    checkType("by", by, "string");
    const native = this.#native;
    if (!native) throw new SessionError("the runtime has not started: await its ready() first");
    translating(() => native.recordApproval(id, name, approved, by));
  }

  stats() {
    const [liveSessions, memoryBytes, hibernations] = this.#native?.stats() ?? [0, 0, 0];
    return { liveSessions, memoryBytes, hibernations };
  }
}

/** @param {(event: api.AuditEvent) => unknown} audit */
function auditWriter(audit) {
  if (types.isAsyncFunction(audit)) throw new TypeError(ASYNC_AUDIT);
  return (/** @type {string} */ line) => {
    try {
      if (types.isPromise(audit(decode(line)))) throw new TypeError(ASYNC_AUDIT);
      return "";
    } catch (error) {
      process.emitWarning(`cannot write the audit trail: ${messageOf(error)}`, "ToolcellWarning");
      throw error;
    }
  };
}

/** @param {Uint8Array} checkpoint */
function checkpointBytes(checkpoint) {
  if (types.isUint8Array(checkpoint)) return bytesOf(checkpoint);
  throw new TypeError(`a checkpoint is a Uint8Array, not ${show(checkpoint)}`);
}

/** @param {Uint8Array} checkpoint */
async function inspect(checkpoint) {
  const info = await decodePaced(await complete(addon.inspect(await checkpointBytes(checkpoint))));
  const cells = info.cells.map((/** @type {any} */ cell) => {
    const { result_bytes: resultBytes, return_code: returnCode, is_command, ...rest } = cell;
    return { ...rest, resultBytes, returnCode, isCommand: is_command ?? false };
  });
  return { engine: "wasm", packages: [], ...info, cells };
}

module.exports = { Runtime, inspect };
