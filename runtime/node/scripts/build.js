"use strict";
// Builds the native module with cargo, and puts it and the compiled interpreter in ../native.
// npm runs this for `npm install` of the folder and for `npm pack`.
//
// TOOLCELL_NODE_LIBRARY names a library that is built already, to use in place of cargo's.

const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const { basename, join } = require("node:path");

const PACKAGE = join(__dirname, "..");
const WORKSPACE = join(PACKAGE, "..", "..");
const LICENSES = [
  "LICENSE-APACHE",
  "LICENSE-MIT",
  "runtime/guest/LICENSE-PYTHON",
  "runtime/guest/NOTICE.md",
];

/** Gives the library's path, which cargo's settings decide. */
function buildLibrary() {
  const command = "build --release --locked --package toolcell-node";
  const args = [...command.split(" "), "--message-format=json-render-diagnostics"];
  const output = execFileSync("cargo", args, {
    // From here a relative CARGO_TARGET_DIR means what it does to `cargo build` in the checkout.
    cwd: WORKSPACE,
    encoding: "utf8",
    maxBuffer: Infinity,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const messages = output
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  return messages.findLast(({ target }) => target?.name === "toolcell_node").filenames[0];
}

const library = fs.readFileSync(process.env.TOOLCELL_NODE_LIBRARY || buildLibrary());
const folder = join(PACKAGE, "native", `${process.platform}-${process.arch}`);
const addon = join(folder, "toolcell.node");
const isCurrent =
  fs.existsSync(join(folder, "interpreter.cwasm")) &&
  fs.existsSync(addon) &&
  fs.readFileSync(addon).equals(library);

if (!isCurrent) {
  // Writing over the old files would crash any process that has them mapped.
  fs.rmSync(folder, { recursive: true, force: true });
  fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(addon, library, { mode: 0o755 });
  require(addon).precompile(folder);
}
for (const file of LICENSES) {
  fs.cpSync(join(WORKSPACE, file), join(PACKAGE, "licenses", basename(file)));
}
