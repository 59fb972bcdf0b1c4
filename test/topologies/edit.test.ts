import { chmodSync, lstatSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Source } from '../../src/config/yaml/source.js';
import { withValue } from '../../src/config/yaml/edit.js';
import { Scaling } from '../../src/commands/scaling.js';
import { testFolder } from '../support/folders.js';
import { loadFolder } from './support.js';

const edit = (text, file = 'settings.yaml') => withValue(new Source(file, text), ['pools', 'a', 'replicas'], 12);

test.each([
  ['pools:\n  a:\n    replicas:   2  # two\n', 'pools:\n  a:\n    replicas:   12  # two\n'],
  ['pools: {b: {replicas: 2}, "a": {replicas: "2"}}', 'pools: {b: {replicas: 2}, "a": {replicas: 12}}'],
  ['pools:\n  a:\n    replicas:\n  b: {}\n', 'pools:\n  a:\n    replicas: 12\n  b: {}\n'],
  ['pools:\n  a:\n    replicas: # none\n', 'pools:\n  a:\n    replicas: 12 # none\n'],
  ['pools:\n  a: {}\n', 'pools:\n  a: { replicas: 12 }\n'],
  ['pools:\n  a:\n', 'pools:\n  a: { replicas: 12 }\n'],
  ['pools:\n  a: { class: w }\n', 'pools:\n  a: { replicas: 12, class: w }\n'],
  [
    'pools:\r\n  a:\r\n    class: w # é\r\n\r\nz: 1\r\n',
    'pools:\r\n  a:\r\n    class: w # é\r\n    replicas: 12\r\n\r\nz: 1\r\n',
  ],
  ['pools:\n  b:\n    text: |\n      x\nz: 1\n', 'pools:\n  b:\n    text: |\n      x\n  a: { replicas: 12 }\nz: 1\n'],
  ['name: x', 'name: x\npools: { a: { replicas: 12 } }'],
  ['n: &n 2\npools: { a: { replicas: *n } }', 'n: &n 2\npools: { a: { replicas: 12 } }'],
  [
    'w: &w { replicas: 2 }\npools:\n  a:\n    <<: *w\n',
    'w: &w { replicas: 2 }\npools:\n  a:\n    <<: *w\n    replicas: 12\n',
  ],
])('%j', (before, after) => expect(edit(before)).toBe(after));

test('JSON stays JSON', () => {
  expect(JSON.parse(edit('{"pools": {"b": {}}}', 'settings.json'))).toEqual({ pools: { a: { replicas: 12 }, b: {} } });
});

test.each([
  ['pools: { a: { replicas: &n 2 }, b: { replicas: *n } }', 'an anchor shares it'],
  ['pools: { a: &w { replicas: 2 }, b: *w }', 'an anchor shares it'],
  ['pools: { b: &w { class: w }, a: *w }', 'an anchor shares it'],
  ['pools:\n  a:\n    replicas: ${{ env.N }}', 'it comes from a reference'],
])('%j is refused', (text, message) => expect(() => edit(text)).toThrow(message));

const text = (replicas) => `name: x # é\ntopologies: { t: { class: c, pools: { p: { replicas: ${replicas} } } } }\n`;

async function prepared(files, link = undefined) {
  const folder = testFolder({ 'library/classes/c.yaml': { version: '1.0.0', pools: { p: {} } }, ...files });
  const file = join(folder, 'settings.yaml');
  if (link) symlinkSync(link, file);
  const scaling = new Scaling(file, { topology: 't', pool: 'p', replicas: 3 });
  const { infra, servers } = await loadFolder(folder, { amend: (settings) => scaling.amend(settings) });
  expect(Object.keys(servers)).toHaveLength(3);
  scaling.prepare(infra);
  return { folder, file, scaling };
}

test.each([
  ['UTF-8 with a BOM', (each) => Buffer.from(`\ufeff${each}`)],
  ['UTF-16', (each) => Buffer.from(`\ufeff${each}`, 'utf16le')],
  ['big-endian UTF-16', (each) => Buffer.from(`\ufeff${each}`, 'utf16le').swap16()],
])('keeps %s, the mode and a link', async (_, encode) => {
  const { folder, file, scaling } = await prepared({ 'real.yaml': encode(text(1)) }, 'real.yaml');
  chmodSync(file, 0o640);
  scaling.commit();
  expect(readFileSync(file)).toEqual(encode(text(3)));
  expect([lstatSync(file).isSymbolicLink(), statSync(file).mode & 0o777]).toEqual([true, 0o640]);
  expect(readdirSync(folder).sort()).toEqual(['library', 'real.yaml', 'settings.yaml']);
});

test('overrides a base file, which other infras may share', async () => {
  const { folder, file, scaling } = await prepared({
    'base.yaml': text(1),
    'settings.yaml': 'name: y\nextends: [base.yaml]\n',
  });
  scaling.commit();
  expect(readFileSync(join(folder, 'base.yaml'), 'utf8')).toBe(text(1));
  expect(readFileSync(file, 'utf8')).toContain('topologies: { t: { pools: { p: { replicas: 3 } } } }\n');
  expect(await loadFolder(folder)).toMatchObject({ errors: [], infra: { servers: { size: 3 } } });
});

test('loses no edit that was made meanwhile', async () => {
  const { file, scaling } = await prepared({ 'settings.yaml': text(1) });
  writeFileSync(file, text(7));
  expect(() => scaling.commit()).toThrow('was edited while this command ran');
  expect(readFileSync(file, 'utf8')).toBe(text(7));
});
