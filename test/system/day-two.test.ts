// An app behind `web`, with a database and the default firewalls, goes through its second day under load.
import { cpSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { writeFiles } from '../support/folders.js';
import { labNeeds, until } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { underLoad } from '../support/lab/under-load.js';
import { describeWith } from '../support/programs.js';

const SITE = 'http://10.0.0.10/';

describeWith(labNeeds, 'the second day of a shop', () => {
  const infra = rehearsal();
  const postgres = { roles: { shop: { password: 'first-password' } }, databases: { shop: { owner: 'shop' } } };
  const shop = { release: 'one', user: 'shop', password: 'first-password' };
  const app = (number) => ({ network_private_ip: `10.0.0.1${number}`, clusters: ['shop', 'web'] });
  const servers = {
    'lb-1': {
      network_private_ip: '10.0.0.10',
      taskservs: [{ name: 'firewall', vars: { allow: [{ port: 80 }] } }],
      clusters: [{ name: 'web', role: 'balancer' }],
    },
    'app-1': app(1),
    'app-2': app(2),
    'db-1': { network_private_ip: '10.0.0.20', taskservs: [{ name: 'postgres', vars: postgres }] },
  };
  let database = 'db-1';

  function declare() {
    const host = `\${{ servers.${database}.taskservs.postgres.outputs.host }}`;
    const clusters = { shop: { vars: { ...shop, host } }, web: { vars: { proxy_pass: 'http://127.0.0.1:3000' } } };
    const defaults = { provider: 'container', taskservs: ['firewall'] };
    writeFiles(infra.folder, {
      'settings.yaml': { name: 'demo', verify: true, defaults_servers: defaults, clusters, servers },
    });
  }
  function apply(exitCode = 0) {
    declare();
    return infra.lab.report(['apply', '--yes'], { cwd: infra.folder, exitCode });
  }
  const load = (change) => underLoad(infra.lab, SITE, change);
  const get = async () => (await infra.lab.run('curl', ['-fsS', SITE], { reject: false })).stdout;
  const answerFrom = (answer) => until(answer, async () => (await get()) === answer);
  const sql = (query) => infra.sh(database, `cd /; sudo -u postgres psql -At shop -c "${query}"`);

  test('it comes up', async () => {
    cpSync(new URL('fixtures/shop', import.meta.url), join(infra.folder, 'library/clusters/shop'), { recursive: true });
    await apply();
    await answerFrom('one app-1');
    await answerFrom('one app-2');
  });

  test('a release, and a broken one that rolls itself back, lose no request', async () => {
    const answers = await load(async () => {
      shop.release = 'two';
      await apply();
      // It fails on the second server only, so that the first has to be taken back too.
      shop.release = 'broken';
      servers['app-2'].clusters = [{ name: 'shop', needs: ['cluster/shop/app-1'] }, 'web'];
      const { errors } = await apply(1);
      expect(errors).toMatchObject([{ step: 'cluster/shop/app-2', message: expect.stringContaining('rolled back') }]);
      await answerFrom('two app-1');
      await answerFrom('two app-2');
    });
    expect(answers).toEqual(['broken app-1', 'one app-1', 'one app-2', 'two app-1', 'two app-2']);
    expect(await sql('SELECT release FROM migrations ORDER BY id')).toBe('one\ntwo\nbroken');
    shop.release = 'two';
    servers['app-2'] = app(2);
  });

  test('adding a server and removing another, behind the firewalls, loses no request', async () => {
    await load(async () => {
      servers['app-3'] = app(3);
      servers['app-1'].state = 'absent';
      await apply();
      await answerFrom('two app-3');
    });
    const rules = await infra.sh('db-1', 'nft list table inet provisioning');
    expect([rules.includes('10.0.0.11'), rules.includes('10.0.0.13')]).toEqual([false, true]);
    expect(await sql('SELECT count(*) FROM migrations')).toBe('3');
  });

  test("the manual's way to rotate the database password loses no request", async () => {
    await load(async () => {
      postgres.roles.shop_2 = { password: 'second-password', acts_as: 'shop' };
      Object.assign(shop, { user: 'shop_2', password: 'second-password' });
      await apply();
      delete postgres.roles.shop;
      await apply();
    });
    const oldLogin = await infra.attempt('app-2', 'PGPASSWORD=first-password psql -h 10.0.0.20 -U shop shop -c ""');
    expect(oldLogin.all).toContain('authentication failed');
  });

  /** Serves a repository of empty packages, which are given as `NAME VERSION [POSTINST]`. */
  async function publish(folder, packages) {
    for (const [name, version, postinst] of packages) {
      const root = join(folder, `${name}-${version}`);
      const control = `Package: ${name}\nVersion: ${version}\nArchitecture: all\nMaintainer: nobody\nDescription: empty\n`;
      writeFiles(root, { 'DEBIAN/control': control, 'DEBIAN/postinst': `#!/bin/sh\n${postinst ?? ''}\n` });
      await infra.lab.run('sh', ['-c', 'chmod 755 "$0/DEBIAN/postinst" && dpkg-deb --build "$0"', root]);
    }
    await infra.lab.run('sh', [
      '-c',
      'cd "$0" && apt-ftparchive packages . >Packages && release=$(apt-ftparchive release .) && echo "$release" >Release',
      folder,
    ]);
  }

  test('an upgrade reboots only where it must, keeps major versions, and loses no request', async () => {
    const folder = join(infra.folder, 'mirror');
    mkdirSync(folder);
    await publish(folder, [
      ['core', '1'],
      ['core', '2', 'touch /run/reboot-required'],
      ...['1.31.1', '1.31.2', '1.32.0'].map((version) => ['kubelet', version]),
      ['postgresql', '99+1'],
    ]);
    const source = `echo 'deb [trusted=yes] ${await infra.lab.serve(folder)} ./' >/etc/apt/sources.list.d/more.list; apt-get -qq update`;
    await Promise.all([
      ...['app-2', 'app-3'].map((hostname) => infra.sh(hostname, `${source}; apt-get -qq install core=1`)),
      infra.sh('db-1', `${source}; apt-get -qq install kubelet=1.31.1`),
    ]);
    const hostnames = ['lb-1', 'app-2', 'app-3', 'db-1'];
    const boots = () => Promise.all(hostnames.map((hostname) => infra.sh(hostname, 'cut -d" " -f22 /proc/1/stat')));
    const before = await boots();

    await load(() => infra.succeed(['server', 'upgrade']));
    expect((await boots()).map((boot, index) => boot !== before[index])).toEqual([false, true, true, false]);
    expect(await infra.sh('app-3', 'dpkg-query --show core')).toBe('core\t2');
    expect(await infra.sh('db-1', 'dpkg-query --show kubelet postgresql')).toMatch(
      /^kubelet\t1.31.2\npostgresql\t1\d\+/,
    );
    await answerFrom('two app-2');
    await answerFrom('two app-3');

    await infra.sh('lb-1', 'touch /run/reboot-required');
    const { warnings, steps } = await infra.succeed(['server', 'upgrade', '--plan', 'lb-1', 'app-2']);
    expect(steps.map(({ action }) => action)).toEqual(['update', 'none']);
    expect(warnings).toEqual(['the change to lb-1 means an outage, since no other server runs web as balancer']);
  });

  test('`service start` brings back a stopped database, and one that `service stop` has stopped is no drift', async () => {
    await infra.sh('db-1', 'pg_ctlcluster $(ls /etc/postgresql) main stop -m fast');
    await until('the outage', async () => (await get()) === '');
    const { installs, servers: found } = await infra.fail(['status']);
    expect(installs.filter(({ health }) => health !== 'healthy').map(({ id }) => id)).toContain(
      'taskserv/postgres/db-1',
    );
    expect(found.filter((server) => server.wants_reboot).map(({ hostname }) => hostname)).toEqual(['lb-1']);
    await infra.succeed(['service', 'start', 'postgres']);
    expect(await sql('SELECT 1')).toBe('1');

    await infra.succeed(['service', 'stop', 'postgres']);
    await infra.succeed(['plan', '--server', 'db-1', '--exit-code']);
    await infra.succeed(['service', 'restart', 'postgres']);
    await answerFrom('two app-2');
  });

  test('renaming the database server keeps its data', async () => {
    servers['pg-1'] = { ...servers['db-1'], renamed_from: 'db-1' };
    delete servers['db-1'];
    database = 'pg-1';
    await apply();
    const query = 'cd /; sudo -u postgres psql -At shop -c "TABLE migrations"';
    expect((await infra.start(['server', 'exec', '--server', 'pg-1', '--', query])).stdout).toContain('broken');
    await infra.succeed(['status', '--exit-code']);
  });
});
