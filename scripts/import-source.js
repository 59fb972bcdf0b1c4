import { build } from 'esbuild';

/** Imports a TypeScript module, which Node.js 20 cannot do by itself. */
export async function importSource(path) {
  const outfile = `build/${path.replaceAll('/', '-').replace(/\.ts$/, '.js')}`;
  await build({ entryPoints: [path], outfile, bundle: true, format: 'esm', packages: 'external' });
  return import(`../${outfile}`);
}
