import { expect, test } from 'vitest';
import { testInfra } from '../support/infra.js';

test('a change that failed on a later role can be reverted, though the earlier role goes first', async () => {
  const infra = testInfra({
    'settings.yaml': {
      name: 'tiers',
      clusters: { site: { vars: { release: 'good' } } },
      servers: ['back', 'front'].map((role) => ({ hostname: role, clusters: [{ name: 'site', role }] })),
    },
    'library/clusters/site/package.yaml': { version: '1.0.0', roles: ['back', 'front'] },
    'library/clusters/site/default/install.sh': '[ "$PROVISIONING_ROLE $VAR_RELEASE" != "front bad" ]',
  });
  async function release(name, command = 'apply') {
    infra.edit(({ clusters }) => (clusters.site.vars.release = name));
    const { steps, errors } = await infra.json(command);
    const statuses = steps.filter(({ kind }) => kind === 'cluster').map(({ server, status }) => [server, status]);
    return { ...Object.fromEntries(statuses), codes: errors.map(({ code }) => code) };
  }

  await release('good');
  expect(await release('bad')).toEqual({ back: 'changed', front: 'failed', codes: ['script_failed'] });
  expect(await release('good', 'apply --server back')).toEqual({ back: 'failed', codes: ['too_many_unavailable'] });
  expect(await release('good')).toEqual({ back: 'changed', front: 'changed', codes: [] });
});
