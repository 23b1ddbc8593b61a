"use strict";
// `import` and `require` both load this file, so a process has one copy of each class.

const { aiCodeTool } = require("./lib/ai.js");
const { Call, Reply } = require("./lib/call.js");
const { Catalog } = require("./lib/catalog.js");
const {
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
} = require("./lib/errors.js");
const { Policy } = require("./lib/policy.js");
const { Runtime, inspect } = require("./lib/runtime.js");
const { Session } = require("./lib/session.js");

/**
 * Lets TypeScript infer the input of `execute` from the schema.
 * @template T
 * @param {T} definition
 */
function tool(definition) {
  return definition;
}

module.exports = {
  AuditError,
  Busy,
  Call,
  Catalog,
  CatalogError,
  CheckpointError,
  Diverged,
  FileError,
  JournalFull,
  Policy,
  PolicyError,
  Reply,
  Runtime,
  SearchError,
  Session,
  SessionError,
  ToolcellError,
  aiCodeTool,
  inspect,
  tool,
};
