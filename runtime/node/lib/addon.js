"use strict";
// Loads the native module, which `native.d.ts` declares.

const { existsSync } = require("node:fs");
const { join } = require("node:path");

const { ToolcellError } = require("./errors.js");

const platform = `${process.platform}-${process.arch}`;

/** A build puts it in this package. From the registry it comes in a package for each platform. */
function find() {
  const file = `native/${platform}/toolcell.node`;
  const own = join(__dirname, "..", file);
  try {
    return existsSync(own) ? own : require.resolve(`toolcell-${platform}/${file}`);
  } catch (cause) {
    throw new ToolcellError(
      `toolcell has no native module for ${platform}. Install it on this platform, with optional ` +
        "dependencies; or, in a checkout, build it with `npm run prepare` in runtime/node.",
      { cause },
    );
  }
}

const path = find();
/** @type {typeof import("./native.js")} */
const addon = require(path);
addon.lookBeside(path);

module.exports = { addon };
