"use strict";
// Tool calls and their replies.

const { performance } = require("node:perf_hooks");
const { inspect } = require("node:util");

const { checkType } = require("./arguments.js");
const { nativeReply, textContent, valueContent } = require("./content.js");
const { decode, decodePaced } = require("./decode.js");
const { messageOf } = require("./errors.js");
const { PIECE_SIZE } = require("./pacing.js");

/** @import * as native from "./native.js" */
/** @import { Content } from "./content.js" */

/**
 * Gives an object a property that is made when it is first read.
 * @param {object} object
 * @param {string} name
 * @param {() => unknown} make
 */
function defineLazily(object, name, make) {
  const set = (/** @type {unknown} */ value) => {
    Reflect.defineProperty(object, name, { value, writable: true });
    return value;
  };
  const get = () => set(make());
  Object.defineProperty(object, name, { get, set, enumerable: true, configurable: true });
  Object.defineProperty(object, inspect.custom, { value: withValues, configurable: true });
}

/**
 * `console.log` would show a lazy property as "[Getter/Setter]".
 * @this {object}
 */
function withValues() {
  return { ...this };
}

class Call {
  #inputJson;
  #findNative;
  /** @type {native.Call | undefined} */
  #native;

  /**
   * @param {native.CallRow} row
   * @param {(id: string) => native.Call} findNative
   */
  constructor([id, name, toolId, needsApproval, expiresIn, outcome, inputJson], findNative) {
    this.#inputJson = inputJson;
    this.#findNative = findNative;
    this.id = id;
    this.name = name;
    if (inputJson === null) {
      this.#native = findNative(id);
      defineLazily(this, "input", () => decode(this.inputJson));
    } else {
      this.input = decode(inputJson);
    }
    /** @type {import("../index.js").Call["caller"]} */
    this.caller = { type: "code_execution_20260120", toolId };
    this.needsApproval = needsApproval;
    this.expires = expiresIn === null ? null : performance.now() + expiresIn;
    this.outcome = outcome;
  }

  /**
   * Reads a large input without holding the event loop. A small one has been read already.
   * @param {Call} call
   */
  static readInput(call) {
    if (call.#inputJson !== null) return undefined;
    return decodePaced(call.inputJson).then((input) => {
      call.input = input;
    });
  }

  /** @param {Call} call */
  static nativeOf(call) {
    return (call.#native ??= call.#findNative(call.id));
  }

  /** @returns {string} */
  get inputJson() {
    return this.#inputJson ?? Call.nativeOf(this).input();
  }

  /** @param {unknown} value */
  reply(value) {
    return new Reply(this, valueContent(value));
  }

  /** @param {string} json */
  replyJson(json) {
    checkType("the JSON", json, "string");
    // A larger text is checked on delivery, and fails the call if it is not JSON.
    if (json.length <= PIECE_SIZE) JSON.parse(json);
    return new Reply(this, textContent("json", json));
  }

  /** @param {string} text */
  replyText(text) {
    checkType("the text", text, "string");
    return new Reply(this, textContent("text", text));
  }

  /** @param {unknown} error */
  fail(error) {
    return new Reply(this, textContent("failed", messageOf(error)));
  }

  refuse() {
    return new Reply(this, { kind: "refused", text: "" });
  }

  timeOut() {
    return new Reply(this, { kind: "timedOut", text: "" });
  }

  toToolUse() {
    const caller = { type: this.caller.type, tool_id: this.caller.toolId };
    return { type: "tool_use", id: this.id, name: this.name, input: this.input, caller };
  }
}

class Reply {
  #call;
  #content;
  /** @type {Promise<native.Reply> | undefined} */
  #written;

  /**
   * @param {Call} call
   * @param {Content} content
   */
  constructor(call, content) {
    this.#call = call;
    this.#content = content;
    this.id = call.id;
  }

  /** @param {Reply} reply */
  static contentOf(reply) {
    return reply.#content;
  }

  /**
   * @param {Reply} reply
   * @param {number} resultMib
   */
  static nativeOf(reply, resultMib) {
    // A large value can be written only once, and a reply may go to several restored sessions.
    return (reply.#written ??= nativeReply(Call.nativeOf(reply.#call), reply.#content, resultMib));
  }
}

module.exports = { Call, Reply, defineLazily };
