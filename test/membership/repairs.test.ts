// The guard on availability never stands in the way of a repair.
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { linesOf, testInfra } from '../support/infra.js';
import { ring } from './ring.js';

/** A database on db, and an app whose members are healthy only while they have its password. db only migrates. */
function appWithDatabase(checkOf = (same) => ({ command: same, roles: ['app'] })) {
  const infra = testInfra();
  const [password, trace] = ['password', 'trace'].map((name) => join(infra.home, name));
  const member = (hostname, role) => ({
    hostname,
    clusters: [{ name: 'shop', role, needs: ['taskserv/database/db'] }],
  });
  const declare = (value) =>
    infra.write({
      'settings.yaml': {
        name: 'repairs',
        clusters: { shop: { vars: { password: value } } },
        servers: [
          { ...member('db', 'migrate'), taskservs: [{ name: 'database', vars: { password: value } }] },
          member('app-1', 'app'),
          member('app-2', 'app'),
        ],
      },
    });
  declare('old');
  infra.write({
    'library/taskservs/database/package.yaml': { health: [{ command: `test -s '${password}'` }] },
    'library/taskservs/database/default/install.sh': `echo "$VAR_PASSWORD" >'${password}'`,
    'library/clusters/shop/package.yaml': {
      roles: ['migrate', 'app'],
      health: [checkOf(`cmp "$HOME/password" '${password}'`)],
    },
    'library/clusters/shop/default/install.sh': `echo "$VAR_PASSWORD" >"$HOME/password"; echo $PROVISIONING_HOSTNAME >>'${trace}'`,
  });
  return { ...infra, declare, password, order: () => linesOf(trace).slice(3) };
}

test('members that are down go before a healthy one of an earlier role', async () => {
  const infra = appWithDatabase();
  await infra.apply();
  infra.declare('new');
  await infra.ok('taskserv install database');
  await infra.apply();
  expect(infra.order().at(-1)).toBe('db');
  expect(infra.order()).toHaveLength(3);
});

test("a member that needs its own update to get over a taskserv's change is not waited for", async () => {
  const infra = appWithDatabase((same) => ({ command: same }));
  await infra.apply();
  infra.declare('new');
  await infra.apply();
  expect(infra.readOn('app-2', 'password')).toBe('new\n');
});

test('a package that is down is repaired, however much is down because of it', async () => {
  const infra = appWithDatabase((same) => ({ command: `test $PROVISIONING_ROLE = migrate || ${same}` }));
  await infra.apply();
  rmSync(infra.password);
  expect((await infra.json('cluster status')).errors).toHaveLength(2);
  await infra.ok('taskserv install database --force');
  await infra.ok('cluster status');

  rmSync(infra.password);
  expect((await infra.unplanned('apply --verify')).statuses).toMatchObject({
    'taskserv/database/db': 'changed',
    'cluster/shop/app-1': 'unchanged',
  });
});

test('an evicted member rejoins in one apply, with changes pending on it', async () => {
  const infra = ring(3);
  infra.write({ 'library/taskservs/tools/default/install.sh': 'true' });
  infra.edit((settings) => (settings.defaults_servers = { taskservs: ['tools'] }));
  await infra.apply();
  await infra.ok('cluster evict ring n3 --yes');
  infra.sicken('n3');
  infra.write({ 'library/taskservs/tools/default/install.sh': ':' });
  await infra.apply();
  await infra.ok('cluster status');
});

test.each([true, false])('a leaving server drains before any list drops it (with a roster: %s)', async (admits) => {
  const infra = ring(3, { admits, manifest: { hooks: { drain: 'drain.sh' } } });
  const trace = join(infra.home, 'trace');
  infra.write({
    'library/clusters/ring/default/drain.sh': `echo "drain $PROVISIONING_HOSTNAME" >>'${trace}'`,
    'library/taskservs/wall/default/allowed.j2': '{{ servers | map(attribute="hostname") | sort | join(",") }}',
    'library/taskservs/wall/default/install.sh': `echo "wall $PROVISIONING_HOSTNAME $(cat allowed)" >>'${trace}'`,
  });
  infra.edit((settings) => (settings.defaults_servers = { taskservs: ['wall'] }));
  await infra.apply();
  infra.news();

  infra.edit(({ servers }) => {
    servers[0].state = 'absent';
    servers.push({ hostname: 'n4', clusters: ['ring'] });
  });
  const { step } = await infra.apply();
  expect([step['taskserv/wall/n2'].action, step['taskserv/wall/n4'].action]).toEqual(['update', 'create']);
  const ofInterest = /^(wall n2|drain|evict|end n4)/;
  expect(
    infra
      .news(ofInterest)
      .map((line) => line.replace(/ on .*/, ''))
      .toSpliced(0, 2),
  ).toEqual(['drain n1', ...(admits ? ['evict n1'] : []), 'wall n2 n2,n3,n4']);
  expect(infra.trace()).toContain('wall n2 n1,n2,n3,n4');

  // One that is unhealthy does not count against its own removal.
  writeFileSync(infra.on('n2', 'sick'), '');
  infra.edit(({ servers }) => (servers[1].state = 'absent'));
  infra.release(2);
  await infra.apply();
  expect(infra.news(/^wall n3/).at(-1)).toBe('wall n3 n3,n4');
  expect((await infra.apply()).changed).toEqual([]);
});
