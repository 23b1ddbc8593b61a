"use strict";
// A tool's schema: JSON Schema, or an object of zod or another Standard Schema library.

/**
 * `parse` gives what the tool should get, or throws. It checks what JSON Schema cannot say.
 * @typedef {{ json: unknown, parse?: (input: unknown) => Promise<unknown> }} Schema
 */

const AI_SDK_SCHEMA = Symbol.for("vercel.ai.schema");
const ISO_DATE = /^(\d{4}-\d\d-\d\d)([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?$/;

/** By zod's name for a type that JSON lacks: how it is described, and made from what a script sent. */
const ZOD_EXTRAS = new Map([
  [
    "bigint",
    {
      json: { type: "integer" },
      make: (/** @type {any} */ value) => (Number.isInteger(value) ? BigInt(value) : value),
    },
  ],
  [
    "date",
    {
      json: { type: "string", format: "date-time" },
      make: (/** @type {any} */ value) => (isIsoDate(value) ? new Date(value) : value),
    },
  ],
]);
const ZOD_OPTIONS = {
  unrepresentable: "any",
  override(/** @type {any} */ { zodSchema, jsonSchema }) {
    Object.assign(jsonSchema, ZOD_EXTRAS.get(zodSchema._zod.def.type)?.json);
    if (hasOwnMatching(zodSchema._zod.def)) {
      delete jsonSchema.pattern;
      delete jsonSchema.allOf;
    }
  },
};

/**
 * `new Date` would take "order 1" for a day in 2001, and 30 February for one in March.
 * @param {unknown} value
 */
function isIsoDate(value) {
  const day = typeof value === "string" && ISO_DATE.exec(value)?.[1];
  return day && new Date(day).toJSON()?.startsWith(day);
}

/**
 * A JSON Schema's pattern has no flags, and sees text before `trim()` and the like. The host would
 * refuse what such a schema takes, so only zod matches it.
 * @param {any} definition
 */
function hasOwnMatching(definition) {
  if (definition.type !== "string") return false;
  const checks = (definition.checks ?? []).map((/** @type {any} */ check) => check._zod.def);
  return [definition, ...checks].some(
    ({ check, pattern }) => check === "overwrite" || /[ims]/.test(pattern?.flags ?? ""),
  );
}

/** @type {Record<"input" | "output", WeakMap<object, Schema>>} */
const converted = { input: new WeakMap(), output: new WeakMap() };

/**
 * @param {any} schema
 * @param {"input" | "output"} side
 * @returns {Schema | Promise<Schema>}
 */
function readSchema(schema, side) {
  // The AI SDK's lazy schemas are functions.
  const isJson = !(
    schema?.["~standard"] ||
    schema?.[AI_SDK_SCHEMA] ||
    typeof schema === "function"
  );
  if (isJson && schema?._def === undefined) {
    if (Object.values(schema ?? {}).some((member) => member?.["~standard"])) {
      throw new TypeError("its schema is an object of schemas: wrap it in z.object()");
    }
    return { json: schema };
  }
  return converted[side].get(schema) ?? convertOnce(schema, side);
}

/**
 * @param {any} schema
 * @param {"input" | "output"} side
 */
async function convertOnce(schema, side) {
  const result = await convert(schema, side);
  converted[side].set(schema, result);
  return result;
}

/**
 * @param {any} schema
 * @param {"input" | "output"} side
 * @returns {Promise<Schema>}
 */
async function convert(schema, side) {
  if (schema[AI_SDK_SCHEMA]) {
    const parse = async (/** @type {unknown} */ input) => {
      const result = await schema.validate(input);
      if (!result.success) throw result.error;
      return result.value;
    };
    return { json: await schema.jsonSchema, parse: schema.validate ? parse : undefined };
  }
  const standard = schema["~standard"];
  if (typeof schema === "function" && !standard) return readSchema(schema(), side);

  const parse = (/** @type {unknown} */ input) => parseStandard(standard, input);
  if (standard?.jsonSchema) {
    const libraryOptions = schema._zod ? ZOD_OPTIONS : undefined;
    return { json: standard.jsonSchema[side]({ target: "draft-2020-12", libraryOptions }), parse };
  }
  if (schema._zod) {
    // zod/mini and zod before 4.2. This copy of zod may not be the one that holds the descriptions.
    const metadata = { get: (/** @type {any} */ part) => part.meta?.(), _idmap: new Map() };
    const options = { ...ZOD_OPTIONS, io: side, ...(schema.meta && { metadata }) };
    return { json: requireFromApp("zod/v4/core").toJSONSchema(schema, options), parse };
  }
  if (schema._def === undefined) {
    throw new Error(
      `a schema of ${standard.vendor} cannot give JSON Schema: use that library's converter ` +
        "for Standard JSON Schema, or give a JSON Schema",
    );
  }
  try {
    return convert(requireFromApp("ai").zodSchema(schema), side);
  } catch (cause) {
    const advice = 'import z from "zod/v4", give a JSON Schema, or install "ai", which can';
    throw new Error(`zod 3 cannot give JSON Schema: ${advice}`, { cause });
  }
}

/**
 * npm links a package that it installs from a folder, so the app's packages may not be above this one.
 * @param {string} name
 */
function requireFromApp(name) {
  return require(require.resolve(name, { paths: [process.cwd(), __dirname] }));
}

/**
 * @param {any} standard
 * @param {unknown} input
 */
async function parseStandard(standard, input) {
  let result = await standard.validate(input);
  const mendable = standard.vendor === "zod" ? mendableOf(result.issues ?? [], []) : [];
  if (mendable.length > 0) {
    const copy = structuredClone(input);
    for (const { path, expected } of mendable) {
      const parent = path.slice(0, -1).reduce(ownMember, copy);
      const value = ownMember(parent, path.at(-1));
      if (value !== undefined) parent[path.at(-1)] = ZOD_EXTRAS.get(expected)?.make(value);
    }
    result = await standard.validate(copy);
  }
  if (!result.issues) return result.value;
  throw new Error(`invalid input: ${result.issues.slice(0, 10).map(describeIssue).join("; ")}`);
}

/**
 * The places that want a type which JSON lacks. A union has the issues of each of its options.
 * @param {any[]} issues
 * @param {PropertyKey[]} base
 * @returns {{ path: any[], expected: string }[]}
 */
function mendableOf(issues, base) {
  return issues.flatMap(({ path: own = [], expected, errors = [] }) => {
    const path = [...base, ...own];
    return ZOD_EXTRAS.has(expected) ? [{ path, expected }] : mendableOf(errors.flat(), path);
  });
}

/**
 * @param {any} object
 * @param {PropertyKey} key
 */
function ownMember(object, key) {
  return Object.hasOwn(Object(object), key) ? object[key] : undefined;
}

/** @param {{ message: string, path?: any[] }} issue */
function describeIssue({ message, path = [] }) {
  const place = path.map((step) => String(step?.key ?? step)).join(".");
  return place ? `${place}: ${message}` : message;
}

module.exports = { readSchema };
