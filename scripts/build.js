// Bundles the command and the library API into dist/.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';
import { writeValidators } from './schemas.js';

// Few commands need these, or they read files of their own. They load from node_modules, on demand.
const UNBUNDLED = ['@aws-sdk/*', 'age-encryption', 'cpu-features', 'execa'];

const NATIVE_CIPHERS = { 'sshcrypto\\.node$': (path) => `ssh2/lib/protocol/${path.slice(2)}` };

const COMMON = { bundle: true, platform: 'node', target: 'node20.19', logLevel: 'warning' };

await writeValidators();
rmSync('dist', { recursive: true, force: true });
await Promise.all([
  buildModules(),
  build({ ...COMMON, entryPoints: ['build/bundle-schemas.js'], outfile: 'dist/bundle-schemas.cjs' }),
]);
const inputs = await Promise.all([
  buildScript('parser', 'src/cli/main.ts', { '^\\./engine\\.js$': (path) => path }),
  buildScript('engine', 'src/cli/engine.ts', {
    '^#bundle-schemas$': () => '../dist/bundle-schemas.cjs',
    ...NATIVE_CIPHERS,
  }),
  buildScript('local-server', 'providers/local/daemon/main.ts', NATIVE_CIPHERS),
]);
writeFileSync('dist/THIRD-PARTY-LICENSES.txt', licences(inputs.flat()));
// Run a command that loads both bundles, so that their code caches are written now.
spawnSync(process.execPath, ['bin/provisioning.js', 'completion', 'bash']);

/**
 * Writes a bundle in the form that bin/load.js loads: one function, in ASCII, that calls no import() itself.
 * `outside` maps patterns of imports that stay imports to their paths at run time. Returns the files that went in.
 */
async function buildScript(name, entry, outside) {
  const setup = (plugin) => {
    for (const [pattern, pathOf] of Object.entries(outside))
      plugin.onResolve({ filter: new RegExp(pattern) }, ({ path }) => ({ path: pathOf(path), external: true }));
  };
  const { outputFiles, metafile } = await build({
    ...COMMON,
    entryPoints: [entry],
    format: 'cjs',
    minifyWhitespace: true,
    minifySyntax: true,
    external: UNBUNDLED,
    plugins: [{ name: 'outside', setup }],
    define: { 'import.meta.url': '__url' },
    metafile: true,
    write: false,
  });
  const code = outputFiles[0].text
    .replaceAll(/\bimport\(/g, '__import(')
    .replaceAll(/[\u0080-\uffff]/g, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
  const lines = [
    '(function (module, require, __filename, __import) {"use strict";',
    'const __dirname = require("node:path").dirname(__filename);',
    'const __url = require("node:url").pathToFileURL(__filename).href;',
    code,
    '})',
  ];
  writeFileSync(`dist/${name}.cjs`, lines.join('\n'));
  return Object.keys(metafile.inputs);
}

function buildModules() {
  const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
  return build({
    ...COMMON,
    entryPoints: {
      index: 'src/api/index.ts',
      'local-balancer': 'providers/local/balancer/main.ts',
      'qemu-balancer': 'providers/qemu/balancer-main.ts',
      'qemu-switch': 'providers/qemu/switch-main.ts',
    },
    outdir: 'dist',
    splitting: true,
    format: 'esm',
    external: Object.keys(dependencies),
  });
}

function licences(inputs) {
  const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  const names = ['LICENSE', 'license', 'LICENSE.md', 'LICENSE.txt'];
  return [...folders]
    .flatMap((folder) => names.map((name) => `${folder}/${name}`).find(existsSync) ?? [])
    .map((file) => `${file.split('node_modules/').at(-1)}\n\n${readFileSync(file, 'utf8')}`)
    .join('\n\n');
}
