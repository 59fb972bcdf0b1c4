import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { initTopology } from '../../src/commands/init-topology.js';
import { overlaps } from '../../src/providers/cloud/addresses.js';
import { variablesOf } from '../../src/config/settings/variables.js';
import { cloudInfra } from '../providers/contract/command.js';
import { CloudscaleSimulator } from '../providers/simulators/cloudscale.js';
import { repository } from '../support/command.js';
import { testFolder, writeFiles } from '../support/folders.js';
import { testInfra } from '../support/infra.js';
import { describeWith } from '../support/programs.js';
import { RELEASED, summaryOf } from './released.js';
import { CLASS, FARM, load, loadFolder } from './support.js';

const SIZES = { 'quick-start': 3, etcd: 3, web: 3 };
const ZONES = { aws: 'eu-west-1a', cloudscale: 'lpg1', hetzner: 'hel1', upcloud: 'de-fra1', container: undefined };

test.each(Object.keys(SIZES).flatMap((name) => Object.keys(ZONES).map((provider) => [name, provider])))(
  'init writes a sound topology of %s on %s',
  async (name, provider) => {
    const folder = testFolder();
    await initTopology(folder, name, provider);
    const { infra, servers, errors } = await loadFolder(folder);
    expect([errors, infra.warnings, infra.unset]).toEqual([[], [], []]);
    expect(Object.values(servers).map(({ zone }) => zone)).toEqual(Array(SIZES[name]).fill(ZONES[provider]));
  },
);

async function initialised(name, provider) {
  const folder = testFolder();
  await initTopology(folder, name, provider);
  return loadFolder(folder);
}

describe.each(Object.keys(SIZES))('init closes %s to all but SSH and the site', (name) => {
  const publicPorts = (hostname) => (hostname.includes('balancer') ? [{ port: 80 }] : []);

  test.each(['aws', 'hetzner', 'upcloud'])("with the provider's firewall at %s", async (provider) => {
    const { servers } = await initialised(name, provider);
    expect(Object.keys(servers)).toHaveLength(SIZES[name]);
    for (const { hostname, firewall } of Object.values(servers))
      expect(firewall, hostname).toEqual([{ port: 22 }, ...publicPorts(hostname)]);
  });

  test('with the taskserv at cloudscale.ch', async () => {
    const { infra } = await initialised(name, 'cloudscale');
    expect(infra.servers.size).toBe(SIZES[name]);
    // Pods must reach the API, so the trusted range must be the one that the cluster uses.
    const pods = parse(readFileSync(join(repository, 'clusters/kubernetes/package.yaml'), 'utf8')).vars.pod_range
      .default;
    for (const server of infra.servers.values()) {
      const { allow, trusted } = variablesOf(server.installs.find((install) => install.name === 'firewall'));
      expect({ allow, trusted }).toEqual({
        allow: publicPorts(server.hostname),
        trusted: name === 'quick-start' ? [pods] : [],
      });
    }
  });
});

test('init gives infras different ranges, clear of those of pods, Services and containers', async () => {
  const usual = [
    '10.0.0.0/16',
    '10.42.0.0/15',
    '10.88.0.0/15',
    '10.96.0.0/12',
    '10.213.0.0/16',
    '10.244.0.0/16',
    '172.16.0.0/12',
  ];
  const ranges = new Set();
  for (let count = 0; count < 20; count++) {
    const [file] = await initTopology(testFolder(), 'etcd', 'upcloud');
    ranges.add(parse(readFileSync(file, 'utf8')).providers.upcloud.network.range);
  }
  expect(ranges.size).toBeGreaterThan(10);
  expect([...ranges].filter((range) => usual.some((other) => overlaps(range, other)))).toEqual([]);
});

// Live servers carry these labels. If one differs, upgrading the tool refuses or changes every infra of that class.
test.each(RELEASED)(
  'settings that rely on the defaults of %s at %s mean what they meant',
  async (name, provider, expected) => {
    const settings = { name: 'x', defaults_servers: { provider }, topologies: { main: { class: name } } };
    const { infra } = await load({ 'settings.yaml': settings });
    expect(summaryOf(infra)).toEqual(expected);
  },
);

test("a class's `init` is checked, and is no part of its version", async () => {
  const marksWith = async (init) => {
    const { infra, errors } = await load({ [FARM]: `${CLASS}\n${init}` });
    return errors.length > 0 ? errors : [...infra.servers.values()].map((server) => infra.topologies.marksOf(server));
  };
  expect(await marksWith('init: { public: { worker: [443] } }')).toEqual(await marksWith(''));
  expect(await marksWith('init: { public: { wroker: [443] }, variables: { aws: { nothing: 1 } } }')).toMatchObject([
    { code: 'unknown_pool', hint: 'Did you mean "worker"?' },
    { code: 'unknown_variable' },
  ]);
});

test.each(Object.keys(SIZES))('the packages take what %s gives them', async (name) => {
  const infra = testInfra();
  await infra.ok(`init --class ${name} --provider cloudscale`);
  expect(await infra.ok('validate')).toMatchObject({ servers: SIZES[name], unknown: [] });
});

test.each([...Object.keys(ZONES), 'container', 'qemu'])('init writes Debian 13 for %s', async (provider) => {
  for (const name of Object.keys(SIZES)) {
    const folder = testFolder();
    await initTopology(folder, name, provider);
    const { errors, infra, servers } = await loadFolder(folder);
    expect(errors).toEqual([]);
    const baseImage = infra.settings.providers[provider].base_image;
    for (const { image = baseImage } of Object.values(servers)) expect(image).toMatch(/debian[-:]13$/);
  }
});

test("init finds a class of the folder's own library, and fills in what it requires", async () => {
  const folder = testFolder({
    [FARM]: CLASS,
    'library/clusters/site/package.yaml': { roles: ['control-plane', 'worker'] },
  });
  expect(await initTopology(folder, 'farm', undefined)).toEqual([join(folder, 'settings.yaml')]);
  expect(await loadFolder(folder)).toMatchObject({ errors: [], infra: { unset: [], servers: { size: 2 } } });
  await expect(initTopology(folder, 'farm', undefined)).rejects.toThrow('exists already');
  await expect(initTopology(testFolder(), 'etcd', 'local')).rejects.toThrow('cannot run on the provider "local"');
});

const etcd = (variables, more, options = undefined) =>
  load({ 'settings.yaml': { name: 'x', topologies: { db: { class: 'etcd', variables } }, ...more } }, options);

test.each(Object.keys(ZONES))('a region that does not exist is refused on %s', async (provider) => {
  const { errors } = await etcd({ region: 'mars' }, { defaults_servers: { provider } });
  expect(errors).toMatchObject([{ message: expect.stringMatching(/^variables.region .*"mars"/) }]);
});

test('credentials choose the account, and a region that is given wins over an inherited zone', async () => {
  const more = { providers: { paid: { type: 'cloudscale' } }, defaults_servers: { zone: 'lpg1', plan: 'mine' } };
  const { infra, servers, errors } = await etcd({ credentials: 'paid', region: 'rma' }, more);
  expect(errors).toEqual([]);
  expect(servers['db-member-3']).toMatchObject({ provider: 'paid', zone: 'rma1', plan: 'mine', image: 'debian-12' });
  expect(infra.warnings).toEqual([expect.stringContaining('give providers.paid a "network"')]);

  const rehearsed = await etcd({ credentials: 'paid', region: 'rma' }, more, { provider: 'container' });
  expect([...rehearsed.infra.accounts.keys()]).toEqual(['local', 'container']);
  expect(rehearsed.servers['db-member-3']).not.toHaveProperty('image');
});

describeWith(['sshd'], 'quick-start at cloudscale.ch', () => {
  test('creates the right servers, and refuses a wrong region before any request', async () => {
    const { sim, sshd, folder, run, succeed } = await cloudInfra(CloudscaleSimulator, []);
    const ssh = { user: sshd.user, port: sshd.port, key: sshd.keyFile };
    const write = (more) => {
      const variables = { region: 'rma', control_plane_plan: 'flex-4-2', worker_root_size_gb: 80, ...more };
      const pools = { 'control-plane': { replicas: 1 }, 'md-0': { class: 'worker', replicas: 2 } };
      writeFiles(folder, {
        'settings.yaml': {
          name: 'shop',
          providers: { cloudscale: { network: { range: '10.0.0.0/24' } } },
          defaults_servers: { provider: 'cloudscale', ssh, sudo: false, state_dir: join(sshd.home, 'state') },
          topologies: { my: { class: 'quick-start', variables, pools } },
        },
      });
    };
    write({ region: 'zrh' });
    expect(await run('server create')).toMatchObject({ exitCode: 2, stderr: expect.stringContaining('lpg or rma') });
    expect(sim.requests).toEqual([]);

    write({});
    await succeed('server create');
    const made = sim.state.servers.map(({ name, zone, flavor, image, volumes }) =>
      [name, zone.slug, flavor.slug, image.slug, volumes[0].size_gb].join(' '),
    );
    expect(made.sort()).toEqual([
      'my-control-plane-1 rma1 flex-4-2 debian-12 50',
      'my-md-0-1 rma1 flex-8-4 debian-12 80',
      'my-md-0-2 rma1 flex-8-4 debian-12 80',
    ]);

    write({ region: 'lpg' });
    expect(JSON.parse((await run('server create --json')).stdout).errors).toMatchObject([
      { code: 'immutable_variable' },
    ]);

    write({ worker_image: 'ubuntu-24.04' });
    const { steps, warnings } = await succeed('server create --json');
    expect(steps.map(({ status }) => status)).toEqual(['unchanged', 'unchanged', 'unchanged']);
    expect(warnings.sort()).toEqual([1, 2].map((n) => expect.stringContaining(`server replace my-md-0-${n}`)));
  });
});
