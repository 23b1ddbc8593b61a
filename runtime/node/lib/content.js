"use strict";
// What a reply says, on its way to the native module.

const { addon } = require("./addon.js");
const { encodeInPieces, encodePlain } = require("./encode.js");
const { messageOf } = require("./errors.js");
const { complete } = require("./operations.js");
const { PIECE_SIZE, pause, piecesOf } = require("./pacing.js");

/** @import * as native from "./native.js" */

/**
 * @typedef {object} Content
 * @property {native.ReplyKind} kind
 * @property {string} text All of it, or the start of a large one.
 * @property {Iterable<string>} [rest] What follows, which is written on delivery.
 * @property {string} [unchecked] A large text, which may yet have to go as JSON.
 */

/**
 * @param {native.ReplyKind} kind
 * @param {string} text
 * @returns {Content}
 */
function textContent(kind, text) {
  return text.length > PIECE_SIZE ? { kind, text: "", rest: piecesOf(text) } : { kind, text };
}

/**
 * @param {unknown} value
 * @returns {Content}
 */
function valueContent(value) {
  if (typeof value === "string" && value.length > PIECE_SIZE) {
    return { ...textContent("text", value), unchecked: value };
  }
  // Only JSON can hold half a surrogate pair.
  if (typeof value === "string" && value.isWellFormed()) return textContent("text", value);
  try {
    const plain = encodePlain(value);
    if (plain !== undefined) return { kind: "json", text: plain };
    const pieces = encodeInPieces(value);
    const text = pieces.next().value ?? "";
    const second = pieces.next();
    if (second.done) return { kind: "json", text };
    return { kind: "json", text: text + second.value, rest: pieces };
  } catch (error) {
    return { kind: "unwritable", text: messageOf(error) };
  }
}

/**
 * @param {native.Call} call
 * @param {Content} content
 * @param {number} resultMib The policy's limit.
 * @returns {Promise<native.Reply>}
 */
async function nativeReply(call, { kind, text, rest, unchecked }, resultMib) {
  if (!rest) return call.reply(kind, text);
  if (unchecked && !(await isWellFormed(unchecked))) {
    [kind, rest] = ["json", encodeInPieces(unchecked)];
  }
  const bytes = new addon.Bytes();
  bytes.pushText(text);
  // The library refuses a result past the limit, and tells the script its size. But a small value
  // that repeats its parts can have more JSON than there is memory.
  let room = Math.max(4 * resultMib, 64) * 2 ** 20;
  try {
    for (const piece of rest) {
      room -= piece.length;
      if (room < 0) throw new RangeError(`it is far past the limit of ${resultMib} MiB`);
      bytes.pushText(piece);
      await pause();
    }
  } catch (error) {
    bytes.clear();
    return call.reply("unwritable", messageOf(error));
  }
  const reply = await complete(call.replyLarge(kind, bytes));
  reply.reportSize();
  return reply;
}

/** @param {string} text */
async function isWellFormed(text) {
  for (const piece of piecesOf(text)) {
    if (!piece.isWellFormed()) return false;
    await pause();
  }
  return true;
}

module.exports = { nativeReply, textContent, valueContent };
