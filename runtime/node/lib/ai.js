"use strict";
// A tool set of the Vercel AI SDK as one code tool. It needs nothing of the SDK but its shapes.

const { checkOptions, show } = require("./arguments.js");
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
    return running;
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
  if (typeof toolSet !== "object" || toolSet === null || Array.isArray(toolSet)) {
    throw new TypeError(`a tool set is an object with a tool for each name, not ${show(toolSet)}`);
  }
  const optionsFor = (/** @type {api.ToolContext} */ { call, signal }) => ({
    ...callers.get(call.caller.toolId),
    toolCallId: call.id,
    abortSignal: signal,
  });
  return Object.entries(toolSet).flatMap(([name, tool]) => {
    if (typeof tool?.execute !== "function") {
      const warning = `${name} has no execute(), so scripts cannot call it: give it to the model`;
      process.emitWarning(warning, "ToolcellWarning");
      return [];
    }
    const { description, inputSchema, outputSchema, needsApproval } = tool;
    /** @type {api.Tool} */
    const scriptTool = {
      name,
      description: typeof description === "function" ? description({}) : description,
      inputSchema,
      outputSchema,
      examples: tool.inputExamples?.map((/** @type {any} */ example) => example.input),
      deferLoading: tool.deferLoading ?? tool.providerOptions?.anthropic?.deferLoading,
      readOnly: tool.readOnly,
      destructive: tool.destructive,
      needsApproval:
        typeof needsApproval === "function"
          ? (input, context) => tool.needsApproval(input, optionsFor(context))
          : needsApproval,
      execute: (input, context) => finalOutput(tool.execute(input, optionsFor(context))),
    };
    return [scriptTool];
  });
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
