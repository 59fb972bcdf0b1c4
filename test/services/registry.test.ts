import { expect, test } from 'vitest';
import { codes, tracedInfra } from '../workflows/support.js';

const unit = 'provisioning-test-no-such-unit';
const taskserv = (name, manifest) => ({
  [`library/taskservs/${name}/package.yaml`]: manifest,
  [`library/taskservs/${name}/default/install.sh`]: 'true',
});
const files = {
  ...taskserv('db', {
    version: '1.0.0',
    vars: { port: { type: 'integer', default: 5432 } },
    services: { sql: { unit, port: '${{ vars.port }}' } },
  }),
  ...taskserv('glue', { version: '1.0.0', requires: { db: '*' } }),
  ...taskserv('shop', { requires: { glue: '*' }, services: { web: { unit, port: 80 } } }),
};

test('the registry comes from the manifests, and then from the records', async () => {
  const infra = tracedInfra(['a'], { files, server: { taskservs: ['shop'] } });
  expect((await infra.ok('service list')).items).toMatchObject([
    { name: 'sql', package: 'db', server: 'a', port: null, state: 'missing' },
    { name: 'web', package: 'shop', server: 'a', port: 80, state: 'missing' },
  ]);
  expect((await infra.json('service status')).exitCode).toBe(1);
  await infra.ok('apply');
  expect((await infra.ok('service list db')).items).toMatchObject([{ name: 'sql', unit, port: 5432 }]);
});

test('services start in dependency order, and stop in the reverse', async () => {
  const infra = tracedInfra(['a'], { files, server: { taskservs: ['shop'] } });
  const order = async (verb) => Object.keys((await infra.ok(`service ${verb} --all --check`)).step);
  expect(await order('start')).toEqual(['service/db/a', 'service/shop/a']);
  expect(await order('stop')).toEqual(['service/shop/a', 'service/db/a']);
});

test.each([
  ['service stop', 'usage'],
  ['service restart sqll', 'no_match'],
  ['service logs -f', 'usage'],
])('%s --json is refused', async (command, code) => {
  const result = await tracedInfra(['a'], { files, server: { taskservs: ['shop'] } }).json(command);
  expect([result.exitCode, ...codes(result)]).toEqual([2, code]);
});
