import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { reportWithPlan } from '../../support/agreement.js';
import { provisioning } from '../../support/command.js';
import { testFolder, writeFiles } from '../../support/folders.js';
import { startSshd } from '../../support/sshd.js';
import { startGuests } from '../simulators/guests.js';
import { NETWORK, startSimulator } from './world.js';

const TOKEN = 'token-that-must-not-show';
const KUBERNETES_FUNCTIONS = 'clusters/kubernetes/default/lib/services.sh';
/** What each cloud's controller expects before a server's id. */
const PROVIDER_ID_PREFIXES = {
  hetzner: 'hcloud://',
  cloudscale: 'cloudscale://',
  upcloud: 'upcloud:////',
  aws: 'aws:///eu-west-1a/',
};

/** An infra on a simulator, whose servers are each a real sshd. */
export async function cloudInfra(Simulator, servers, account = {}) {
  const sim = await startSimulator(Simulator);
  const sshd = await startGuests(sim);
  const ssh = { user: sshd.user, port: sshd.port, key: sshd.keyFile };
  const defaults = {
    provider: Simulator.type,
    ...Simulator.sample,
    ssh,
    sudo: false,
    state_dir: join(sshd.home, 'state'),
  };
  const files = (listed) => ({
    'settings.yaml': {
      name: 'shop',
      providers: { [Simulator.type]: account },
      defaults_servers: defaults,
      servers: listed,
    },
    'library/clusters/site/package.yaml': { include: [KUBERNETES_FUNCTIONS] },
    'library/clusters/site/default/install.sh': `echo "$PROVISIONING_HOSTNAME at $PROVISIONING_PUBLIC_IP" >>"$HOME/installed"
      . ./${KUBERNETES_FUNCTIONS}
      provider_id >"$HOME/provider-id"\n`,
  });
  const folder = testFolder(files(servers));

  async function run(line, { cwd = folder, token = TOKEN } = {}) {
    const result = await provisioning(line.split(' '), { cwd, env: sim.environment(token) });
    expect(result.all).not.toMatch(new RegExp(`${TOKEN}|a-root-password`));
    return result;
  }

  return {
    ...{ sim, sshd, folder, run },
    edit: (listed) => writeFiles(folder, files(listed)),
    checkout: () => testFolder(files(servers)),
    async apply() {
      const { exitCode, all } = await reportWithPlan(['apply'], async (words) => {
        const { stdout, exitCode, all } = await run(`${words.join(' ')} --json`);
        return { ...JSON.parse(stdout), exitCode, all };
      });
      expect(exitCode, all).toBe(0);
    },
    async succeed(line, options) {
      const result = await run(line, options);
      expect(result.exitCode, result.all).toBe(0);
      return line.includes('--json') ? JSON.parse(result.stdout) : result.all;
    },
  };
}

export function balancerCommandContract(Simulator) {
  test('makes a load balancer, finds it from a clean checkout, and destroys it before its network', async () => {
    const { sim, folder, apply, succeed } = await cloudInfra(Simulator, [{ hostname: 'web' }], { network: NETWORK });
    const settings = parse(readFileSync(join(folder, 'settings.yaml'), 'utf8'));
    settings.load_balancers = { front: { targets: { servers: ['web'] }, services: [{ port: 443 }] } };
    writeFiles(folder, { 'settings.yaml': settings });
    await apply();
    const cwd = testFolder({ 'settings.yaml': settings });
    await succeed('status --exit-code', { cwd });
    expect((await succeed('output load_balancers.front.endpoints.443 --json', { cwd })).value).toMatch(/^[\w.-]+:443$/);
    await succeed('destroy --yes', { cwd });
    expect(await sim.leftovers()).toEqual([]);
  });
}

/** Each cloud through the built command. */
export function commandContract(Simulator) {
  test.each(['quick-start', 'etcd', 'web'])(
    'creates the servers of the built-in class %s, as init writes it',
    { timeout: 10 * 60_000 },
    async (name) => {
      const { sim, sshd, succeed } = await cloudInfra(Simulator, []);
      const cwd = testFolder();
      await succeed(`init --class ${name} --provider ${Simulator.type}`, { cwd });
      const settings = parse(readFileSync(join(cwd, 'settings.yaml'), 'utf8'));
      const login = { ssh: { user: sshd.user, port: sshd.port, key: sshd.keyFile }, sudo: false };
      Object.assign(settings.defaults_servers, login, { state_dir: join(sshd.home, 'state') });
      // The firewalls must let in the port of this test's sshd.
      const written = [
        settings.defaults_servers,
        ...Object.values(settings.topologies.main.pools).map((pool) => pool.server),
      ];
      for (const rule of written.flatMap((server) => server?.firewall ?? []))
        if (rule.port === 22) rule.port = sshd.port;
      writeFiles(cwd, { 'settings.yaml': settings });

      const { servers } = await succeed('server create --json', { cwd });
      expect(servers.map(({ state }) => state)).toEqual(['running', 'running', 'running']);
      expect(new Set(servers.flatMap((server) => server.private_ip ?? [])).size).toBe(3);
      await succeed('destroy --yes', { cwd });
      expect(await sim.leftovers()).toEqual([]);
    },
  );

  test('creates the servers and the volume of the built-in class app', { timeout: 10 * 60_000 }, async () => {
    const { sim, sshd, succeed } = await cloudInfra(Simulator, []);
    const cwd = testFolder();
    await succeed(`init --class app --provider ${Simulator.type}`, { cwd });
    const settings = parse(readFileSync(join(cwd, 'settings.yaml'), 'utf8'));
    const ssh = { user: sshd.user, port: sshd.port, key: sshd.keyFile };
    // The firewalls must let in the port of this test's sshd.
    const firewall = Simulator.type === 'cloudscale' ? undefined : [{ port: sshd.port }, { port: 80 }, { port: 443 }];
    settings.topologies.main.server = { ssh, sudo: false, state_dir: join(sshd.home, 'state'), firewall };
    writeFiles(cwd, { 'settings.yaml': settings });

    const { servers } = await succeed('server create --json', { cwd });
    expect(servers.map(({ state, private_ip }) => [state, Boolean(private_ip)])).toEqual(
      Array(2).fill(['running', true]),
    );
    await succeed('destroy --yes', { cwd });
    expect(await sim.leftovers()).toEqual(['volume']);
  });

  test('goes from server create to cluster install, and to destroy', { timeout: 10 * 60_000 }, async () => {
    const storages = [{ name: 'data', size_gb: 10 }];
    const { sim, sshd, folder, succeed, checkout, run } = await cloudInfra(Simulator, [
      { hostname: 'web', clusters: ['site'], storages },
    ]);
    await succeed('server create --debug');
    const sent = sim.requests.map(({ raw, body }) => `${raw} ${atob(body?.PublicKeyMaterial ?? '')}`).join();
    expect(sent).toContain(readFileSync(`${sshd.keyFile}.pub`, 'utf8').trim());
    const [address] = sshd.guests.keys();
    expect((await succeed('server list --json')).items).toMatchObject([
      { hostname: 'web', public_ip: address, state: 'running' },
    ]);

    await succeed('cluster install');
    expect(readFileSync(join(sshd.home, 'installed'), 'utf8')).toBe(`web at ${address}\n`);
    const [{ id }] = await sim.servers();
    expect(readFileSync(join(sshd.home, 'provider-id'), 'utf8')).toBe(`${PROVIDER_ID_PREFIXES[Simulator.type]}${id}\n`);
    const stored = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
    for (const { parentPath, name } of stored)
      expect(readFileSync(join(parentPath, name), 'utf8')).not.toContain(TOKEN);

    // A clean checkout has nothing to do, and knows the host key.
    await succeed('plan --exit-code', { cwd: checkout() });
    const impostor = await startSshd({ host: address });
    onTestFinished(() => impostor.stop());
    const elsewhere = checkout();
    const settings = readFileSync(join(elsewhere, 'settings.yaml'), 'utf8').replace(
      `port: ${sshd.port}`,
      `port: ${impostor.port}`,
    );
    writeFiles(elsewhere, { 'settings.yaml': settings });
    const refused = await run('cluster install', { cwd: elsewhere });
    expect([refused.exitCode, refused.all]).toEqual([1, expect.stringMatching(/host key/i)]);

    expect(await succeed('destroy --yes')).toMatch(/data.*10 GB|10 GB.*data/);
    expect(await sim.leftovers()).toEqual(['volume']);
    await succeed('destroy --yes --delete-volumes');
    expect(await sim.leftovers()).toEqual([]);
  });
}
