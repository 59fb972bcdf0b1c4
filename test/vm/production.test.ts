// Three machines through the accidents of real life. The tests build on each other.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { makeFolder, removeFolder, writeFiles } from '../support/folders.js';
import { until } from '../support/lab/index.js';
import { describeWith } from '../support/programs.js';
import { BOOT_MS, startVmLab, vmNeeds } from '../support/vm/lab.js';

const HOSTNAMES = ['one', 'two', 'db'];
const PASSWORD = 'only-for-this-test';

describeWith(vmNeeds, 'etcd and PostgreSQL on three virtual machines', () => {
  let lab, cwd;
  const run = (line, options) => lab.report(line.split(' '), { cwd, ...options });
  const etcdctl = (hostname, words) =>
    lab.ssh(hostname, `. /etc/etcd/client.env; etcdctl --command-timeout=60s --dial-timeout=60s ${words}`);
  const bootId = (hostname) => lab.ssh(hostname, 'cat /proc/sys/kernel/random/boot_id');
  /** Asks from another server, so over the private network and through the firewall. */
  const sql = (text) => lab.ssh('one', `PGPASSWORD=${PASSWORD} psql -h 10.0.0.13 -U shop -Atqc "${text}" shop`);

  async function expectWhole() {
    for (const hostname of HOSTNAMES) {
      const value = await until(`etcd on ${hostname}`, () => etcdctl(hostname, 'get kept --print-value-only'), BOOT_MS);
      expect(value).toBe('yes');
    }
    expect((await etcdctl('one', 'member list')).match(/, started, /g)).toHaveLength(3);
    expect(await until('PostgreSQL', () => sql('select item from orders'), BOOT_MS)).toBe('tea');
  }

  beforeAll(async () => {
    lab = await startVmLab();
    cwd = makeFolder();
    const users = { name: 'users', vars: { users: { ops: { sudo: true, keys: [lab.publicKey] } } } };
    const postgres = {
      name: 'postgres',
      vars: { roles: { shop: { password: PASSWORD } }, databases: { shop: { owner: 'shop' } } },
    };
    const servers = HOSTNAMES.map((hostname, index) => ({ hostname, network_private_ip: `10.0.0.1${index + 1}` }));
    servers[2].storages = [{ name: 'data', size_gb: 1, mount_path: '/var/lib/postgresql' }];
    servers[2].taskservs = ['storage', postgres];
    const settings = {
      name: 'demo',
      providers: lab.providers,
      defaults_servers: {
        provider: 'qemu',
        plan: '1cpu-1gb',
        taskservs: ['os', users, 'firewall'],
        clusters: ['etcd'],
      },
      // Three emulated machines share two cores.
      clusters: { etcd: { vars: { heartbeat_ms: 500, election_timeout_ms: 5000 } } },
      servers,
    };
    writeFiles(cwd, { 'settings.yaml': settings });
  });
  afterAll(async () => {
    await lab?.stop();
    if (cwd) removeFolder(cwd);
  });

  test('from nothing, all of it works', async () => {
    await run('apply');
    await etcdctl('two', 'put kept yes');
    await sql("create table orders (item text); insert into orders values ('tea')");
    await expectWhole();
    expect(await lab.ssh('db', 'findmnt -no SOURCE /var/lib/postgresql')).toBe('/dev/sda');
    const facts = 'hostname; sudo -n nft list ruleset | grep -c "policy drop"; getent hosts db | cut -d" " -f1';
    expect((await lab.ssh('two', facts, { user: 'ops' })).split('\n')).toEqual(['two', '1', '10.0.0.13']);
  });

  test('after a reboot', async () => {
    const before = await bootId('db');
    await run('server restart db --yes');
    expect(await bootId('db')).not.toBe(before);
    await expectWhole();
  });

  test('after a power cut', async () => {
    lab.cutPower('two');
    await until('the others to agree', () => etcdctl('one', 'put later yes'), BOOT_MS);
    expect((await run('apply')).steps).toContainEqual(expect.objectContaining({ id: 'server/two', status: 'changed' }));
    await expectWhole();
    expect(await etcdctl('two', 'get later --print-value-only')).toBe('yes');
  });

  test('after the database server is replaced', async () => {
    await lab.ssh('db', 'touch /old');
    await run('server replace db --yes');
    expect(await lab.ssh('db', 'ls /')).not.toMatch(/^old$/m);
    await expectWhole();
  });

  test('and nothing is left to change', async () => {
    const { steps } = await run('plan --exit-code');
    expect(new Set(steps.map(({ action }) => action))).toEqual(new Set(['none']));
    await run('destroy --yes --delete-volumes');
    expect([lab.files(), lab.processes()]).toEqual([[], []]);
  });
});
