import { join } from 'node:path';
import { expect, test } from 'vitest';
import { removeFolder } from '../support/folders.js';
import { startSimulator } from '../providers/contract/world.js';
import { startGuests } from '../providers/simulators/guests.js';
import { linesOf, testInfra } from '../support/infra.js';
import { runReleased } from '../support/released.js';

/** The classes of the first release, each with a pool that can take two more servers. */
const POOLS = { 'quick-start': 'worker', etcd: 'member', web: 'backend' };

/** The calls that make, end, stop or resize a server or a volume, or take the two apart, in each maker's words. */
const DISRUPTIVE = [
  /^POST \S*\/(servers?|volumes|storage)$/,
  /^DELETE \S*\/(servers?|volumes|storage)\//,
  /\/(stop|shutdown|poweroff|reboot|restart|reset|rebuild|change_type|resize|detach)$/,
  /^(Run|Terminate|Stop|Reboot)Instances$/,
  /^(Create|Delete|Modify|Detach)Volume$/,
];

const nameOf = ({ method, path, body }) => body?.Action ?? `${method} ${path}`;

function isDisruptive(request) {
  // Some clouds resize a volume with the call that also sets its labels.
  if (/"size(_gb)?":/.test(request.raw)) return true;
  return DISRUPTIVE.some((pattern) => pattern.test(nameOf(request)));
}

/** What today's build must make of the servers that `release` has created at one cloud. */
export function cloudTests(release, Simulator) {
  /** An infra on a simulator, whose servers are each a real sshd. */
  async function cloudInfra() {
    const sim = await startSimulator(Simulator);
    const sshd = await startGuests(sim);
    const env = sim.environment('token-1');
    const infra = testInfra({}, { env });
    const ssh = { user: sshd.user, port: sshd.port, key: sshd.keyFile };
    return {
      ...infra,
      sim,
      sshd,
      env,
      login: { ssh, sudo: false, state_dir: join(sshd.home, 'state') },
      released: (line) => runReleased(release, infra, line, env),
      /** The disruptive calls that the cloud has got since the last look. */
      disruptions: () => sim.requests.splice(0).filter(isDisruptive).map(nameOf),
    };
  }

  test('servers, their volumes and their installs are kept, and all can be destroyed', async () => {
    const infra = await cloudInfra();
    const { sim, sshd } = infra;
    const firewall = Simulator.type === 'cloudscale' ? {} : { firewall: [{ port: sshd.port }] };
    const files = {
      'settings.yaml': {
        name: 'shop',
        providers: { [Simulator.type]: { network: { range: '10.0.0.0/24' } } },
        defaults_servers: { provider: Simulator.type, ...Simulator.sample, ...infra.login, clusters: ['site'] },
        servers: [
          { hostname: 'db', network_private_ip: '10.0.0.11', storages: [{ name: 'data', size_gb: 10 }], ...firewall },
          { hostname: 'web', labels: { tier: 'app' }, user_data: '#cloud-config\n' },
        ],
      },
      'library/clusters/site/default/install.sh': 'echo "$PROVISIONING_HOSTNAME" >>~/trace',
    };
    infra.write(files);
    const { servers } = await infra.released('apply');
    expect(infra.disruptions()).not.toEqual([]);

    const applied = await infra.apply('--prune');
    expect(applied.changed.filter((id) => !id.startsWith('server/'))).toEqual([]);
    expectKept(applied, servers);
    await testInfra(files, { env: infra.env }).ok('plan --exit-code');
    expect(infra.disruptions()).toEqual([]);
    expect(linesOf(join(sshd.home, 'trace')).sort()).toEqual(['db', 'web']);

    // All servers share one home folder, so the records that would go with the disk are removed here.
    removeFolder(join(infra.login.state_dir, 'shop/db'));
    // The successor finds the volume by the labels that the release gave it.
    await infra.ok('server replace db --yes');
    expect((await sim.leftovers()).filter((kind) => kind === 'volume')).toHaveLength(1);
    await infra.ok('destroy --yes --delete-volumes');
    expect(await sim.leftovers()).toEqual([]);
  });

  // Only `plan` and `server create` run here, since the servers are this machine and the classes' packages need root.
  test.each(Object.keys(POOLS))('the class %s, as init wrote it, keeps its servers and can grow', async (name) => {
    const infra = await cloudInfra();
    await infra.released(`init --class ${name} --provider ${Simulator.type}`);
    infra.edit((settings) => Object.assign(settings.defaults_servers, infra.login));
    const { servers } = await infra.released('server create');
    expect(infra.disruptions()).not.toEqual([]);

    const { steps } = await infra.ok('plan');
    expect(steps.filter(({ action }) => action === 'replace' || action === 'delete')).toEqual([]);
    expectKept(await infra.ok('server create'), servers);
    expect(infra.disruptions()).toEqual([]);

    infra.edit((settings) => (settings.topologies.main.pools[POOLS[name]].replicas += 2));
    const grown = await infra.ok('server create');
    expectKept(grown, servers);
    expect(new Set(grown.servers.map((server) => server.private_ip)).size).toBe(servers.length + 2);
    await infra.ok('destroy --yes');
    expect(await infra.sim.leftovers()).toEqual([]);
  });
}

/** The report has these servers as they were, and does not ask for a replacement. */
function expectKept(report, servers) {
  expect(report.servers).toEqual(expect.arrayContaining(servers.map((server) => expect.objectContaining(server))));
  expect((report.warnings ?? []).join('\n')).not.toContain('server replace');
}
