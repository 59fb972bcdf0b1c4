import { expect, test } from 'vitest';
import { labNeeds, until } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { describeWith } from '../support/programs.js';

const PASSWORD = `it's "x" \\ $(id) #é`;
const servers = (vars, more) => [
  {
    hostname: 'cache',
    network_private_ip: '10.0.0.11',
    storages: [{ name: 'data', size_gb: 1, mount_path: '/var/lib/redis' }],
    taskservs: ['storage', { name: 'redis', vars: { password: '${{ env.PASSWORD }}', ...vars }, ...more }],
  },
  {
    hostname: 'app',
    network_private_ip: '10.0.0.12',
    taskservs: [{ name: 'os', vars: { packages: ['redis-tools'] } }],
  },
];

describeWith(labNeeds, 'the redis taskserv', () => {
  const infra = rehearsal({}, { debian: 13 });
  infra.env.PASSWORD = PASSWORD;

  async function redis(command, password = infra.env.PASSWORD) {
    const script = `REDISCLI_AUTH=$(cat) redis-cli -h 10.0.0.11 ${command}`;
    return (await infra.attempt('app', script, { input: password })).all;
  }
  const mainPid = () => infra.sh('cache', 'systemctl show --property MainPID --value redis-server');

  test('a first install that stops halfway leaves no Redis without a password, also after a boot', async () => {
    expect(await infra.refusal(servers({ settings: { maxmemory: 'much' } }))).toContain('Redis refuses these settings');
    await infra.powerCycle('cache');
    await infra.attempt('cache', 'systemctl is-system-running --wait');
    expect((await infra.attempt('cache', 'systemctl is-active redis-server')).stdout).toBe('inactive');
  });

  test('a client on another server logs in with the secret, and with no other', async () => {
    const { all } = await infra.apply(servers({}));
    expect(all).not.toContain('$(id)');
    expect(await redis('set greeting hello')).toBe('OK');
    const refused = await redis('get greeting', 'wrong');
    expect(refused).toContain('WRONGPASS');
    expect(refused).toContain('NOAUTH');
    expect(await infra.sh('cache', `ss -Hltn sport 6379 | awk '{ print $4 }' | sort`)).toBe(
      '10.0.0.11:6379\n127.0.0.1:6379',
    );
  });

  test('neither a bad setting nor a repeated install restarts it', async () => {
    const before = await mainPid();
    expect(await infra.refusal(servers({ settings: { maxmemory: 'much' } }))).toContain('Redis refuses these settings');
    expect(await infra.refusal(servers({ listen: '10.0.0.77' }))).toContain('has the address 10.0.0.77');
    await infra.apply(servers({}));
    expect(await mainPid()).toBe(before);
  });

  test('--verify names and repairs CONFIG SET, an edited file and a disabled unit, and loses no data', async () => {
    for (const command of ['config set appendonly no', 'config rewrite', 'set late kept']) {
      expect(await redis(command)).toBe('OK');
    }
    await infra.sh('cache', 'echo databases 2 >>/etc/redis/provisioning.conf; systemctl disable redis-server');
    await infra.expectRepair('taskserv/redis/cache', [
      'its live settings changed',
      '/etc/redis/provisioning.conf was edited',
      'redis-server is disabled',
    ]);
    expect(await redis('config get appendonly')).toBe('appendonly\nyes');
    expect(await redis('config get databases')).toBe('databases\n16');
    expect(await redis('get late')).toBe('kept');
    expect(await infra.sh('cache', 'systemctl is-enabled redis-server')).toBe('enabled');

    // With no file edited, only the running Redis tells that something is wrong.
    await redis('config set maxmemory 1gb');
    await infra.succeed(['taskserv', 'install', 'redis', '--force']);
    expect(await redis('config get maxmemory')).toBe('maxmemory\n0');
  });

  test('takes a new password and settings, and keeps its data over a power cut', async () => {
    infra.env.PASSWORD = 'another password';
    await infra.apply(servers({ settings: { maxmemory: '64mb' } }));
    await infra.powerCycle('cache');
    await until('Redis', async () => (await redis('ping')) === 'PONG');
    expect(await redis('get greeting')).toBe('hello');
    expect(await redis('config get maxmemory')).toBe('maxmemory\n67108864');
    expect(await redis('ping', PASSWORD)).toContain('WRONGPASS');
  });

  test('uninstalling keeps the data, and a snapshot alone is enough to come back from', async () => {
    await infra.apply(servers({}, { state: 'absent' }));
    expect(await redis('ping')).toContain('Connection refused');
    await infra.sh('cache', 'rm -r /var/lib/redis/appendonlydir');
    await infra.apply(servers({ delete_data: true }));
    expect(await redis('get greeting')).toBe('hello');
  });

  test('uninstalling deletes the data when told to', async () => {
    await infra.apply(servers({ delete_data: true }, { state: 'absent' }));
    expect(await infra.sh('cache', 'ls -A /var/lib/redis')).toBe('');
  });

  test("someone else's Redis is not taken over while it runs", async () => {
    await infra.sh('cache', 'apt-get install --yes -qq redis-server && systemctl start redis-server');
    expect(await infra.refusal(servers({}))).toContain('A Redis that this taskserv did not install is running');
    expect(await infra.sh('cache', 'redis-cli set owner another')).toBe('OK');
    await infra.sh('cache', 'systemctl stop redis-server');
    await infra.apply(servers({}));
    expect(await redis('get owner')).toBe('another');
  });
});
