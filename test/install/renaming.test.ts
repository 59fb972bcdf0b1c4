import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ring } from '../membership/ring.js';
import { linesOf, staticOn, testInfra, testSshd } from '../support/infra.js';

const APP = {
  'library/taskservs/old/package.yaml': { health: [{ command: 'test -e "$HOME/$PROVISIONING_NAME"', timeout: '2s' }] },
  'library/taskservs/old/default/install.sh':
    'echo ran >>"$HOME/$PROVISIONING_NAME"; echo "$HOME/$PROVISIONING_NAME" >>"$PROVISIONING_WATCH"',
  'library/taskservs/old/default/uninstall.sh': 'rm "$HOME/$PROVISIONING_NAME"',
};
const settings = (servers) => ({ 'settings.yaml': { name: 'renaming', verify: true, servers } });

async function renamedInLibrary() {
  const infra = testInfra({ ...APP, ...settings({ h: { taskservs: ['old'] } }) });
  await infra.apply();
  renameSync(join(infra.folder, 'library/taskservs/old'), join(infra.folder, 'library/taskservs/new'));
  infra.write(settings({ h: { taskservs: ['new'] } }));
  return infra;
}

test('a renamed package keeps its install, and the plan suggests that', async () => {
  const infra = await renamedInLibrary();
  for (const command of ['plan', 'plan --prune']) {
    expect((await infra.ok(command)).warnings).toEqual([expect.stringContaining('"renamed_from: old"')]);
  }
  infra.write(settings({ h: { taskservs: [{ name: 'new', renamed_from: 'old' }] } }));
  const { step, changed } = await infra.apply('--prune');
  expect([changed, step['taskserv/new/h'].reason]).toEqual([['taskserv/new/h'], 'renamed from old']);
  expect(linesOf(infra.on('h', 'old'))).toEqual(['ran']);

  // Its scripts go on finding what they have named after it.
  infra.write(settings({ h: { taskservs: ['new'] } }));
  expect((await infra.apply('--prune')).changed).toEqual([]);
  await infra.apply('--force');
  expect(linesOf(infra.on('h', 'old'))).toEqual(['ran', 'ran']);
  await infra.ok('taskserv uninstall new --yes');
  expect(infra.readOn('h', 'old')).toBeUndefined();
});

test('where both names are installed already, only the record of the old one is pruned', async () => {
  const infra = await renamedInLibrary();
  await infra.apply();
  infra.write(settings({ h: { taskservs: [{ name: 'new', renamed_from: 'old' }] } }));
  expect((await infra.apply('--prune')).changed).toEqual(['taskserv/old/h']);
  expect(infra.readOn('h', 'old')).toBe('ran\n');
});

test('a renamed cluster keeps its roster, and a renamed member is refused', async () => {
  const infra = ring(2);
  await infra.apply();
  infra.news();
  const declare = (servers) =>
    infra.write({
      'settings.yaml': {
        name: 'members',
        clusters: { circle: { package: 'ring', renamed_from: 'ring', vars: { release: 1 } } },
        defaults_servers: { clusters: ['circle'] },
        servers,
      },
    });
  declare({ n1: {}, n2: {} });
  expect((await infra.apply('--prune')).changed).toEqual(['cluster/circle/n1', 'cluster/circle/n2']);
  await infra.ok('cluster status');

  declare({ n1: {}, second: { renamed_from: 'n2' } });
  for (const command of ['apply --yes', 'server create', 'cluster install --yes']) {
    expect(await infra.json(command)).toMatchObject({ exitCode: 2, errors: [{ code: 'not_supported' }] });
  }
  expect(infra.news()).toEqual([]);
});

test('a renamed server keeps its machine and its records, and the plan suggests that', async () => {
  const infra = testInfra({ ...APP, ...settings({ 'db-1': { taskservs: ['old'] } }) });
  await infra.apply();
  infra.write(settings({ 'pg-1': { taskservs: ['old'] } }));
  expect((await infra.ok('plan')).warnings).toEqual([expect.stringContaining('"renamed_from: db-1"')]);

  infra.write(settings({ 'pg-1': { taskservs: ['old'], renamed_from: 'db-1' } }));
  expect((await infra.apply('--prune')).changed).toEqual(['server/pg-1', 'rename/pg-1']);
  infra.write(settings({ 'pg-1': { taskservs: ['old'] } }));
  expect((await infra.apply('--prune')).changed).toEqual([]);
  expect((await infra.run('server exec -- cat old')).stdout).toMatch(/^\S*pg-1\S* +ran$/m);
});

test('a static server is renamed too', async () => {
  const server = { ...staticOn(await testSshd()), taskservs: ['old'] };
  const infra = testInfra({ ...APP, ...settings({ 'db-1': server }) });
  await infra.apply();
  infra.write(settings({ 'pg-1': { ...server, renamed_from: 'db-1' } }));
  expect((await infra.apply()).changed).toEqual(['rename/pg-1']);
  infra.write(settings({ 'pg-1': server }));
  expect((await infra.apply()).changed).toEqual([]);
});

test('a former name that is still in use is refused', async () => {
  const infra = testInfra({
    ...APP,
    ...settings({ a: { taskservs: [{ name: 'old', renamed_from: 'old' }] }, b: { renamed_from: 'a' } }),
  });
  expect((await infra.json('validate')).errors).toMatchObject([{ code: 'duplicate' }, { code: 'duplicate' }]);
});
