"use strict";
// Runs the library's driver with JavaScript tools.

const { unlessAborted } = require("./aborts.js");
const { addon } = require("./addon.js");
const { Call, Reply } = require("./call.js");
const { translating } = require("./errors.js");
const { Waiter, eventLoop } = require("./operations.js");
const { pause } = require("./pacing.js");

/** @import * as native from "./native.js" */
/** @import * as api from "../index.js" */
/** @import { Toolbox } from "./toolbox.js" */

/**
 * What a driver needs of its session.
 * @typedef {object} Surroundings
 * @property {native.Session} session
 * @property {() => Toolbox} toolbox
 * @property {number} resultMib
 * @property {((token: number) => Promise<void>) | undefined} passOutput
 */

/** The second argument of a tool or an approver. */
class Context {
  /** @type {AbortController | undefined} */
  #controller;
  /** @type {string | undefined} */
  #stoppedBy;

  /** @param {Call} call */
  constructor(call) {
    this.call = call;
    Object.defineProperty(this, "signal", Context.#signal);
  }

  /**
   * It is made on first use, since it costs more than the rest of a call. It is an own property, so
   * that `{ ...context }` has it.
   */
  static #signal = {
    enumerable: true,
    /** @this {Context} */
    get() {
      if (!this.#controller) {
        this.#controller = new AbortController();
        if (this.#stoppedBy) Context.stop(this, this.#stoppedBy);
      }
      return this.#controller.signal;
    },
  };

  /**
   * @param {Context} context
   * @param {string} action
   */
  static stop(context, action) {
    context.#stoppedBy = action;
    context.#controller?.abort(
      action === "expire"
        ? new DOMException("the call has timed out", "TimeoutError")
        : new DOMException("the script no longer waits for this call", "AbortError"),
    );
  }
}

/** Answers the calls of one cell. */
class Driver {
  #native;
  #surroundings;
  #approve;
  #waiter;
  #signal;
  /**
   * The calls that are being asked about or run, by id.
   * @type {Map<string, Context>}
   */
  #open = new Map();
  /** @type {{ error: unknown } | undefined} */
  #failure;
  #isInterrupted = false;
  #findNative = (/** @type {string} */ id) => this.#native.call(id);

  /**
   * @param {Surroundings} surroundings
   * @param {native.Step} step
   * @param {api.FinishOptions} options
   */
  constructor(surroundings, step, { approve, signal }) {
    this.#native = translating(() => new addon.Driver(surroundings.session, step));
    this.#surroundings = surroundings;
    this.#approve = approve;
    this.#signal = signal;
    this.#waiter = new Waiter(signal);
  }

  /** Gives the step that has the result. */
  async finish() {
    const { session, passOutput } = this.#surroundings;
    const waiter = this.#waiter;
    const advance = () => this.#native.advance(session, eventLoop, waiter.token);
    try {
      for (;;) {
        waiter.reset();
        if (this.#failure) throw this.#failure.error;
        if (this.#isInterrupted) this.#native.wake();
        /** @type {native.Progress} */
        const [actions, timeout, hasEnded] = JSON.parse(translating(advance));
        if (passOutput) await unlessAborted(passOutput(waiter.token), this.#signal);
        for (const [action, row] of actions) this.#act(action, row);
        if (hasEnded) return this.#native.takeEnding();
        await waiter.wait(timeout);
        const turn = pause();
        if (turn) await turn;
      }
    } finally {
      waiter.close();
      this.#native.abandon();
      for (const context of this.#open.values()) Context.stop(context, "stop");
      this.#open.clear();
    }
  }

  /** The session was cancelled or closed. */
  interrupt() {
    this.#isInterrupted = true;
    this.#waiter.notify();
  }

  /**
   * @param {native.Action} action
   * @param {native.CallRow} row
   */
  #act(action, row) {
    const [id] = row;
    if (action === "stop" || action === "expire") {
      const context = this.#open.get(id);
      this.#open.delete(id);
      if (context) Context.stop(context, action);
      return;
    }
    const context = new Context(new Call(row, this.#findNative));
    this.#open.set(id, context);
    this.#serve(context, action === "ask");
  }

  /**
   * @param {Context} context
   * @param {boolean} mustAsk
   */
  async #serve(context, mustAsk) {
    const { call } = context;
    try {
      const reading = Call.readInput(call);
      if (reading) await reading;
      const reply = mustAsk ? undefined : await this.#call(context);
      if (!reply) {
        const [approved, by] = await this.#ask(context);
        if (this.#close(context)) this.#native.decide(call.id, approved, by);
        return;
      }
      if (this.#open.get(call.id) !== context) return;
      const { kind, text, rest } = Reply.contentOf(reply);
      const large = rest && (await Reply.nativeOf(reply, this.#surroundings.resultMib));
      if (!this.#close(context)) return;
      if (large) this.#native.deliver(large);
      else this.#native.reply(call.id, kind, text);
    } catch (error) {
      // Tools' errors never get here. An approver's is the host's to see, unless it was told to stop.
      if (this.#close(context)) this.#failure ??= { error };
    } finally {
      this.#waiter.notify();
    }
  }

  /**
   * False if the call was stopped first.
   * @param {Context} context
   */
  #close(context) {
    return this.#open.get(context.call.id) === context && this.#open.delete(context.call.id);
  }

  /**
   * Whether a tool or an approver may still be called.
   * @param {Context} context
   */
  #isWanted(context) {
    const isEnding = this.#isInterrupted || this.#failure || this.#signal?.aborted;
    return !isEnding && this.#open.get(context.call.id) === context;
  }

  /**
   * @param {Context} context
   * @returns {Promise<[approved: boolean, by: string]>}
   */
  async #ask(context) {
    const approve = this.#approve;
    if (!approve || !this.#isWanted(context)) return [false, "nobody"];
    const asked = /** @type {api.ToolContext} */ (/** @type {unknown} */ (context));
    const answer = await approve(asked.call, asked);
    const decision = typeof answer === "object" && answer !== null ? answer : { approved: answer };
    const by = "by" in decision ? String(decision.by) : approve.name || "host";
    // Anything but `true` is a no: the text "no" is truthy.
    return [decision.approved === true, by];
  }

  /**
   * Gives nothing if the tool wants approval first. After a yes, the call is started again.
   * @param {Context} context
   * @returns {Promise<Reply | undefined>}
   */
  async #call(context) {
    const { call } = context;
    const tool = this.#surroundings.toolbox().implementation(call.name);
    if (!tool?.execute) return call.fail(`the host has no implementation of ${call.name}`);

    let { input } = call;
    let mustAsk = false;
    try {
      if (tool.parse) input = await tool.parse(input);
      // A call that is flagged here has had its yes.
      if (tool.needsApproval && !call.needsApproval) {
        mustAsk = Boolean(await tool.needsApproval(input, context));
      }
    } catch (error) {
      return call.fail(error);
    }
    if (!this.#isWanted(context)) return call.refuse();
    if (mustAsk) {
      call.needsApproval = true;
      return this.#native.hold(call.id) ? undefined : call.refuse();
    }

    try {
      const value = await tool.execute(input, context);
      return value instanceof Reply && value.id === call.id ? value : call.reply(value);
    } catch (error) {
      return call.fail(error);
    }
  }
}

module.exports = { Driver };
