"use strict";
// A catalog's definitions in the native module, paired with their implementations.

const { addon } = require("./addon.js");
const { describe } = require("./definitions.js");
const { decodePaced } = require("./decode.js");
const { encoding } = require("./encode.js");
const { CatalogError, messageOf, translating } = require("./errors.js");
const { complete, eventLoop, register } = require("./operations.js");
const { paced, pause } = require("./pacing.js");

/** @import * as native from "./native.js" */
/** @import * as api from "../index.js" */
/** @import { Implementation } from "./definitions.js" */

/**
 * @typedef {object} Settings
 * @property {api.Handler} [handler]
 * @property {api.Convention} [convention]
 * @property {api.Ranker} [ranker]
 * @property {boolean} [fuse]
 * @property {native.Policy} [policy]
 * @property {() => Promise<native.Runtime>} [runtime] The prompt describes this one.
 * @property {boolean} [isBrief] It serves one session, so nothing need be learnt about its results.
 */

const CACHE_SIZE = 32;
const ALL_CALLERS = ["direct", "code_execution_20260120"];

/**
 * Callers pass the same list to every run. This holds definitions only, never a function.
 * @type {Map<string, native.Catalog>}
 */
const cache = new Map();
/** @type {WeakMap<native.Catalog, number>} */
const numbers = new WeakMap();
let lastNumber = 0;

class Toolbox {
  #sources;
  #children;
  #settings;
  /** @type {Map<string, Implementation>} */
  #implementations = new Map();
  /** @type {Promise<native.Catalog> | undefined} */
  #loading;
  /** @type {native.Catalog | undefined} */
  #loaded;
  /**
   * The native module refers to this weakly.
   * @type {((query: string) => Promise<string>) | undefined}
   */
  #rank;

  /**
   * @param {(object | string | Toolbox)[]} sources Tools, the text of a tools file, and toolboxes.
   * @param {Settings} settings
   */
  constructor(sources, settings) {
    this.#sources = sources;
    this.#children = sources.filter((source) => source instanceof Toolbox);
    this.#settings = { ...settings };
    this.#inherit();
  }

  /** A model may have been given a child's prompt, so its convention must still hold. */
  #inherit() {
    const settings = this.#settings;
    const others = this.#children.map((child) => child.#settings);
    const conventions = new Set(others.flatMap(({ convention }) => convention ?? []));
    if (!settings.convention && conventions.size > 1) {
      throw new CatalogError("these catalogs differ in convention: give one as `convention`");
    }
    settings.convention ??= [...conventions][0];
    const ranked = others.find(({ ranker }) => ranker);
    if (ranked && !settings.ranker) [settings.ranker, settings.fuse] = [ranked.ranker, ranked.fuse];
  }

  /** @returns {Promise<native.Catalog>} */
  load() {
    return (this.#loading ??= this.#join());
  }

  async #join() {
    const { convention, policy, runtime, ranker, fuse = false, isBrief = false } = this.#settings;
    const parts = await this.#parts();
    let joined = parts.length === 1 ? parts[0] : await merged(parts);
    // Other catalogs share the cached definitions, but must not share their results' shapes.
    if (parts.length > 1 || this.#children.length === 0) joined = joined.withNewShapes(isBrief);
    if (convention) joined = translating(() => joined.withConvention(convention));
    if (policy) joined = joined.withPolicy(policy);
    if (runtime) joined = (await runtime()).catalog(joined);
    if (ranker) {
      const tools = await decodePaced(await complete(joined.tools()));
      this.#rank = async (query) => JSON.stringify([...(await ranker(query, tools))]);
      joined = joined.withRanker(eventLoop, register(this.#rank), fuse);
    }
    return (this.#loaded = joined);
  }

  async #parts() {
    /** @type {any[]} */
    const functions = [];
    /** @type {any[]} */
    const definitions = [];
    /** @type {(any[] | string | Toolbox)[]} */
    const groups = [];
    for (const source of this.#sources) {
      if (source instanceof Toolbox || typeof source === "string") {
        groups.push(source);
        continue;
      }
      const { name, definition, implementation } = await describe(source);
      // A provider's entry or a namespace may have a tool's name, and must not take its place.
      if (Object.values(implementation).some(Boolean)) {
        this.#implementations.set(name, implementation);
      }
      const group = implementation.execute ? functions : definitions;
      if (group.push(definition) === 1) groups.push(group);
      const turn = pause();
      if (turn) await turn;
    }
    // In a list of definitions, one's callers bear on the others'. Among functions they do not.
    if (functions.some((definition) => definition.allowed_callers)) {
      for (const definition of functions) definition.allowed_callers ??= ALL_CALLERS;
    }
    const parts = [];
    for (const group of groups) {
      parts.push(await (group instanceof Toolbox ? group.load() : parsed(group)));
    }
    return parts;
  }

  /**
   * Call this after `load` has finished.
   * @param {string} name
   * @returns {Implementation | undefined}
   */
  implementation(name) {
    const owner = this.#children.find((child) => child.#loaded?.has(name));
    const found = this.#implementations.get(name) ?? owner?.implementation(name);
    const { handler } = this.#settings;
    if (found?.execute || !handler) return found;
    return { ...found, execute: (_, context) => handler(context.call, context) };
  }
}

/** @param {any[] | string} definitions */
async function parsed(definitions) {
  const json = typeof definitions === "string" ? definitions : await jsonOf(definitions);
  return cached(`text ${json}`, () => addon.parseCatalog(json));
}

/** @param {any[]} definitions */
async function jsonOf(definitions) {
  try {
    return await paced(encoding(definitions));
  } catch (cause) {
    const message = `the tools cannot be written as JSON: ${messageOf(cause)}`;
    throw new CatalogError(message, { cause });
  }
}

/** @param {native.Catalog[]} parts */
function merged(parts) {
  for (const part of parts) numbers.set(part, numbers.get(part) ?? ++lastNumber);
  return cached(`parts ${parts.map((part) => numbers.get(part))}`, () =>
    addon.mergeCatalogs(parts),
  );
}

/**
 * @param {string} key
 * @param {() => native.Operation<native.Catalog>} build
 */
async function cached(key, build) {
  const catalog = cache.get(key) ?? (await complete(build()));
  // A map keeps the order of insertion, so the first key is the one that was used longest ago.
  cache.delete(key);
  cache.set(key, catalog);
  if (cache.size > CACHE_SIZE) cache.delete(cache.keys().next().value ?? "");
  return catalog;
}

module.exports = { Toolbox };
