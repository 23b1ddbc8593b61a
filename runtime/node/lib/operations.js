"use strict";
// Awaits the native module's work, and answers the questions that its threads ask.

const { performance } = require("node:perf_hooks");
const { clearTimeout, setInterval, setTimeout } = require("node:timers");

const { onAbort, unlessAborted } = require("./aborts.js");
const { addon } = require("./addon.js");
const { messageOf, translating } = require("./errors.js");
const { PIECE_SIZE, pause, piecesOf } = require("./pacing.js");

/** @import { Bytes, Operation } from "./native.js" */
/** @typedef {(argument: string) => string | Promise<string>} Callback */

const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

/** @type {Map<number, Waiter>} */
const waiters = new Map();
/** @type {Map<number, WeakRef<Callback>>} */
const callbacks = new Map();
const collected = new FinalizationRegistry((/** @type {number} */ id) => callbacks.delete(id));
const eventLoop = new addon.EventLoop((token) => waiters.get(token)?.notify(), answer);
/** Keeps the process alive while there are waiters, and only then. */
const keepAlive = setInterval(() => {}, LONGEST_TIMEOUT_MS).unref();
let lastNumber = 0;

function nextNumber() {
  lastNumber = (lastNumber + 1) >>> 0;
  return lastNumber;
}

/** Sleeps until there is news: from the native module, by its `token`, or from JavaScript. */
class Waiter {
  token = nextNumber();
  #hasNews = false;
  /** @type {(() => void) | undefined} */
  #resolve;
  /** @type {NodeJS.Timeout | undefined} */
  #timer;
  #timerAt = Infinity;
  #signal;
  #stopListening;

  /** @param {AbortSignal} [signal] Its abort is news too. */
  constructor(signal) {
    this.#stopListening = signal && onAbort(signal, this.notify);
    this.#signal = signal;
    if (waiters.set(this.token, this).size === 1) keepAlive.ref();
  }

  notify = () => {
    this.#hasNews = true;
    this.#resolve?.();
  };

  /** Call this before looking for work, so that no news is missed. */
  reset() {
    this.#hasNews = false;
    this.#resolve = undefined;
    this.#signal?.throwIfAborted();
  }

  /**
   * It may end early.
   * @param {number | null} [timeout] In milliseconds.
   * @returns {Promise<void> | undefined}
   */
  wait(timeout = null) {
    if (this.#hasNews || (timeout !== null && timeout <= 0)) return undefined;
    if (timeout !== null) this.#notifyIn(Math.min(timeout, LONGEST_TIMEOUT_MS));
    return new Promise((resolve) => {
      this.#resolve = resolve;
    });
  }

  /**
   * A timer that is due sooner is kept, which spares most calls the cost of setting one.
   * @param {number} timeout
   */
  #notifyIn(timeout) {
    const time = performance.now() + timeout;
    if (this.#timerAt <= time + 1) return;
    clearTimeout(this.#timer);
    this.#timerAt = time;
    this.#timer = setTimeout(() => {
      this.#timerAt = Infinity;
      this.notify();
    }, timeout);
  }

  close() {
    clearTimeout(this.#timer);
    this.#stopListening?.();
    waiters.delete(this.token);
    if (waiters.size === 0) keepAlive.unref();
  }
}

/**
 * @template T
 * @param {Operation<T>} operation
 * @param {AbortSignal} [signal]
 * @param {(token: number) => Promise<void>} [afterPoll]
 * @returns {Promise<T>}
 */
async function complete(operation, signal, afterPoll) {
  const waiter = new Waiter(signal);
  try {
    for (;;) {
      waiter.reset();
      const finished = translating(() => operation.poll(eventLoop, waiter.token));
      if (afterPoll) await unlessAborted(afterPoll(waiter.token), signal);
      if (finished) return finished[0];
      await waiter.wait();
    }
  } catch (error) {
    operation.abandon();
    throw error;
  } finally {
    waiter.close();
  }
}

/**
 * Copies data to the native module.
 * @param {string | Uint8Array} data
 * @returns {Promise<Bytes>}
 */
async function bytesOf(data) {
  const bytes = new addon.Bytes();
  if (typeof data === "string") {
    for (const piece of piecesOf(data)) {
      bytes.pushText(piece);
      await pause();
    }
    return bytes;
  }
  for (let start = 0; start < data.length; start += PIECE_SIZE) {
    bytes.push(data.subarray(start, start + PIECE_SIZE));
    await pause();
  }
  return bytes;
}

/**
 * The number by which the native module can call this. The caller must keep the function alive.
 * @param {Callback} callback
 */
function register(callback) {
  const id = nextNumber();
  callbacks.set(id, new WeakRef(callback));
  collected.register(callback, id);
  return id;
}

/** @param {[question: number, callback: number, argument: string]} asked */
function answer([question, id, argument]) {
  const succeed = (/** @type {string} */ text) => eventLoop.answer(question, false, text);
  const fail = (/** @type {unknown} */ error) => eventLoop.answer(question, true, messageOf(error));
  try {
    const callback = callbacks.get(id)?.deref();
    if (!callback) throw new Error("its owner no longer exists");
    const text = callback(argument);
    if (typeof text === "string") succeed(text);
    else text.then(succeed, fail);
  } catch (error) {
    fail(error);
  }
}

module.exports = { Waiter, bytesOf, complete, eventLoop, register };
