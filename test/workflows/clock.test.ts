import { join } from 'node:path';
import { expect, test } from 'vitest';
import { testInfra } from '../support/infra.js';

const CLOCK_AHEAD = `
const RealDate = Date;
globalThis.Date = class extends RealDate {
  constructor(...given) { super(...(given.length > 0 ? given : [Date.now()])); }
  static now() { return RealDate.now() + 24 * 3600 * 1000; }
};`;

test('the latest run is the one that began last, also after the clock was set back', async () => {
  const infra = testInfra({
    'settings.yaml': { name: 'shop', servers: [{ hostname: 'a' }] },
    'workflows/release.yaml': { operations: { step: { local: 'cat word; test ! -e broken' } } },
    'ahead.cjs': CLOCK_AHEAD,
    word: 'first\n',
  });
  await infra.ok('workflow run release', { env: { NODE_OPTIONS: `--require ${join(infra.folder, 'ahead.cjs')}` } });
  await infra.ok('workflow run release');
  infra.write({ word: 'last\n', broken: '' });
  expect((await infra.json('workflow run release')).exitCode).toBe(1);

  expect((await infra.run('logs')).stdout).toBe('last');
  infra.write({ word: 'resumed\n' });
  expect((await infra.json('workflow resume release')).exitCode).toBe(1);
  expect((await infra.run('logs')).stdout).toBe('last\nresumed');
});
