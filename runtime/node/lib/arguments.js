"use strict";
// Checks of what callers pass, since JavaScript has no compiler to make them.

const { fileURLToPath } = require("node:url");
const { inspect } = require("node:util");

/** @type {Record<string, string>} */
const OPTION_TYPES = {
  approve: "function",
  convention: "string",
  engine: "string",
  fuse: "boolean",
  handler: "function",
  id: "string",
  keepVariables: "boolean",
  onOutput: "function",
  ranker: "function",
  regex: "boolean",
};

/** @param {unknown} value */
function show(value) {
  return inspect(value, { depth: 0, breakLength: Infinity }).slice(0, 80);
}

/**
 * A `Policy`, a signal or a promise has no keys, so it would pass for an empty object.
 * `Object.prototype` is not compared, since a test runner may have its own.
 * @param {unknown} value
 */
function isPlainObject(value) {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/**
 * A misspelt option could switch off a guard, so it is an error.
 * @param {object} options
 * @param {string[]} known
 */
function checkOptions(options, known) {
  if (!isPlainObject(options)) {
    throw new TypeError(
      `the options must be a plain object, not ${show(options)}: expected { ${known.join(", ")} }`,
    );
  }
  for (const [name, value] of Object.entries(options)) {
    if (!known.includes(name)) {
      throw new TypeError(`unknown option ${show(name)}: expected ${known.join(", ")}`);
    }
    if (value !== undefined && Object.hasOwn(OPTION_TYPES, name)) {
      checkType(name, value, OPTION_TYPES[name]);
    }
    if (name === "signal" && value != null && typeof value.throwIfAborted !== "function") {
      throw new TypeError(`signal must be an AbortSignal, not ${show(value)}`);
    }
  }
}

/**
 * @param {string} name
 * @param {unknown} value
 * @param {string} type
 */
function checkType(name, value, type) {
  if (typeof value !== type) {
    throw new TypeError(`${name} must be a ${type}, not ${show(value)}`);
  }
}

/**
 * @param {string} name
 * @param {string | URL} path
 */
function pathOf(name, path) {
  const text = path instanceof URL ? fileURLToPath(path) : path;
  checkType(name, text, "string");
  return text;
}

/**
 * A model can write half a surrogate pair. In a literal, its escape means the same.
 * @param {string} code
 */
function sourceOf(code) {
  checkType("the code", code, "string");
  if (code.isWellFormed()) return code;
  return code.replace(/\p{Surrogate}/gu, (half) => `\\u${half.charCodeAt(0).toString(16)}`);
}

module.exports = { checkOptions, checkType, isPlainObject, pathOf, show, sourceOf };
