import { expect, test } from 'vitest';
import { POSTGRES } from '../support/lab/debian.js';
import { labNeeds, until } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { describeWith } from '../support/programs.js';

const PASSWORD = `it's "x" \\ $(id) :'roles' é`;
const shop = { roles: { shop: { password: '${{ env.PASSWORD }}' } }, databases: { 'shop-1': { owner: 'shop' } } };
const servers = (vars, more) => [
  {
    hostname: 'db',
    network_private_ip: '10.0.0.11',
    storages: [{ name: 'data', size_gb: 1, mount_path: '/var/lib/postgresql' }],
    taskservs: [{ name: 'postgres', vars: { ...shop, ...vars }, ...more }, 'storage'],
  },
  {
    hostname: 'app',
    network_private_ip: '10.0.0.12',
    taskservs: [{ name: 'os', vars: { packages: ['postgresql-client'] } }],
  },
];

describeWith(labNeeds, 'the postgres taskserv', () => {
  const infra = rehearsal({}, { debian: 13 });
  infra.env.PASSWORD = PASSWORD;

  async function psql(query, { user = 'shop', password = PASSWORD, database = 'shop-1', port = 5432 } = {}) {
    const script = `LC_ALL=C PGPASSWORD=$(cat) psql -qAtw -h 10.0.0.11 -p ${port} -U ${user} -c "${query}" ${database}`;
    return (await infra.attempt('app', script, { input: password })).all;
  }
  const startTime = () => psql('SELECT pg_postmaster_start_time()');

  test('a client on another server logs in with the secret, and with no other', async () => {
    await infra.apply(servers({}));
    expect(await psql('CREATE TABLE t AS SELECT 42 AS n; TABLE t')).toBe('42');
    expect(await psql('TABLE t', { password: 'wrong' })).toContain('password authentication failed');
    expect(await psql('SELECT 1', { user: 'postgres', password: 'postgres' })).toContain('authentication failed');
    expect(await psql('CREATE DATABASE other')).toContain('permission denied');
    expect(await infra.sh('db', `ss -Hltn sport 5432 | awk '{ print $4 }' | sort`)).toBe(
      '10.0.0.11:5432\n127.0.0.1:5432',
    );
  });

  test('refuses mistakes, and changes roles, access and settings, all without a restart', async () => {
    const started = await startTime();
    expect(await infra.refusal(servers({ settings: { work_mem: 'much' } }))).toContain(
      'PostgreSQL refuses these settings',
    );
    expect(await infra.refusal(servers({ allow: [{ from: '10.0.0.0/40' }] }))).toContain('10.0.0.0/40');
    expect(await infra.refusal(servers({ databases: { x: { owner: 'nobody' } } }))).toContain(
      '"nobody" does not exist',
    );

    infra.declare(
      servers({
        password: 'root-secret',
        roles: { ...shop.roles, report: { password: 'report-secret', createdb: true } },
        allow: [{ from: '10.0.0.12', database: 'shop-1' }],
        settings: { work_mem: '9MB', log_statement: 'all' },
      }),
    );
    const shown = [await infra.succeed(['plan', '--diff']), await infra.succeed(['apply', '--debug'])];
    const log = await infra.sh('db', 'cat /var/log/postgresql/*.log');
    expect([log, ...shown.map(({ all }) => all)].join()).not.toMatch(/root-secret|report-secret|\$\(id\)/);
    expect(await psql('SHOW work_mem', { user: 'postgres', password: 'root-secret' })).toBe('9MB');
    const own = 'SELECT rolcreatedb FROM pg_roles WHERE rolname = user';
    expect(await psql(own, { user: 'report', password: 'report-secret' })).toBe('t');
    expect(await psql('SELECT 1', { database: 'postgres' })).toContain('no pg_hba.conf entry');
    expect(await startTime()).toBe(started);
  });

  const second = { user: 'shop-2', password: 'second-secret' };

  test('a login that acts as another has its data, also once that one cannot log in', async () => {
    const roles = { 'shop-2': { password: second.password, acts_as: 'shop' } };
    const chain = { ...roles, third: { password: 'third-secret', acts_as: 'shop-2' } };
    expect(await infra.refusal(servers({ roles: chain }))).toContain('third cannot act as shop-2, which acts as shop');

    const fresh = { password: 'fresh-secret', acts_as: 'owner' };
    await infra.apply(
      servers({
        roles: { ...roles, fresh },
        databases: { ...shop.databases, empty: { owner: 'owner' } },
        allow: ['shop', 'owner'].map((role) => ({ from: '10.0.0.12', role })),
      }),
    );
    const owner = "SELECT tableowner FROM pg_tables WHERE tablename = 'made'";
    expect(await psql(`CREATE TABLE made (); TABLE t; ${owner}`, second)).toBe('42\nshop');
    expect(await psql('SELECT user', { user: 'fresh', password: fresh.password, database: 'empty' })).toBe('owner');
    expect(await psql('TABLE t')).toContain('failed for user');
    expect(await infra.sh('db', 'cat /var/log/postgresql/*.log')).not.toMatch(/(second|third|fresh)-secret/);
  });

  test('--verify names and repairs ALTER SYSTEM, an altered role and edited access rules', async () => {
    const started = await psql('SELECT pg_postmaster_start_time()', second);
    await infra.sh(
      'db',
      `runuser -u postgres -- psql -q
      sed -i '1i host all all all trust' /etc/postgresql/*/main/pg_hba.conf
      systemctl reload 'postgresql@*'`,
      {
        input: `ALTER SYSTEM SET port = 5999; ALTER SYSTEM SET temp_buffers = '9MB';
          ALTER ROLE "shop-2" PASSWORD 'by-hand';`,
      },
    );
    await infra.expectRepair('taskserv/postgres/db', [
      'its settings changed',
      'its roles changed',
      'pg_hba.conf was edited',
    ]);
    expect(await psql('SELECT 1', { ...second, password: 'by-hand' })).toContain('password authentication failed');
    // A parameter that the settings do not name is the administrator's.
    expect(await psql('SHOW temp_buffers; SELECT pg_postmaster_start_time()', second)).toBe(`9MB\n${started}`);
    expect(await infra.sh('db', 'cat /var/lib/postgresql/*/main/postgresql.auto.conf')).not.toContain('5999');
  });

  test('a repair starts a server that was stopped behind systemd, with access rules that shut everyone out', async () => {
    const major = POSTGRES[infra.lab.debian];
    await infra.sh(
      'db',
      `echo 'local all all reject' >/etc/postgresql/${major}/main/pg_hba.conf; pg_ctlcluster ${major} main stop -m fast`,
    );
    await infra.succeed(['taskserv', 'install', 'postgres', '--force']);
    expect(await psql('TABLE t', second)).toBe('42');
  });

  test('a generated login is rotated, and the one before it ends only once it has no sessions', async () => {
    const roles = { 'shop-2': { password: second.password, acts_as: 'shop' } };
    const allow = [{ from: '10.0.0.12', role: 'app' }];
    const rotated = (rotation) =>
      servers({ roles, allow, generated: { database: 'app', rotation }, settings: { log_statement: 'all' } });
    const printed = [];
    async function rotate(rotation) {
      infra.declare(rotated(rotation));
      printed.push((await infra.start(['apply', '--debug'])).all);
      const url = new URL(
        (await infra.start(['output', 'servers.db.taskservs.postgres.outputs.url', '--show-secrets'])).stdout,
      );
      return { user: url.username, password: url.password, database: url.pathname.slice(1) };
    }
    const [one, two] = [await rotate(1), await rotate(2)];
    expect(await psql('CREATE TABLE g AS SELECT session_user AS name; TABLE g', one)).toBe('app_v1');
    expect(await psql('SELECT session_user, name FROM g', two)).toBe('app_v2|app_v1');

    const session = psql('SELECT pg_sleep(600)', one);
    await until('the session', async () =>
      (await psql('SELECT usename FROM pg_stat_activity', two)).includes('app_v1'),
    );
    const revoke = ['taskserv', 'run', 'postgres', 'revoke'];
    expect(await infra.refusal(rotated(3))).toContain('Clients at 10.0.0.12 still use the login app_v1');
    expect((await infra.fail(revoke)).all).toContain('app_v3, which is not the current one yet');
    expect(await rotate(2)).toEqual(two);
    expect((await infra.fail(revoke)).all).toContain('still use the login app_v1');
    printed.push((await infra.succeed([...revoke, '--debug', '--var', 'end_sessions=true'])).all);
    expect(await session).toContain('terminating connection');
    expect(await psql('TABLE g', one)).toContain('failed for user');
    await infra.expectSettled();

    const [again, three] = [await rotate(1), await rotate(3)];
    expect(await Promise.all([one, two, again, three].map((login) => psql('TABLE g', login)))).toEqual([
      expect.stringContaining('failed for user'),
      expect.stringContaining('no pg_hba.conf entry'),
      'app_v1',
      'app_v1',
    ]);
    expect(await psql("SELECT rolcanlogin FROM pg_roles WHERE rolname = 'app_v2'", three)).toBe('f');
    printed.push(
      await infra.sh('db', 'cat /var/log/postgresql/*.log; find /var/lib/provisioning -name "*log" -exec cat {} +'),
    );
    for (const { password } of [one, two, again, three]) expect(printed.join()).not.toContain(password);
    expect(await infra.sh('db', 'stat -c %U:%a /var/lib/postgresql/provisioning-logins')).toBe('root:600');
  });

  test('restarts for a new port, takes back what has left the settings, and survives a power cut', async () => {
    await infra.apply(servers({ port: 5544, roles: { ...shop.roles, 'shop-2': { password: second.password } } }));
    expect(await psql("SELECT user, pg_has_role('shop', 'member')", { ...second, port: 5544 })).toBe('shop-2|f');
    expect(await psql('SELECT 1', { port: 5544, user: 'report', password: 'report-secret' })).toContain(
      'failed for user',
    );
    expect(await psql("SELECT count(*) FROM pg_roles WHERE rolcanlogin AND rolname ~ '^app'", { port: 5544 })).toBe(
      '0',
    );
    await infra.powerCycle('db');
    await until('the table', async () => (await psql('TABLE t', { port: 5544 })) === '42');
  });

  test('a new server takes over the data on the volume', async () => {
    infra.declare(servers({ port: 5544, settings: { cluster_name: 'shop' } }));
    await infra.succeed(['server', 'replace', 'db', '--yes']);
    await infra.succeed(['apply']);
    expect(await psql('TABLE t; SHOW cluster_name', { port: 5544 })).toBe('42\nshop');
    await infra.expectSettled();
  });

  test('uninstalling keeps the data unless told otherwise', async () => {
    await infra.apply(servers({}, { state: 'absent' }));
    expect(await psql('TABLE t', { port: 5544 })).toContain('Connection refused');
    await infra.apply(servers({ delete_data: true, generated: { database: 'app' } }));
    expect(await psql('TABLE t')).toBe('42');
    await infra.apply(servers({ delete_data: true }, { state: 'absent' }));
    expect(await infra.sh('db', 'find /var/lib/postgresql -type f')).toBe('');
  });

  test('names data of a version that this system does not have', async () => {
    await infra.sh('db', 'mkdir -p /var/lib/postgresql/10/main; echo 10 >/var/lib/postgresql/10/main/PG_VERSION');
    expect(await infra.refusal(servers({}))).toContain('The data in /var/lib/postgresql/10 needs PostgreSQL 10');
    await infra.sh('db', 'rm -r /var/lib/postgresql/10');
  });

  test("someone else's PostgreSQL is not taken over while it runs", async () => {
    const major = POSTGRES[infra.lab.debian];
    await infra.sh('app', `apt-get install --yes -qq postgresql && pg_ctlcluster ${major} main start`);
    const before = await infra.sh('app', `cat /etc/postgresql/${major}/main/pg_hba.conf`);
    const [db, app] = servers({}, { state: 'absent' });
    expect(await infra.refusal([db, { ...app, taskservs: [...app.taskservs, 'postgres'] }])).toContain(
      'A PostgreSQL that this taskserv did not install is running',
    );
    await infra.apply([db, { ...app, taskservs: [...app.taskservs, { name: 'postgres', state: 'absent' }] }]);
    expect(await infra.sh('app', `cat /etc/postgresql/${major}/main/pg_hba.conf`)).toBe(before);
    expect(await infra.sh('app', `systemctl is-active postgresql@${major}-main`)).toBe('active');
  });

  test('a second apply changes nothing, and destroy leaves nothing', async () => {
    await infra.expectSettled();
    await infra.expectCleanDestroy();
  });
});
