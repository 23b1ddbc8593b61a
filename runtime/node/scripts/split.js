"use strict";
// Turns the tarballs that `npm pack` made on each platform into those for the registry:
//
//     node split.js OUTPUT_FOLDER TARBALL...
//
// One has only the JavaScript. Its optional dependencies are the others, each with one platform's
// binaries. They are versions of the same package, so that nobody else can publish them.

const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const { tmpdir } = require("node:os");
const { join, resolve } = require("node:path");

/**
 * @param {string} folder
 * @param {object} manifest
 * @param {string} output
 */
function pack(folder, manifest, output) {
  fs.writeFileSync(join(folder, "package.json"), JSON.stringify(manifest, null, 2));
  const args = ["pack", "--loglevel=warn", "--pack-destination", resolve(output)];
  execFileSync("npm", args, { cwd: folder, stdio: "inherit" });
}

const [output, ...tarballs] = process.argv.slice(2);
if (tarballs.length === 0) throw new Error("usage: node split.js OUTPUT_FOLDER TARBALL...");
fs.mkdirSync(output, { recursive: true });
const scratch = fs.mkdtempSync(join(tmpdir(), "toolcell-"));
const folder = join(scratch, "package");
/** @type {Record<string, string>} */
const optionalDependencies = {};
let manifest;

try {
  for (const tarball of tarballs) {
    fs.rmSync(folder, { recursive: true, force: true });
    execFileSync("tar", ["-xzf", tarball, "-C", scratch]);
    manifest = JSON.parse(fs.readFileSync(join(folder, "package.json"), "utf8"));
    const { name, license } = manifest;
    for (const platform of fs.readdirSync(join(folder, "native"))) {
      const [os, cpu] = platform.split("-");
      const version = `${manifest.version}-${platform}`;
      const files = [`native/${platform}`, "licenses"];
      const libc = os === "linux" ? ["glibc"] : undefined;
      pack(folder, { name, version, license, os: [os], cpu: [cpu], libc, files }, output);
      optionalDependencies[`${name}-${platform}`] = `npm:${name}@${version}`;
    }
  }
  fs.rmSync(join(folder, "native"), { recursive: true });
  pack(folder, { ...manifest, scripts: undefined, optionalDependencies }, output);
} finally {
  fs.rmSync(scratch, { recursive: true });
}
