"use strict";
// One interpreter, and the pull API.

const { types } = require("node:util");

const { unlessAborted } = require("./aborts.js");
const { checkOptions, checkType, show, sourceOf } = require("./arguments.js");
const { Reply } = require("./call.js");
const { toolboxOf } = require("./catalog.js");
const { decodePaced } = require("./decode.js");
const { Driver } = require("./driver.js");
const { encoding } = require("./encode.js");
const { SessionError, messageOf } = require("./errors.js");
const { bytesOf, complete, eventLoop } = require("./operations.js");
const { paced, pause } = require("./pacing.js");
const { resultOf, stepOf } = require("./step.js");

/** @import * as native from "./native.js" */
/** @import * as api from "../index.js" */
/** @import { Toolbox } from "./toolbox.js" */

/**
 * What a session needs of its runtime.
 * @typedef {object} Origin
 * @property {(toolbox: Toolbox) => Promise<native.Session>} open Waits for the engine and the tools.
 * @property {number} resultMib
 * @property {object} runtime Its audit function lives only as long as it does.
 */

class Session {
  #origin;
  #toolbox;
  #onOutput;
  /** @type {native.Session | undefined} */
  #native;
  /**
   * Settles when the session is open, and has the last tools that it was given.
   * @type {Promise<native.Session> | undefined}
   */
  #ready;
  /** @type {Driver | undefined} */
  #driver;
  #isDriving = false;
  #isClosed = false;
  #cancels = 0;

  /**
   * @param {Origin} origin
   * @param {Toolbox} toolbox
   * @param {api.OnOutput | undefined} onOutput
   */
  constructor(origin, toolbox, onOutput) {
    this.#origin = origin;
    this.#toolbox = toolbox;
    this.#onOutput = onOutput;
  }

  /**
   * A restored session has a cell already, which `cancel` and `close` must be able to reach.
   * @param {Session} session
   */
  static open(session) {
    return session.#open();
  }

  /** @param {AbortSignal} [signal] */
  #open(signal) {
    return unlessAborted((this.#ready ??= this.#openWith(this.#toolbox)), signal);
  }

  /** @param {Toolbox} toolbox */
  async #openWith(toolbox) {
    const native = await this.#origin.open(toolbox);
    if (this.#onOutput) native.collectOutput();
    if (this.#isClosed) native.close();
    return (this.#native = native);
  }

  /**
   * @param {string} code
   * @param {api.StartOptions} [options]
   */
  async start(code, options = {}) {
    checkOptions(options, ["id", "signal"]);
    const source = sourceOf(code);
    const step = await this.#step((native) => native.start(source, options.id), options.signal);
    return stepOf(step, this.#toolbox);
  }

  /**
   * @param {Iterable<Reply>} [replies]
   * @param {api.Abortable} [options]
   */
  async resume(replies = [], options = {}) {
    checkOptions(options, ["signal"]);
    /** @type {native.Reply[]} */
    const written = [];
    for (const reply of [...replies]) {
      if (!(reply instanceof Reply)) {
        throw new TypeError(`resume() takes what call.reply(...) returns, not ${show(reply)}`);
      }
      written.push(await Reply.nativeOf(reply, this.#origin.resultMib));
    }
    const resume = (/** @type {native.Session} */ native) => native.resume(written);
    return stepOf(await this.#goOn(this.#step(resume, options.signal), options), this.#toolbox);
  }

  /**
   * A cell that has begun is stopped also by an abort that came while it was paused.
   * @template T
   * @param {Promise<T>} work
   * @param {api.Abortable} options
   */
  async #goOn(work, { signal }) {
    try {
      return await work;
    } catch (error) {
      if (signal?.aborted && error === signal.reason) this.cancel();
      throw error;
    }
  }

  /**
   * @param {(native: native.Session) => native.Operation<native.Step>} begin
   * @param {AbortSignal | undefined} signal
   * @param {number} cancels How many there had been when the caller asked for this.
   */
  async #step(begin, signal, cancels = this.#cancels) {
    const native = await this.#open(signal);
    // A short step never waits, so a loop of them would starve everything else. Awaiting
    // nothing would let every run that starts now pass this check before any of them has run.
    const turn = pause();
    if (turn) await turn;
    signal?.throwIfAborted();
    const passOutput = this.#outputPasser(native);
    try {
      // This polls once before it returns, and only then is there a cell to cancel.
      const stepping = complete(begin(native), signal, passOutput);
      if (cancels !== this.#cancels) native.cancel();
      const step = await stepping;
      if (cancels === this.#cancels || step.hasEnded()) return step;
      return await complete(native.resume([]), signal, passOutput);
    } catch (error) {
      if (signal?.aborted) this.cancel();
      throw error;
    }
  }

  /** @param {native.Session} native */
  #outputPasser(native) {
    const onOutput = this.#onOutput;
    if (!onOutput) return undefined;
    return async (/** @type {number} */ token) => {
      for (const [isError, text] of native.takeOutput(eventLoop, token)) {
        await onOutput(isError ? "stderr" : "stdout", text);
      }
    };
  }

  /**
   * @param {string} code
   * @param {api.Tools} [tools]
   * @param {api.CellOptions} [options]
   */
  async run(code, tools, options = {}) {
    checkOptions(options, ["approve", "id", "signal"]);
    const source = sourceOf(code);
    return this.#drive((native) => native.start(source, options.id), options, tools);
  }

  /**
   * @param {string} command
   * @param {api.Abortable} [options]
   */
  async bash(command, options = {}) {
    checkOptions(options, ["signal"]);
    const source = sourceOf(command);
    return this.#drive((native) => native.bash(source), options);
  }

  /** @param {api.FinishOptions} [options] */
  async finish(options = {}) {
    checkOptions(options, ["approve", "signal"]);
    const finishing = this.#drive((native) => native.resume([]), options);
    return this.#goOn(finishing, options);
  }

  /**
   * @param {(native: native.Session) => native.Operation<native.Step>} begin
   * @param {api.FinishOptions} options
   * @param {api.Tools} [tools]
   */
  async #drive(begin, options, tools) {
    if (this.#isDriving) {
      throw new SessionError("a cell is still running: wait for it or cancel it first");
    }
    options.signal?.throwIfAborted();
    const cancels = this.#cancels;
    let hasBegun = false;
    this.#isDriving = true;
    try {
      if (tools != null) await unlessAborted(this.setTools(tools), options.signal);
      hasBegun = true;
      let step = await this.#step(begin, options.signal, cancels);
      if (!step.hasEnded()) {
        this.#driver = new Driver(this.#surroundings(await this.#open()), step, options);
        if (cancels !== this.#cancels) this.#driver.interrupt();
        step = await this.#driver.finish();
      }
      return /** @type {api.CellResult} */ (await resultOf(step));
    } catch (error) {
      // A cell that is in the way is someone else's.
      if (this.#driver || (hasBegun && !(error instanceof SessionError))) this.#native?.cancel();
      throw error;
    } finally {
      this.#isDriving = false;
      this.#driver = undefined;
    }
  }

  /** @param {native.Session} session */
  #surroundings(session) {
    const { resultMib } = this.#origin;
    const passOutput = this.#outputPasser(session);
    return { session, toolbox: () => this.#toolbox, resultMib, passOutput };
  }

  /** @param {api.Tools} tools */
  async setTools(tools) {
    const toolbox = toolboxOf(tools);
    const opened = this.#open();
    const change = async () => {
      const native = await opened.catch(() => this.#openWith(toolbox));
      native.setTools(await toolbox.load());
      this.#toolbox = toolbox;
      return native;
    };
    const changed = change();
    // Tools that cannot be loaded leave the session as it was.
    this.#ready = changed.catch(() => opened);
    await Promise.all([changed, this.#ready]);
  }

  cancel() {
    this.#cancels += 1;
    this.#native?.cancel();
    this.#driver?.interrupt();
  }

  close() {
    this.#isClosed = true;
    this.#native?.close();
    this.cancel();
  }

  [Symbol.dispose]() {
    this.close();
  }

  /** @param {Record<string, unknown>} variables */
  async setVariables(variables) {
    const json = await paced(encoding(variables)).catch((cause) => {
      throw new TypeError(`cannot set the variables: ${messageOf(cause)}`, { cause });
    });
    await complete((await this.#open()).setVariables(json));
  }

  /**
   * @param {string} path
   * @param {string | Uint8Array} contents
   */
  async writeFile(path, contents) {
    checkType("the path", path, "string");
    if (typeof contents !== "string" && !types.isUint8Array(contents)) {
      throw new TypeError(`the contents must be a string or a Uint8Array, not ${show(contents)}`);
    }
    const bytes = await bytesOf(contents);
    await complete((await this.#open()).writeFile(path, bytes));
  }

  /** @param {string} path */
  async readFile(path) {
    checkType("the path", path, "string");
    return complete((await this.#open()).readFile(path));
  }

  async listFiles() {
    /** @type {[string, number][]} */
    const rows = await decodePaced(await complete((await this.#open()).listFiles()));
    return rows.map(([path, size]) => ({ path, size }));
  }

  async checkpoint() {
    return complete((await this.#open()).checkpoint(false));
  }

  async checkpointIncrement() {
    return complete((await this.#open()).checkpoint(true));
  }
}

module.exports = { Session };
