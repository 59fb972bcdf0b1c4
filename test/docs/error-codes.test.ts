import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ERROR_CODES } from '../../src/base/errors/codes.js';

const repository = join(import.meta.dirname, '../..');
const read = (path) => readFileSync(join(repository, path), 'utf8');

test('the source uses every registered error code', () => {
  const source = ['src', 'providers']
    .flatMap((folder) => readdirSync(join(repository, folder), { recursive: true }).map((path) => join(folder, path)))
    .filter((path) => path.endsWith('.ts'))
    .map(read)
    .join('\n');
  // The registry's own keys have no quotes, so they do not count as uses.
  expect(Object.keys(ERROR_CODES).filter((code) => !source.includes(`'${code}'`))).toEqual([]);
});

test('the causes and remedies stay out of the built command', () => {
  const [cause] = ERROR_CODES.ssh_unreachable;
  expect(['dist/parser.cjs', 'dist/engine.cjs'].filter((path) => read(path).includes(cause))).toEqual([]);
});
