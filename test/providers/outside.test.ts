import { expect, test } from 'vitest';
import { loadProviderType } from '../../src/providers/registry.js';
import { testFolder } from '../support/folders.js';

const METHODS =
  'list: async () => [{ hostname: context.settings.options.name }], create() {}, start() {}, stop() {}, delete() {}, mark() {}';
const TYPE = `{ traits: { ownsServers: true }, open: (context) => ({ ${METHODS} }) }`;

test.each([
  ['a module path', './lib/mine.mjs', { 'lib/mine.mjs': `export default ${TYPE}` }],
  ['compiled CommonJS', './mine.cjs', { 'mine.cjs': `exports.default = ${TYPE}` }],
  [
    'a package that can only be imported',
    '@acme/provider',
    {
      'node_modules/@acme/provider/package.json': '{ "type": "module", "exports": { "import": "./main.js" } }',
      'node_modules/@acme/provider/main.js': `export default ${TYPE}`,
    },
  ],
])('loads %s from the folder of the infra', async (_, name, files) => {
  const type = await loadProviderType(name, testFolder(files));
  const provider = await type.open({ settings: { options: { name: 'web-1' } } });
  expect(await provider.list()).toEqual([{ hostname: 'web-1' }]);
});

test.each(['hetzer', 'fs', 'node:fs', 'data:text/javascript,export default 1'])('%s is unknown', async (name) => {
  expect(await loadProviderType(name, testFolder())).toBeUndefined();
});

test.each([
  ['export const open = 1', 'has no object as its default export'],
  ['export default { traits: { ownsServers: true } }', 'has no function `open`'],
  ['export default { open() {} }', 'does not set `traits.ownsServers`'],
  ['export default { open() {}, check: 1 }', 'has a `check` that is not a function'],
  ['throw new Error("broken")', 'could not be loaded: broken'],
])('names the fault of `%s`', async (source, fault) => {
  await expect(loadProviderType('./mine.mjs', testFolder({ 'mine.mjs': source }))).rejects.toMatchObject({
    code: 'invalid_provider',
    message: expect.stringContaining(`The provider ./mine.mjs ${fault}`),
  });
});

test('names a missing file', async () => {
  const folder = testFolder();
  await expect(loadProviderType('./mine.mjs', folder)).rejects.toThrow(`there is no ${folder}/mine.mjs`);
});

test('names the methods that an account lacks', async () => {
  const source =
    'export default { traits: { ownsServers: true }, open: () => ({ list() {}, create() {}, mark() {} }) }';
  const type = await loadProviderType('./mine.mjs', testFolder({ 'mine.mjs': source }));
  await expect(type.open({})).rejects.toThrow('opened an account without `start`, `stop`, `delete`');
});
