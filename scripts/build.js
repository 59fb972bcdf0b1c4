// Bundles the command into dist/. Loading hundreds of small modules would cost more than most commands' work.
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { build } from 'esbuild';
import { writeValidators } from './schemas.js';

// Every command that reads an infra needs these. All other libraries load from node_modules, on demand.
const BUNDLED = ['ajv', 'chalk', 'commander', 'fastest-levenshtein', 'picomatch', 'semver', 'yaml'];

const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));

await writeValidators();
rmSync('dist', { recursive: true, force: true });
const { metafile } = await build({
  entryPoints: { index: 'src/index.ts', ...programs() },
  outdir: 'dist',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  minifyWhitespace: true,
  minifySyntax: true,
  external: Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)),
  // The bundled libraries require nothing but Node's own modules.
  banner: { js: 'const require=process.getBuiltinModule;' },
  plugins: [requiredBuiltins()],
  metafile: true,
  logLevel: 'warning',
});
writeFileSync('dist/THIRD-PARTY-LICENSES.txt', licences(Object.keys(metafile.inputs)));

/** NAME.main.ts is a program of its own, built to dist/NAME.js. */
function programs() {
  const paths = ['src', 'providers'].flatMap((folder) =>
    readdirSync(folder, { recursive: true }).map((path) => `${folder}/${path}`),
  );
  return Object.fromEntries(
    paths.filter((path) => path.endsWith('.main.ts')).map((path) => [basename(path, '.main.ts'), path]),
  );
}

/** Importing one of Node's modules loads all its optional parts, such as Web Crypto. Requiring it does not. */
function requiredBuiltins() {
  const setup = (plugin) => {
    plugin.onResolve({ filter: /^node:/ }, ({ path }) => ({ path, namespace: 'builtin' }));
    plugin.onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule(${JSON.stringify(path)});`,
    }));
  };
  return { name: 'required-builtins', setup };
}

function licences(inputs) {
  const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  return [...folders]
    .flatMap((folder) => ['LICENSE', 'license', 'LICENSE.md'].map((name) => `${folder}/${name}`).find(existsSync) ?? [])
    .map((file) => `${file.split('node_modules/').at(-1)}\n\n${readFileSync(file, 'utf8')}`)
    .join('\n\n');
}
