#!/usr/bin/env node
// Runs the scripts in dist/ from their compiled form, since compiling costs more than most commands' work.
// This file is CommonJS, because starting the loader of ES modules would take a good part of a short command.
'use strict';
const fs = require('node:fs');
const { dirname, join } = require('node:path');
const { Script } = require('node:vm');

const dist = join(dirname(__dirname), 'dist');

if (!fs.existsSync(dist)) {
  process.stderr.write('error: provisioning is not built\n  In its folder, run: npm ci && npm run build\n');
  process.exit(2);
}
load('parser');

function load(name) {
  const filename = join(dist, `${name}.cjs`);
  const module = { exports: {} };
  // Code from a cache cannot use import() itself.
  compile(filename).runInThisContext()(module, require, filename, (specifier) => import(specifier), load);
  return module.exports;
}

/** The cache lies beside the script, so only who may change the one can change the other. It is optional. */
function compile(filename) {
  const source = fs.readFileSync(filename, 'latin1');
  const cache = `${filename}.${process.version}-${process.arch}.cache`;
  const cachedData = attempt(() => fs.readFileSync(cache));
  const canKeep = !cachedData && attempt(() => fs.accessSync(dist, fs.constants.W_OK) ?? true);
  if (!canKeep) return new Script(source, { filename, cachedData });

  // All functions are compiled, not only those that this command calls, so that one cache serves every command.
  const { setFlagsFromString } = require('node:v8');
  setFlagsFromString('--no-lazy');
  const script = new Script(source, { filename });
  setFlagsFromString('--lazy');
  const partial = `${filename}.${process.pid}.cache`;
  attempt(() => {
    fs.writeFileSync(partial, script.createCachedData(), { flag: 'wx', flush: true });
    fs.renameSync(partial, cache);
  });
  return script;
}

function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}
