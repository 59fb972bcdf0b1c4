import { expect, test } from 'vitest';
import { testInfra } from '../support/infra.js';

test.each([
  ['apply --dry-run', '"provisioning plan" shows what apply would change.'],
  ['--infra x destroy --dry-run', '--plan shows what it would change.'],
  ['cluster install web --dry-run', '--check shows its steps, and changes nothing.'],
  ['ssh web-1', 'Did you mean "server ssh"?'],
  ['install web', 'Did you mean "taskserv install" or "cluster install"?'],
  ['deploy', 'Did you mean "apply"?'],
  ['up --yes', 'Did you mean "apply"?'],
  ['bundle deploy shop', 'Did you mean "bundle apply"?'],
  ['aply', 'Did you mean apply?'],
])('"%s" is refused with a hint', async (line, hint) => {
  expect(await testInfra().unplanned(line)).toMatchObject({ exitCode: 2, errors: [{ code: 'usage', hint }] });
});

test('a cluster that is installed as a taskserv is pointed out', async () => {
  const infra = testInfra({
    'settings.yaml': { name: 'shop', servers: [{ hostname: 'a', clusters: ['shop'] }] },
    'library/clusters/shop/default/install.sh': 'true',
  });
  const { all } = await infra.run('taskserv install shop --check');
  expect(all).toContain('It is a cluster');
  expect(all).not.toContain('warning');
});
