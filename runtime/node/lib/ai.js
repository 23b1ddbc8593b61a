"use strict";
// A tool set of the Vercel AI SDK as one code tool. It needs nothing of the SDK but its shapes.

const { unlessAborted } = require("./aborts.js");
const { checkOptions, isPlainObject, show } = require("./arguments.js");
const { CatalogError, messageOf } = require("./errors.js");
const { Runtime } = require("./runtime.js");

/** @import * as api from "../index.js" */

const CODE_JSON_SCHEMA = {
  type: "object",
  properties: { code: { type: "string" } },
  required: ["code"],
};
/** A Standard Schema, which the SDK takes in place of a zod one. */
const CODE_SCHEMA = {
  "~standard": {
    version: 1,
    vendor: "toolcell",
    validate: (/** @type {any} */ input) =>
      typeof input?.code === "string"
        ? { value: { code: input.code } }
        : { issues: [{ message: "expected a string", path: ["code"] }] },
    jsonSchema: {
      input: () => structuredClone(CODE_JSON_SCHEMA),
      output: () => structuredClone(CODE_JSON_SCHEMA),
    },
  },
};
const KEEPS_VARIABLES = "Variables persist between runs.";
const FORGETS_VARIABLES = "Each run starts afresh, with no variables from earlier ones.";

/** @type {Runtime | undefined} */
let defaultRuntime;

/**
 * @param {Record<string, any>} toolSet
 * @param {api.AiCodeToolOptions} [options]
 */
async function aiCodeTool(toolSet, options = {}) {
  checkOptions(options, ["approve", "keepVariables", "onOutput", "runtime"]);
  const {
    approve,
    keepVariables,
    onOutput,
    runtime = (defaultRuntime ??= new Runtime()),
  } = options;
  /**
   * What the SDK gave each running cell, by the id that the cell's calls are stamped with.
   * @type {Map<string, object>}
   */
  const callers = new Map();
  const catalog = runtime.catalog(scriptTools(toolSet, callers));
  const prompt = await catalog.prompt();
  const session = keepVariables ? runtime.session(catalog, { onOutput }) : undefined;
  /** @type {Promise<unknown>} */
  let queue = Promise.resolve();

  /**
   * @param {string} code
   * @param {api.CellOptions} cell
   */
  function run(code, cell) {
    if (!session) return runtime.run(code, catalog, { ...cell, onOutput });
    // A model may ask for several at once, and a session runs one at a time.
    const running = queue.then(() => session.run(code, undefined, cell));
    queue = running.catch(() => {});
    return unlessAborted(running, cell.signal);
  }

  return {
    description: session ? prompt : prompt.replace(KEEPS_VARIABLES, FORGETS_VARIABLES),
    inputSchema: CODE_SCHEMA,
    /**
     * @param {{ code: string }} input
     * @param {{ toolCallId?: string, abortSignal?: AbortSignal }} [caller]
     */
    async execute({ code }, caller = {}) {
      // Some providers number their calls, so two conversations can have the same id at once.
      let id = caller.toolCallId ?? "call";
      while (callers.has(id)) id += "_";
      callers.set(id, caller);
      try {
        return (await run(code, { approve, id, signal: caller.abortSignal })).text;
      } finally {
        callers.delete(id);
      }
    },
    close() {
      session?.close();
    },
  };
}

/**
 * @param {Record<string, any>} toolSet
 * @param {Map<string, object>} callers
 * @returns {api.Tool[]}
 */
function scriptTools(toolSet, callers) {
  if (!isPlainObject(toolSet)) {
    throw new TypeError(`a tool set is an object with a tool for each name, not ${show(toolSet)}`);
  }
  /**
   * @param {any} tool
   * @param {api.ToolContext} context
   */
  async function optionsFor({ contextSchema }, { call, signal }) {
    /** @type {Record<string, unknown>} */
    const options = {
      ...callers.get(call.caller.toolId),
      toolCallId: call.id,
      abortSignal: signal,
    };
    if (contextSchema) options.context = await parseContext(contextSchema, options.context);
    signal.throwIfAborted();
    return options;
  }
  return Object.entries(toolSet).flatMap(([name, tool]) => {
    if (typeof tool?.execute !== "function") {
      const warning = `${name} has no execute(), so scripts cannot call it: give it to the model`;
      process.emitWarning(warning, "ToolcellWarning");
      return [];
    }
    const { inputSchema, outputSchema, needsApproval } = tool;
    /** @type {api.Tool} */
    const scriptTool = {
      name,
      description: descriptionOf(name, tool),
      inputSchema,
      outputSchema,
      examples: tool.inputExamples?.map((/** @type {any} */ example) => example.input),
      allowedCallers: tool.allowedCallers ?? tool.providerOptions?.anthropic?.allowedCallers,
      deferLoading: tool.deferLoading ?? tool.providerOptions?.anthropic?.deferLoading,
      readOnly: tool.readOnly,
      destructive: tool.destructive,
      needsApproval:
        typeof needsApproval === "function"
          ? async (input, context) => tool.needsApproval(input, await optionsFor(tool, context))
          : needsApproval,
      execute: async (input, context) =>
        finalOutput(tool.execute(input, await optionsFor(tool, context))),
    };
    return [scriptTool];
  });
}

/**
 * @param {string} name
 * @param {any} tool
 */
function descriptionOf(name, tool) {
  try {
    return typeof tool.description === "function" ? tool.description({}) : tool.description;
  } catch (cause) {
    const fault = `its description is read once, with no context: ${messageOf(cause)}`;
    throw new CatalogError(`tool ${JSON.stringify(name)}: ${fault}`, { cause });
  }
}

/**
 * The SDK would not run the tool either: a missing limit or tenant could switch off its guard.
 * @param {any} schema A Standard Schema, or one of the SDK's, which may be lazy.
 * @param {unknown} context
 */
async function parseContext(schema, context) {
  const validator = schema["~standard"] ?? (typeof schema === "function" ? schema() : schema);
  if (!validator.validate) return context;
  const { issues, success, value } = await validator.validate(context);
  // The model reads this, and the details could quote a secret.
  if (issues || success === false) {
    throw new Error("the code tool's entry in toolsContext does not fit this tool's contextSchema");
  }
  return value;
}

/**
 * A tool may stream preliminary outputs. The last one is its result.
 * @param {any} output
 */
async function finalOutput(output) {
  if (typeof output?.[Symbol.asyncIterator] !== "function") return output;
  let last;
  for await (last of output);
  return last;
}

module.exports = { aiCodeTool };
