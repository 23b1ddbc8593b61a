"use strict";
// Listening to the caller's `AbortSignal`.

/**
 * Many runs may share a signal, and Node warns of a leak past ten listeners. So each signal gets one.
 * @type {WeakMap<AbortSignal, Set<() => void>>}
 */
const listeners = new WeakMap();

/** @this {AbortSignal} */
function tellListeners() {
  for (const listener of listeners.get(this) ?? []) listener();
}

/**
 * Gives a function that stops the listening.
 * @param {AbortSignal} signal
 * @param {() => void} listener
 */
function onAbort(signal, listener) {
  const own = listeners.get(signal) ?? new Set();
  listeners.set(signal, own.add(listener));
  if (own.size === 1) signal.addEventListener("abort", tellListeners);
  return () => {
    own.delete(listener);
    if (own.size === 0) signal.removeEventListener("abort", tellListeners);
  };
}

/**
 * Stops waiting for work that goes on, because it cannot be stopped or others share it.
 * @template T
 * @param {Promise<T>} work
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
function unlessAborted(work, signal) {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const stopListening = onAbort(signal, () => reject(signal.reason));
    work.finally(stopListening).then(resolve, reject);
    signal.throwIfAborted();
  });
}

module.exports = { onAbort, unlessAborted };
