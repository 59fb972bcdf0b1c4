import { expect, test } from 'vitest';
import { filesBelow, testInfra } from '../support/infra.js';

const KEY = 'PRIVATE-key-of-the-site';

function site() {
  const member = (hostname, role) => ({ hostname, clusters: [{ name: 'site', role }] });
  const infra = testInfra({
    'settings.yaml': {
      name: 'shop',
      clusters: { site: { vars: { key: KEY, token: 'first-token' } } },
      servers: [member('back', 'backend'), member('front', 'balancer')],
    },
    'library/clusters/site/default/install.sh': 'echo "${VAR_KEY:-none}" | cut -c1-7 >"$HOME/got"',
  });
  const limitKeyTo = (roles) => {
    const secret = { type: 'string', secret: true };
    const vars = { key: { ...secret, ...(roles && { roles }) }, token: secret };
    infra.write({ 'library/clusters/site/package.yaml': { roles: ['backend', 'balancer'], vars } });
  };
  return { infra, limitKeyTo };
}

test('a variable with roles reaches only those, and the copies on other members are removed', async () => {
  const { infra, limitKeyTo } = site();
  const holdsKey = (hostname) => JSON.stringify(filesBelow(infra.on(hostname))).includes(KEY);
  limitKeyTo(undefined);
  await infra.apply();
  expect([holdsKey('back'), holdsKey('front')]).toEqual([true, true]);

  limitKeyTo(['balancer']);
  infra.edit(({ clusters }) => (clusters.site.vars.token = 'second-token'));
  await infra.apply();
  expect([holdsKey('back'), holdsKey('front')]).toEqual([false, true]);
  expect([infra.readOn('back', 'got'), infra.readOn('front', 'got')]).toEqual(['none\n', 'PRIVATE\n']);

  infra.edit(({ clusters }) => (clusters.site.vars.key = 'another-key'));
  expect((await infra.apply()).changed).toEqual(['cluster/site/front']);
});

test.each([
  [['balancr'], { code: 'unknown_role', hint: 'Did you mean "balancer"?' }],
  ['balancer', { code: 'invalid_value' }],
  [[], { code: 'invalid_value' }],
])('roles: %j on a variable is refused', async (roles, error) => {
  const { infra, limitKeyTo } = site();
  limitKeyTo(roles);
  expect(await infra.json('validate')).toMatchObject({ exitCode: 2, errors: [{ ...error, line: expect.any(Number) }] });
});

test.each([
  [KEY, '["key"]'],
  ['${{ env.GIVEN }}', '["key"]'],
  ['${{ env.EMPTY }}', '[]'],
  ['', '[]'],
])('with the value %j, the other roles are told of %s', async (value, withheld) => {
  const { infra, limitKeyTo } = site();
  limitKeyTo(['balancer']);
  infra.edit(({ clusters }) => (clusters.site.vars.key = value));
  infra.write({
    'library/clusters/site/default/withheld.j2': '{{ withheld | tojson }}',
    'library/clusters/site/default/install.sh': 'cp withheld "$HOME/got"',
  });
  await infra.ok('apply', { env: { GIVEN: KEY, EMPTY: '' } });
  expect([infra.readOn('back', 'got'), infra.readOn('front', 'got')]).toEqual([withheld, '[]']);
});
