"use strict";
// The tools that scripts may call, and the text that a model needs about them.

const { checkOptions, checkType, show } = require("./arguments.js");
const { decode, decodePaced } = require("./decode.js");
const { complete } = require("./operations.js");
const { Policy } = require("./policy.js");
const { Toolbox } = require("./toolbox.js");

/** @import * as native from "./native.js" */
/** @import * as api from "../index.js" */
/** @import { Settings } from "./toolbox.js" */

/** @type {WeakMap<object, Toolbox>} */
const toolboxes = new WeakMap();
const NO_TOOLS = new Toolbox([], {});

class Catalog {
  /**
   * @param {api.Tools} [tools]
   * @param {api.CatalogOptions} [options]
   */
  constructor(tools = [], options = {}) {
    toolboxes.set(this, new Toolbox(sourcesOf(tools), settingsOf(options)));
  }

  /**
   * @param {string} text
   * @param {api.CatalogOptions} [options]
   */
  static fromJson(text, options = {}) {
    checkType("the JSON", text, "string");
    return catalogOf(new Toolbox([text], settingsOf(options)));
  }

  #load() {
    return toolboxOf(/** @type {any} */ (this)).load();
  }

  /** @param {(catalog: native.Catalog) => native.Operation<string>} describe */
  async #read(describe) {
    return decodePaced(await complete(describe(await this.#load())));
  }

  async ready() {
    await this.#load();
    return this;
  }

  /**
   * @param {string} query
   * @param {api.SearchOptions} [options]
   */
  async search(query, options = {}) {
    checkType("the query", query, "string");
    checkOptions(options, ["limit", "regex"]);
    const { limit = 5, regex = false } = options;
    if (!Number.isInteger(limit) || limit < 0) {
      throw new TypeError(`limit must be a whole number from 0, not ${show(limit)}`);
    }
    /** @type {[string, string | null, string][]} */
    const hits = await this.#read((it) => it.search(query, Math.min(limit, 2 ** 31), regex));
    return hits.map(([name, pythonName, definition]) => ({ name, pythonName, definition }));
  }

  /** @param {string} [api] */
  async codeTool(api = "anthropic") {
    const definition = await this.#read((it) => it.codeTool());
    const { input_schema: parameters, ...rest } = definition;
    if (api === "anthropic") return definition;
    if (api === "openai") return { type: "function", function: { ...rest, parameters } };
    if (api === "openai-responses") return { type: "function", ...rest, parameters, strict: false };
    throw new TypeError(`api is "anthropic", "openai" or "openai-responses", not ${show(api)}`);
  }

  prompt() {
    return this.#read((it) => it.prompt());
  }

  pyi() {
    return this.#read((it) => it.pyi());
  }

  tools() {
    return this.#read((it) => it.tools());
  }

  warnings() {
    return this.#read((it) => it.warnings());
  }

  outputSchemas() {
    return this.#read((it) => it.outputSchemas());
  }

  /** @param {string} name */
  async get(name) {
    checkType("the name", name, "string");
    return decode((await this.#load()).definition(name)) ?? undefined;
  }
}

/**
 * @param {api.CatalogOptions} options
 * @returns {Settings}
 */
function settingsOf(options) {
  checkOptions(options, ["convention", "fuse", "handler", "policy", "ranker"]);
  const policy = options.policy === undefined ? undefined : new Policy(options.policy);
  return { ...options, policy: policy && Policy.nativeOf(policy) };
}

/**
 * @param {any} tools
 * @returns {object[]}
 */
function sourcesOf(tools) {
  const isWrapper = Array.isArray(tools?.tools) && !("name" in tools);
  const isList = typeof tools === "object" && tools !== null && Symbol.iterator in tools;
  return (isWrapper ? tools.tools : isList ? [...tools] : [tools]).map((/** @type {any} */ it) => {
    const isTool = typeof it === "object" && it !== null && ("name" in it || "type" in it);
    if (toolboxes.has(it) || isTool) return toolboxes.get(it) ?? it;
    throw new TypeError(`a tool is an object with a name, or a Catalog, not ${show(it)}`);
  });
}

/**
 * @param {api.Tools | undefined} tools
 * @returns {Toolbox}
 */
function toolboxOf(tools) {
  if (tools == null) return NO_TOOLS;
  return toolboxes.get(tools) ?? new Toolbox(sourcesOf(tools), { isBrief: true });
}

/** @param {Toolbox} toolbox */
function catalogOf(toolbox) {
  const catalog = new Catalog();
  toolboxes.set(catalog, toolbox);
  return catalog;
}

/**
 * @param {api.Tools} tools
 * @param {() => Promise<native.Runtime>} runtime
 */
function catalogForRuntime(tools, runtime) {
  return catalogOf(new Toolbox(sourcesOf(tools), { runtime }));
}

module.exports = { Catalog, catalogForRuntime, toolboxOf };
