"use strict";
// Faults that the host must act on. A script's own faults are in its result.

class ToolcellError extends Error {}
class AuditError extends ToolcellError {}
class Busy extends ToolcellError {}
class CatalogError extends ToolcellError {}
class CheckpointError extends ToolcellError {}
class Diverged extends CheckpointError {}
class FileError extends ToolcellError {}
class JournalFull extends CheckpointError {}
class PolicyError extends ToolcellError {}
class SearchError extends ToolcellError {}
class SessionError extends ToolcellError {}

const classes = {
  AuditError,
  Busy,
  CatalogError,
  CheckpointError,
  Diverged,
  FileError,
  JournalFull,
  PolicyError,
  SearchError,
  SessionError,
  ToolcellError,
};
for (const [value, { prototype }] of Object.entries(classes)) {
  Object.defineProperty(prototype, "name", { value, writable: true, configurable: true });
}
const byName = new Map(Object.entries({ ...classes, TypeError }));

/**
 * Calls the native module, whose messages start with the name of a class, and throws that class.
 * @template T
 * @param {() => T} work
 */
function translating(work) {
  try {
    return work();
  } catch (error) {
    const [, name = "", message] = /^(\w+): (.*)/s.exec(messageOf(error)) ?? [];
    const Class = byName.get(name);
    throw Class ? new Class(message) : error;
  }
}

/**
 * What was thrown, in words. A stack would show a script the host's files.
 * @param {any} thrown
 * @returns {string}
 */
function messageOf(thrown) {
  try {
    return String(thrown?.message || thrown);
  } catch {
    return "an error with no message";
  }
}

module.exports = { ...classes, messageOf, translating };
