import { join } from 'node:path';
import { expect, test } from 'vitest';
import { initTopology } from '../../src/operations/init-topology.js';
import { cloudInfra } from '../providers/contract/command.js';
import { CloudscaleSimulator } from '../providers/simulators/cloudscale.js';
import { testFolder, writeFiles } from '../support/folders.js';
import { testInfra } from '../support/infra.js';
import { describeWith } from '../support/programs.js';
import { CLASS, FARM, load, loadFolder } from './support.js';

const SIZES = { 'quick-start': 3, etcd: 3, web: 3 };
const ZONES = { aws: 'eu-west-1a', cloudscale: 'lpg1', hetzner: 'fsn1', upcloud: 'de-fra1', container: undefined };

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

test.each(Object.keys(SIZES))('the packages take what %s gives them', async (name) => {
  const infra = testInfra();
  await infra.ok(`init --class ${name} --provider cloudscale`);
  expect(await infra.ok('validate')).toMatchObject({ servers: SIZES[name], unknown: [] });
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
