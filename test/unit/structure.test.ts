import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { orderByNeeds } from '../../src/engine/graph/order.js';

const ROOT = join(import.meta.dirname, '../..');

// The linter holds folders to their order. Within a folder, only types may refer to each other.
test('no file needs itself to be loaded first', () => {
  const files = ['src', 'providers']
    .flatMap((folder) => readdirSync(join(ROOT, folder), { recursive: true }).map((path) => join(folder, path)))
    .filter((path) => path.endsWith('.ts'));
  const importsOf = (file) =>
    [
      ...readFileSync(join(ROOT, file), 'utf8').matchAll(/^(?:import|export) (?!type )[^;]*? from '(\.[^']*)\.js';/gm),
    ].map(([, path]) => join(dirname(file), `${path}.ts`));
  expect(importsOf('src/cli/main.ts')).toContain('src/commands/catalogue/program.ts');
  expect(orderByNeeds(files, importsOf).cycle).toBeUndefined();
});
