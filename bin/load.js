// Loads a bundle from V8's code cache. Without the cache, `validate` of 3 servers takes 38% more processor time
// (`npm run bench -- startup`).
//
// scripts/build.js writes each bundle as one function, whose parameters `load` fills in.
// The files of this folder are CommonJS, because Node.js starts that faster than an ES module.
'use strict';
const fs = require('node:fs');
const { dirname, join } = require('node:path');
const { Script } = require('node:vm');

const dist = join(dirname(__dirname), 'dist');

if (!fs.existsSync(dist)) {
  process.stderr.write('error: provisioning is not built\n  In its folder, run: npm ci && npm run build\n');
  process.exit(2);
}
module.exports = { load };

function load(name) {
  const filename = join(dist, name);
  const module = { exports: {} };
  const bundle = compile(filename).runInThisContext();
  bundle(module, require, filename, importForBundle);
  return module.exports;
}

/** The bundles call this in place of import(), which does not work in code that comes from a cache. */
async function importForBundle(specifier) {
  return specifier === './engine.js' ? load('engine.cjs') : import(specifier);
}

/** The cache lies beside its bundle, so that only someone who may change the bundle can change the cache. */
function compile(filename) {
  // The bundles are ASCII, and latin1 is the fastest way to read that.
  const source = fs.readFileSync(filename, 'latin1');
  const cacheFile = `${filename}.${process.version}-${process.arch}.cache`;
  if (mayAccess(cacheFile, fs.constants.R_OK)) {
    return new Script(source, { filename, cachedData: fs.readFileSync(cacheFile) });
  }
  if (!mayAccess(dist, fs.constants.W_OK)) return new Script(source, { filename });

  // Compile all functions, not only those that this command calls, so that one cache serves every command.
  const { setFlagsFromString } = require('node:v8');
  setFlagsFromString('--no-lazy');
  const script = new Script(source, { filename });
  setFlagsFromString('--lazy');
  try {
    require('write-file-atomic').sync(cacheFile, script.createCachedData());
  } catch {
    // Without a cache, as on a full disk, the command only starts more slowly.
  }
  return script;
}

function mayAccess(path, mode) {
  try {
    fs.accessSync(path, mode);
    return true;
  } catch {
    return false;
  }
}
