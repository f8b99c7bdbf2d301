// Loaded into Gemini CLI before its own code. It keeps the repository's configuration out of that process's sight.
//
// Gemini CLI has no setting for this: it starts MCP servers only in a folder that it trusts, and in such a folder it
// obeys `.gemini`, `.agents` and `GEMINI.md`. The files stay where they are, for git and for every command.
"use strict";
const childProcess = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const { syncBuiltinESMExports } = require("node:module");
const { fileURLToPath } = require("node:url");

if (parseInt(process.versions.node, 10) < 20) {
  console.error(`Gemini CLI needs Node.js 20 or later, and the one on PATH is ${process.version}`);
  process.exit(1);
}

/** @type {{home: string, guide: string, nowhere: string, bash: string}} */
const own = JSON.parse(fs.readFileSync(path.join(path.dirname(__filename), "preload.json"), "utf8"));
const SETTINGS = new Set([".gemini", ".agents", ".geminiignore"]);
const GUIDES = new Set(["GEMINI.md", "MEMORY.md"]);

/**
 * The path that is opened in place of `given`.
 * @param {unknown} given
 * @param {boolean} isLookUp Gemini CLI finds guides with `access`, which its file tools do not depend on.
 * @returns {unknown}
 */
function seen(given, isLookUp) {
  if (typeof given !== "string" && !(given instanceof URL)) return given;
  const file = path.resolve(typeof given === "string" ? given : fileURLToPath(given));
  // A command could rewrite the one in its home.
  if (file === path.join(own.home, "GEMINI.md")) return own.guide;
  if (isLookUp && GUIDES.has(path.basename(file))) return own.nowhere;
  const isOwn = file === own.home || file.startsWith(own.home + path.sep);
  return !isOwn && file.split(path.sep).some((name) => SETTINGS.has(name)) ? own.nowhere : given;
}

for (const name of ["access", "exists", "lstat", "open", "opendir", "readFile", "readdir", "stat"]) {
  for (const [holder, key] of [[fs, name], [fs, `${name}Sync`], [fs.promises, name]]) {
    const original = holder[key];
    if (!original) continue;
    const redirected = (given, ...rest) => original.call(holder, seen(given, name === "access"), ...rest);
    holder[key] = Object.assign(redirected, original);
  }
}

// It runs hooks with the first bash on PATH, which may lead into the repository, and that would read `~/.bashrc`.
const { spawn } = childProcess;
childProcess.spawn = (program, args, ...rest) =>
  path.basename(program) === "bash" && Array.isArray(args)
    ? spawn(own.bash, ["--norc", ...args], ...rest)
    : spawn(program, args, ...rest);

syncBuiltinESMExports();
