"use strict";
// Tools as JavaScript objects, turned into definitions that the library can load.

const { CatalogError, messageOf } = require("./errors.js");
const { readSchema } = require("./schemas.js");

/**
 * @typedef {object} Implementation
 * @property {(input: any, context: any) => unknown} [execute]
 * @property {(input: unknown) => Promise<unknown>} [parse]
 * @property {(input: any, context: any) => unknown} [needsApproval]
 */

const NO_PARAMETERS = { type: "object", properties: {} };
/** `needsApproval`, and what other libraries call it. */
const APPROVAL_KEY = /^(needs?|requires?)_?approval$/i;

/**
 * The definition in any format that the library reads, and what calls the tool.
 * @param {any} tool
 * @returns {Promise<{ name: string, definition: any, implementation: Implementation }>}
 */
async function describe(tool) {
  const { execute, needsApproval } = tool;
  const name = tool.function?.name ?? tool.name;
  try {
    if (execute !== undefined && typeof execute !== "function") {
      throw new TypeError("execute is not a function");
    }
    checkApprovalKeys(tool);
    const hasSchema = tool.function ?? tool.inputSchema ?? tool.input_schema ?? tool.parameters;
    const implied = execute && !hasSchema ? NO_PARAMETERS : undefined;
    const input = await readSchema(tool.inputSchema ?? tool.input_schema ?? implied, "input");
    const parameters = tool.parameters && (await readSchema(tool.parameters, "input"));
    const inner =
      tool.function?.parameters && (await readSchema(tool.function.parameters, "input"));
    const outputSchema = tool.outputSchema ?? tool.output_schema;
    const output = outputSchema && (await readSchema(outputSchema, "output"));
    const definition = {
      type: tool.type,
      name: tool.name,
      description: tool.description,
      function: inner ? { ...tool.function, parameters: inner.json } : tool.function,
      tools: tool.tools,
      input_schema: input.json,
      parameters: parameters?.json,
      output_schema: output?.json,
      input_examples: tool.examples ?? tool.input_examples ?? tool.tool_use_examples,
      allowed_callers: tool.allowedCallers ?? tool.allowed_callers,
      defer_loading: tool.deferLoading ?? tool.defer_loading,
      annotations: {
        readOnlyHint: tool.readOnly ?? tool.annotations?.readOnlyHint,
        destructiveHint: tool.destructive ?? tool.annotations?.destructiveHint,
      },
    };
    const implementation = {
      execute: execute?.bind(tool),
      parse: inner?.parse ?? input.parse ?? parameters?.parse,
      needsApproval:
        typeof needsApproval === "function"
          ? needsApproval.bind(tool)
          : needsApproval
            ? () => true
            : undefined,
    };
    return { name, definition, implementation };
  } catch (cause) {
    throw new CatalogError(`tool ${JSON.stringify(name)}: ${messageOf(cause)}`, { cause });
  }
}

/**
 * A definition may have keys that are not read. A wish for approval must not be one of them.
 * @param {any} tool
 */
function checkApprovalKeys(tool) {
  const isNamespace = tool.type === "namespace";
  for (const part of [tool, tool.function, ...(isNamespace ? [tool.tools].flat() : [])]) {
    for (const key in part) {
      const isRead = key === "needsApproval" && part === tool && !isNamespace;
      if (!isRead && APPROVAL_KEY.test(key) && part[key]) {
        throw new TypeError(
          `this ${key} would have no effect: set needsApproval at the top level of each tool`,
        );
      }
    }
  }
}

module.exports = { describe };
