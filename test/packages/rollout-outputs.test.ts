import { expect, test } from 'vitest';
import { testInfra } from '../support/infra.js';

test("every member of a release gets before_rollout's outputs, also one that joins later", async () => {
  const member = (hostname) => ({ hostname, provider: 'local', clusters: ['app'] });
  const infra = testInfra({
    'library/clusters/app/package.yaml': {
      hooks: { before_rollout: 'resolve.sh' },
      services: { app: { unit: 'app-${{ install.name }}' } },
    },
    'library/clusters/app/default/resolve.sh': 'echo "digest=$VAR_TAG-$$" >>"$PROVISIONING_OUTPUT"',
    'library/clusters/app/default/install.sh': 'echo "$ROLLOUT_DIGEST" >"$HOME/digest"',
    'settings.yaml': { name: 'demo', clusters: { app: { vars: { tag: 'one' } } }, servers: [member('a'), member('b')] },
  });
  const digestsOn = (...hostnames) => [...new Set(hostnames.map((hostname) => infra.readOn(hostname, 'digest')))];
  const setTag = (tag) => infra.edit((settings) => (settings.clusters.app.vars.tag = tag));
  const add = (hostname) => infra.edit((settings) => settings.servers.push(member(hostname)));

  await infra.apply();
  const first = digestsOn('a', 'b');
  expect(first).toEqual([expect.stringMatching(/^one-\d+\n$/)]);
  expect((await infra.ok('service list')).all).toContain('app-app');

  // The release is finished by a second run.
  setTag('two');
  await infra.ok('cluster install --server a');
  await infra.apply();
  expect(digestsOn('a', 'b')).toEqual([expect.stringMatching(/^two-/)]);

  // The hook last ran for the release that was undone, so the newcomer learns from the members.
  await infra.ok('cluster rollback app');
  setTag('one');
  add('c');
  await infra.apply();
  await infra.ok('cluster install --force');
  expect(digestsOn('a', 'b', 'c')).toEqual(first);
});
