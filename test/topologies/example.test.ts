import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { exampleInfra } from '../support/infra.js';

const hostnames = async (infra, flags = '') =>
  (await infra.ok(`server list ${flags}`.trim())).items.map(({ hostname }) => hostname);

test('the example works as its comments say', async () => {
  const infra = exampleInfra('topology');
  const written = infra.read('settings.yaml');
  const members = ['blue-control-plane-1', 'blue-md-0-1', 'blue-md-0-2'];
  expect((await infra.apply()).changed).toEqual([
    ...members.map((each) => `server/${each}`),
    ...members.map((each) => `cluster/blue-site/${each}`),
  ]);
  expect(infra.readOn('blue-control-plane-1', 'site')).toBe('control-plane: Blue\n');
  expect(infra.readOn('blue-md-0-2', 'site')).toBe('worker: Blue worker\n');
  expect(await hostnames(infra, '--label monitored=true --label region=lpg')).toEqual(members.slice(1));

  const grown = await infra.ok('topology scale blue --pool md-0 --replicas 3');
  expect(grown.steps.filter(({ status }) => status === 'changed').map(({ id }) => id)).toEqual([
    'server/blue-md-0-3',
    'cluster/blue-site/blue-md-0-3',
  ]);
  const three = written.replace('replicas: 2   #', 'replicas: 3   #');
  expect(infra.read('settings.yaml')).toBe(three);
  await infra.ok('plan --exit-code');

  const unconfirmed = await infra.json('topology scale blue --pool md-0 --replicas 2');
  expect(unconfirmed).toMatchObject({ exitCode: 2, errors: [{ code: 'needs_confirmation' }] });
  expect(infra.read('settings.yaml')).toBe(three);
  expect(existsSync(infra.on('blue-md-0-3'))).toBe(true);

  await infra.ok('topology scale blue --pool md-0 --replicas 2 --yes');
  expect(infra.read('settings.yaml')).toBe(written);
  expect(await hostnames(infra)).toEqual(members);
  await infra.ok('destroy --yes');
  expect(existsSync(infra.on('blue-md-0-1'))).toBe(false);
});
