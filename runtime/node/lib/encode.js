"use strict";
// Values as JSON. `JSON.stringify` alone would refuse a BigInt, turn NaN and a Map into something
// else without a word, and hold the event loop for as long as a large value takes.

const { types } = require("node:util");

const { PIECE_SIZE, piecesOf } = require("./pacing.js");

/** What a value other than text counts for, in characters. */
const VALUE_SIZE = 8;
/** Past this depth a value is checked for cycles. */
const PLAIN_DEPTH = 32;

/**
 * What is left of `room` after `value`. It is negative if the value does not fit, or if
 * `JSON.stringify` would not write it faithfully.
 * @param {any} value
 * @param {number} room
 * @param {number} depth
 * @returns {number}
 */
function roomAfter(value, room, depth) {
  if (typeof value === "string") return room - value.length - 2;
  if (typeof value === "number") {
    return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? room - VALUE_SIZE : -1;
  }
  if (typeof value === "boolean" || value == null) return room - VALUE_SIZE;
  if (typeof value !== "object" || depth > PLAIN_DEPTH) return -1;

  room -= VALUE_SIZE;
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Array.prototype && !("toJSON" in value)) {
    for (let index = 0; index < value.length && room >= 0; index++) {
      room = roomAfter(value[index], room, depth + 1);
    }
    return room;
  }
  if (prototype !== Object.prototype && prototype !== null) return -1;
  for (const key in value) {
    room = roomAfter(value[key], room - key.length, depth + 1);
    if (room < 0) break;
  }
  return room;
}

/**
 * The JSON of a small value that needs no care, or else `undefined`.
 * @param {unknown} value
 */
function encodePlain(value) {
  return roomAfter(value, PIECE_SIZE, 0) < 0 ? undefined : (JSON.stringify(value) ?? "null");
}

/**
 * The JSON of a value that `encodePlain` has declined, in pieces of roughly `PIECE_SIZE`. Throws a
 * `TypeError` if it has none.
 * @param {unknown} value
 * @returns {Generator<string, void>}
 */
function* encodeInPieces(value) {
  const writer = new Writer();
  yield* writer.writeWithCare(value);
  yield writer.take();
}

/**
 * The JSON of any value, for `paced` or `atOnce`.
 * @param {unknown} value
 * @returns {Generator<void, string>}
 */
function* encoding(value) {
  let json = encodePlain(value) ?? "";
  if (json) return json;
  for (const piece of encodeInPieces(value)) {
    if (json) yield;
    json += piece;
  }
  return json;
}

class Writer {
  #text = "";
  /** @type {Set<object>} */
  #ancestors = new Set();

  take() {
    const text = this.#text;
    this.#text = "";
    return text;
  }

  /**
   * @param {any} value
   * @returns {Generator<string, void>}
   */
  *#write(value) {
    if (!this.#writeIfPlain(value)) yield* this.writeWithCare(value);
  }

  /** @param {unknown} value */
  #writeIfPlain(value) {
    const json = encodePlain(value);
    this.#text += json ?? "";
    return json !== undefined;
  }

  /**
   * @param {any} value
   * @returns {Generator<string, void>}
   */
  *writeWithCare(value) {
    if (typeof value === "bigint") {
      this.#text += value;
    } else if (typeof value === "number") {
      if (!Number.isFinite(value)) throw new TypeError("it holds NaN or an infinity");
      // Written as an integer, its last digits would be wrong.
      this.#text += value.toExponential();
    } else if (typeof value === "string") {
      this.#text += '"';
      for (const piece of piecesOf(value)) yield this.take() + JSON.stringify(piece).slice(1, -1);
      this.#text += '"';
    } else if (typeof value !== "object") {
      throw new TypeError(`it holds a ${typeof value}`);
    } else {
      if (this.#ancestors.has(value)) throw new TypeError("it refers to itself");
      this.#ancestors.add(value);
      yield* this.#writeObject(value);
      this.#ancestors.delete(value);
    }
  }

  /**
   * @param {any} object
   * @returns {Generator<string, void>}
   */
  #writeObject(object) {
    if (types.isUint8Array(object) || types.isAnyArrayBuffer(object)) {
      throw new TypeError("it holds bytes, which must be given as text, such as base64");
    }
    if (types.isDate(object) && Number.isNaN(object.getTime())) {
      throw new TypeError("it holds an invalid Date");
    }
    const replacement = typeof object.toJSON === "function" ? object.toJSON() : object;
    if (replacement !== object) return this.#write(replacement);
    if (types.isBoxedPrimitive(object)) return this.#write(object.valueOf());
    if (Array.isArray(object) || types.isSet(object) || types.isTypedArray(object)) {
      return this.#writeItems(object);
    }
    if (types.isMap(object)) return this.#writeMembers(keysOfMap(object), (key) => object.get(key));
    const kind = Object.prototype.toString.call(object).slice("[object ".length, -1);
    if (kind !== "Object" && kind !== "Module") {
      throw new TypeError(`it holds an object of the type ${kind}`);
    }
    return this.#writeMembers(Object.keys(object), (key) => object[key]);
  }

  /**
   * @param {Iterable<unknown>} items
   * @returns {Generator<string, void>}
   */
  *#writeItems(items) {
    let separator = "";
    this.#text += "[";
    for (const item of items) {
      this.#text += separator;
      separator = ",";
      if (!this.#writeIfPlain(item)) yield* this.writeWithCare(item);
      if (this.#text.length > PIECE_SIZE) yield this.take();
    }
    this.#text += "]";
  }

  /**
   * @param {Iterable<unknown>} keys
   * @param {(key: any) => unknown} valueAt
   * @returns {Generator<string, void>}
   */
  *#writeMembers(keys, valueAt) {
    let separator = "";
    this.#text += "{";
    for (const key of keys) {
      const value = valueAt(key);
      // An instance's methods may be properties.
      if (value === undefined || typeof value === "function") continue;
      this.#text += `${separator}${JSON.stringify(String(key))}:`;
      separator = ",";
      if (!this.#writeIfPlain(value)) yield* this.writeWithCare(value);
      if (this.#text.length > PIECE_SIZE) yield this.take();
    }
    this.#text += "}";
  }
}

/** @param {Map<unknown, unknown>} map */
function* keysOfMap(map) {
  for (const key of map.keys()) {
    if (!["string", "number", "bigint"].includes(typeof key)) {
      throw new TypeError("it holds a Map whose keys are not text or numbers");
    }
    if (typeof key !== "string" && map.has(String(key))) {
      throw new TypeError(`it holds a Map that has the key ${key} both as text and as a number`);
    }
    yield key;
  }
}

module.exports = { encodeInPieces, encodePlain, encoding };
