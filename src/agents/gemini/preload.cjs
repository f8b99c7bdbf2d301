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

/** @type {{home: string, guide: string, nowhere: string, workspace: string}} */
const own = JSON.parse(fs.readFileSync(path.join(path.dirname(__filename), "preload.json"), "utf8"));
const SETTINGS = new Set([".gemini", ".agents", ".geminiignore"]);
const GUIDES = new Set(["GEMINI.md", "MEMORY.md"]);

/**
 * The path that is opened in place of `given`.
 * @param {unknown} given
 * @param {boolean} isLookUp Gemini CLI finds guides with `access`, which its file tools do not depend on.
 * @returns {unknown}
 */
function shownPath(given, isLookUp) {
  if (typeof given !== "string" && !(given instanceof URL)) return given;
  const file = path.resolve(typeof given === "string" ? given : fileURLToPath(given));
  // A command could rewrite the one in its home.
  if (file === path.join(own.home, "GEMINI.md")) return own.guide;
  if (isLookUp && GUIDES.has(path.basename(file))) return own.nowhere;
  const names = path.relative(own.workspace, file).split(path.sep);
  const isOwn = file === own.home || file.startsWith(own.home + path.sep);
  return !isOwn && names.some((name) => SETTINGS.has(name)) ? own.nowhere : given;
}

/**
 * @param {Function & {native?: Function}} original
 * @param {boolean} isLookUp
 * @returns {Function}
 */
function redirected(original, isLookUp) {
  const native = original.native && { native: redirected(original.native, isLookUp) };
  return Object.assign((given, ...rest) => original(shownPath(given, isLookUp), ...rest), original, native);
}

for (const name of ["access", "exists", "lstat", "open", "opendir", "readFile", "readdir", "readlink", "realpath", "stat"]) {
  for (const [holder, key] of [[fs, name], [fs, `${name}Sync`], [fs.promises, name]]) {
    if (holder[key]) holder[key] = redirected(holder[key], name === "access");
  }
}

// It takes variables away from what it starts, and switches off git's system settings and credential helpers. In the
// jail those lead to the gateway.
const { GEMINI_API_KEY: _, ...jailVariables } = process.env;
const isKept = ([name]) => !name.startsWith("GIT_CONFIG_") && name !== "GEMINI_API_KEY";
const { spawn } = childProcess;
childProcess.spawn = (program, args, options) => {
  if (!Array.isArray(args) || !options?.env) return spawn(program, args, options);
  const env = { ...jailVariables, ...Object.fromEntries(Object.entries(options.env).filter(isKept)) };
  // The first bash on PATH may be the repository's, and any would read `~/.bashrc` before it runs a hook.
  const isBash = path.basename(program) === "bash";
  return spawn(isBash ? "/bin/bash" : program, isBash ? ["--norc", ...args] : args, { ...options, env });
};

syncBuiltinESMExports();
