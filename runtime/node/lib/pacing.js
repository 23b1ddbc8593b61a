"use strict";
// Lets timers and I/O run during long work. Awaiting a settled promise does not.

const { performance } = require("node:perf_hooks");
const { setImmediate } = require("node:timers");

/** How long all of this package's work may keep the event loop to itself. */
const TURN_MS = 2;
/** JSON or bytes past this size are handled in pieces of this size. */
const PIECE_SIZE = 128 << 10;

/** @type {number | undefined} */
let turnEndsAt;
/** @type {(() => void)[]} */
const paused = [];

/**
 * Something to await if it is time to let the loop run, and otherwise nothing.
 * @returns {Promise<void> | undefined}
 */
function pause() {
  return hasTime() ? undefined : new Promise((resolve) => paused.push(resolve));
}

function hasTime() {
  const now = performance.now();
  if (turnEndsAt === undefined) {
    turnEndsAt = now + TURN_MS;
    setImmediate(nextTurn);
  }
  return now <= turnEndsAt;
}

/** Paused work goes on one at a time. All at once, it would hold the loop for the sum of its steps. */
async function nextTurn() {
  turnEndsAt = undefined;
  while (paused.length > 0 && hasTime()) await paused.shift()?.();
}

/**
 * Runs work that yields wherever it can be interrupted.
 * @template T
 * @param {Generator<void, T>} work
 */
async function paced(work) {
  for (;;) {
    const { done, value } = work.next();
    if (done) return value;
    await pause();
  }
}

/**
 * Runs such work with no interruption.
 * @template T
 * @param {Generator<void, T>} work
 */
function atOnce(work) {
  for (;;) {
    const { done, value } = work.next();
    if (done) return value;
  }
}

/**
 * Cuts text anywhere but inside a surrogate pair.
 * @param {string} text
 */
function* piecesOf(text) {
  for (let start = 0; start < text.length;) {
    let end = start + PIECE_SIZE;
    if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end += 1;
    yield text.slice(start, end);
    start = end;
  }
}

module.exports = { PIECE_SIZE, atOnce, paced, pause, piecesOf };
