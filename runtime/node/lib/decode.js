"use strict";
// JSON as values. `JSON.parse` alone would round big integers, and hold the event loop for as long
// as a large text takes. The text comes from the library, so it is valid.

const { PIECE_SIZE, atOnce, paced } = require("./pacing.js");

const MAY_HAVE_BIG_INTEGER = /(?<![\d.])\d{16}/;
/** A whole token, but for a string, of which it takes the first quote. */
const TOKEN = /[\s,:]*([[\]{}"]|[^\s,\]}]+)/y;

/** @param {string} json */
function isSimple(json) {
  return json.length <= PIECE_SIZE && !MAY_HAVE_BIG_INTEGER.test(json);
}

/**
 * @param {string} json
 * @returns {any}
 */
function decode(json) {
  return isSimple(json) ? JSON.parse(json) : atOnce(parsing(json));
}

/**
 * @param {string} json
 * @returns {Promise<any>}
 */
async function decodePaced(json) {
  return isSimple(json) ? JSON.parse(json) : paced(parsing(json));
}

/**
 * @param {string} json
 * @returns {Generator<void, unknown>}
 */
function* parsing(json) {
  /** @type {unknown[]} */
  const root = [];
  /** @type {any[]} */
  const open = [root];
  /** @type {string | undefined} */
  let key;
  for (let position = 0, tokens = 1; root.length === 0 || open.length > 1; tokens++) {
    if (tokens % 4096 === 0) yield;
    TOKEN.lastIndex = position;
    const [, token] = /** @type {RegExpExecArray} */ (TOKEN.exec(json));
    position = TOKEN.lastIndex;
    if (token === "]" || token === "}") {
      open.pop();
      continue;
    }

    let value;
    if (token === '"') {
      const start = position - 1;
      position = endOfString(json, position);
      value = JSON.parse(json.slice(start, position));
    } else {
      value = token === "[" ? [] : token === "{" ? {} : scalar(token);
    }

    const parent = open[open.length - 1];
    if (Array.isArray(parent)) {
      parent.push(value);
    } else if (key === undefined) {
      key = value;
    } else {
      setOwn(parent, key, value);
      key = undefined;
    }
    if (token === "[" || token === "{") open.push(value);
  }
  return root[0];
}

/**
 * The position after the closing quote.
 * @param {string} json
 * @param {number} position
 */
function endOfString(json, position) {
  for (;;) {
    const quote = json.indexOf('"', position);
    let backslashes = 0;
    while (json[quote - backslashes - 1] === "\\") backslashes++;
    position = quote + 1;
    if (backslashes % 2 === 0) return position;
  }
}

/** @param {string} token */
function scalar(token) {
  const value = JSON.parse(token);
  return Number.isSafeInteger(value) || !/^-?\d+$/.test(token) ? value : BigInt(token);
}

/**
 * An assignment to `__proto__` would let a script choose the object's prototype.
 * @param {any} object
 * @param {string} key
 * @param {unknown} value
 */
function setOwn(object, key, value) {
  if (key in object) {
    const property = { value, writable: true, enumerable: true, configurable: true };
    Object.defineProperty(object, key, property);
  } else {
    object[key] = value;
  }
}

module.exports = { decode, decodePaced };
