"use strict";
// Policies, from a preset, a file or an object.

const { addon } = require("./addon.js");
const { checkOptions, isPlainObject, pathOf, show } = require("./arguments.js");
const { encoding } = require("./encode.js");
const { PolicyError, messageOf, translating } = require("./errors.js");
const { atOnce } = require("./pacing.js");

/** @import * as native from "./native.js" */
/** @import * as api from "../index.js" */

class Policy {
  /** @type {native.Policy} */
  #native;

  /** @param {api.PolicySource} [source] */
  constructor(source = "default") {
    if (source instanceof Policy) {
      this.#native = source.#native;
    } else if (typeof source === "string" || source instanceof URL) {
      const path = pathOf("a policy", source);
      const warning = addon.policyWarning(path);
      if (warning) process.emitWarning(warning, "ToolcellWarning");
      this.#native = translating(() => addon.loadPolicy(path));
    } else {
      const settings = /** @type {api.PolicySettings} */ (source);
      checkOptions(settings, ["extends", "limits", "rules"]);
      const base = new Policy(settings.extends).#native;
      const changes = changesOf(settings);
      this.#native = translating(() => base.withChanges(changes));
    }
  }

  /** @param {string} text */
  static fromToml(text) {
    const policy = new Policy();
    policy.#native = translating(() => addon.parsePolicy(text));
    return policy;
  }

  /** @param {Policy} policy */
  static nativeOf(policy) {
    return policy.#native;
  }

  toToml() {
    return this.#native.toToml();
  }

  /** @returns {api.Limits} */
  get limits() {
    const camelCase = (/** @type {string} */ key) =>
      key.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
    return renamed(JSON.parse(this.#native.limits()), camelCase);
  }
}

/**
 * The limits and rules as JSON, under the names that a policy file has for them.
 * @param {api.PolicySettings} settings
 */
function changesOf({ limits = {}, rules = [] }) {
  const snakeCase = (/** @type {string} */ key) =>
    key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  try {
    if (!isPlainObject(limits)) throw new TypeError(`its limits are ${show(limits)}`);
    const given = Object.entries(limits).filter(([, limit]) => limit !== undefined);
    return atOnce(encoding(renamed({ limits: Object.fromEntries(given), rules }, snakeCase)));
  } catch (cause) {
    throw new PolicyError(`the policy is unusable: ${messageOf(cause)}`, { cause });
  }
}

/**
 * @param {any} value
 * @param {(key: string) => string} rename
 * @returns {any}
 */
function renamed(value, rename) {
  if (Array.isArray(value)) return value.map((item) => renamed(item, rename));
  if (["string", "number", "bigint", "boolean"].includes(typeof value)) return value;
  // Anything else would be left out or emptied, and a rule without its selector selects every tool.
  if (!isPlainObject(value)) throw new TypeError(`it holds ${show(value)}`);
  const entries = Object.entries(value).map(([key, item]) => [rename(key), renamed(item, rename)]);
  return Object.fromEntries(entries);
}

module.exports = { Policy };
