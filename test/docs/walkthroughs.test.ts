import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { startSimulator } from '../providers/contract/world.js';
import { startGuests } from '../providers/simulators/guests.js';
import { HetznerSimulator } from '../providers/simulators/hetzner.js';
import { pathWithCommand, repository } from '../support/command.js';
import { testInfra } from '../support/infra.js';
import { describeWith } from '../support/programs.js';
import { blocksOf, pages, stepsOf } from './pages.js';

/** An operator's shell, in the folder that will hold the infra `shop`. `--yes` stands in for the typed answer. */
function operator(env = {}) {
  const infra = testInfra({}, { name: 'shop', env });
  const [PATH, above] = [pathWithCommand(infra.home), join(infra.folder, '..')];
  async function type(block, cwd = infra.folder) {
    const script = block.replace('provisioning destroy', '$& --yes');
    const options = { cwd, extendEnv: false, env: { PATH, HOME: infra.home, ...env }, stdin: 'ignore', all: true };
    return (await execa('sh', ['-ec', script], options)).all;
  }
  return { infra, above, type };
}

test("the README's commands work", async () => {
  const { above, type } = operator();
  const block = blocksOf('README.md', 'sh').find((each) => each.includes('provisioning init'));
  expect(await type(block.slice(block.indexOf('provisioning init')), above)).toMatch(
    /server\/web-2 +created[^]*cluster\/hello\/web-2 +installed[^]*server\/web-2 +removed/,
  );
});

test('the first run works as its page says', async () => {
  const { above, type } = operator();
  expect(await type(blocksOf('docs/getting-started/install.md', 'sh').at(-1), above)).toContain('Hello from web-2');
});

test('the programs that use the library API work', async () => {
  const { infra, above, type } = operator();
  await type('provisioning init shop', above);
  mkdirSync(join(above, 'node_modules'));
  symlinkSync(repository, join(above, 'node_modules/provisioning-cli'));
  infra.write({
    '../apply.mjs': blocksOf('docs/guides/other-tools.md', 'js')[0],
    '../bundle.mjs': `${blocksOf('docs/guides/bundles.md', 'ts')[0]}\nconsole.log(yaml);`,
  });
  expect(await type('node apply.mjs', above)).toContain('create cluster/hello/web-1');
  expect(infra.readOn('web-1', 'hello.txt')).toContain('Hello');
  expect(await type('node bundle.mjs', above)).toContain('kind: Deployment');
});

/** Returns the infra, and what the last commands printed. */
async function follow(text) {
  const { infra, type } = operator();
  let printed;
  for (const { path, block } of stepsOf(text)) {
    if (path) infra.write({ [path]: block });
    else printed = await type(block);
  }
  return { infra, printed };
}

test('a role is ported as the guide says', async () => {
  const { infra } = await follow(pages['docs/guides/ansible.md'].replace(/^[^]*## Porting a role/, ''));
  expect(infra.readOn('web-1', 'banner')).toBe(
    '#\n# Ansible managed\n#\nweb-1 runs Linux\nAuthorised use only.\nOps: ops@example.com\nBilling: billing@example.com\n',
  );
});

test('the worked cluster passes its test, and keeps its key when its first member is replaced', async () => {
  const { infra, printed } = await follow(pages['docs/guides/writing-a-cluster.md']);
  expect(printed).toMatch(/grow +passed\s+shrink +passed\s+uninstall +passed/);
  const keys = ['app-1', 'app-2', 'app-3'].map((hostname) => infra.readOn(hostname, 'keyring/key').trim());
  expect(keys).toEqual(Array(3).fill(expect.stringMatching(/^[0-9a-f]{64}$/)));
  expect(new Set(keys).size).toBe(1);
  expect(printed).not.toContain(keys[0]);
});

describeWith(['sshd'], 'the first cloud cluster', () => {
  test('is described, created and removed on the simulator', async () => {
    const sim = await startSimulator(HetznerSimulator);
    const sshd = await startGuests(sim);
    const { infra, above, type } = operator(sim.environment('token-main'));
    const [describing, creating, installing, , scaling, removing] = blocksOf(
      'docs/getting-started/first-cloud-cluster.md',
      'sh',
    );
    await type(describing, above);
    expect(sim.requests).toEqual([]);

    // The simulator's servers are this machine, where no package may run: those steps get --check.
    const login = { ssh: { user: sshd.user, port: sshd.port, key: sshd.keyFile }, state_dir: join(sshd.home, 'state') };
    const firewall = [{ port: sshd.port }];
    infra.edit((settings) => Object.assign(settings.defaults_servers, login, { sudo: false, firewall }));
    await type(creating);
    const hostnames = ['main-control-plane-1', 'main-worker-1', 'main-worker-2'];
    expect((await sim.servers()).map(({ name }) => name).sort()).toEqual(hostnames);
    expect(await type(`${installing.trim()} --check`)).toContain('cluster/main-kubernetes/main-worker-2');
    expect(await type(`${scaling.trim()} --check`)).toContain('server/main-worker-3');
    await type(removing);
    expect(await sim.leftovers()).toEqual([]);
  });
});
