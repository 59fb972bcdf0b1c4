// The built-in class `app`, what `init` writes for it, and examples/shop.
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { variablesOf } from '../../src/config/settings/variables.js';
import { repository } from '../support/command.js';
import { testInfra } from '../support/infra.js';
import { load, loadFolder } from './support.js';

const IMAGE = 'registry.example.com/shop:1';
const WITH_FIREWALL = ['aws', 'hetzner', 'upcloud'];
const PROVIDERS = [...WITH_FIREWALL, 'cloudscale', 'container', 'qemu'];

const settingsOf = (topology, provider = 'container') => ({
  'settings.yaml': { name: 'x', defaults_servers: { provider }, topologies: { shop: { class: 'app', ...topology } } },
});
const variablesOn = (infra, hostname, name) =>
  variablesOf(infra.servers.get(hostname).installs.find((install) => install.name === name));

test.each(PROVIDERS)(
  'init writes valid settings of under 25 lines for %s, and says what to fill in',
  async (provider) => {
    const infra = testInfra();
    expect((await infra.run(`init --class app --provider ${provider}`)).stdout).toContain('Fill in image');
    const text = readFileSync(join(infra.folder, 'settings.yaml'), 'utf8');
    expect(text.trimEnd().split('\n').length).toBeLessThan(25);
    expect(text).toMatch(/image: .*example\.com.* # FILL IN/);
    const { servers, warnings } = await infra.ok('validate');
    expect([servers, warnings]).toEqual([2, undefined]);

    infra.write({ 'settings.yaml': text.replace(/# (domains|release_command):/g, '$1:') });
    const loaded = await loadFolder(infra.folder);
    expect(variablesOn(loaded.infra, 'main-web-1', 'main-app')).toMatchObject({ domains: ['shop.example.com'] });
    const baseImage = loaded.infra.settings.providers[provider].base_image;
    for (const { image = baseImage } of Object.values(loaded.servers)) expect(image).toMatch(/debian[-:]13$/);
  },
);

test.each(PROVIDERS)('at %s, only SSH and the ports of the web servers are open', async (provider) => {
  const { infra, servers, errors } = await load(settingsOf({ pools: { worker: { replicas: 1 } } }, provider));
  expect([errors, Object.keys(servers).sort()]).toEqual([[], ['shop-db-1', 'shop-web-1', 'shop-worker-1']]);
  for (const { hostname, firewall } of Object.values(servers)) {
    const open = hostname.includes('web') ? [{ port: 80 }, { port: 443 }] : [];
    expect(variablesOn(infra, hostname, 'firewall').allow).toEqual(open);
    expect(firewall).toEqual(WITH_FIREWALL.includes(provider) ? [{ port: 22 }, ...open] : undefined);
  }
});

test("the cloud's firewall can be left out", async () => {
  const { servers, errors } = await load(settingsOf({ variables: { cloud_firewall: false } }, 'upcloud'));
  expect([errors, Object.values(servers).map(({ firewall }) => firewall)]).toEqual([[], [undefined, undefined]]);
});

test.each([
  ['shop-db-1', {}],
  ['shop-data-1', { data: { class: 'db' } }],
  ['shop-db-1', { reports: { class: 'db' }, db: { replicas: 1 } }],
])('the app gets its environment and the URL of %s, with the pools %j', async (hostname, pools) => {
  const { infra, errors } = await load(settingsOf({ pools, variables: { env: { THREADS: 4 }, password_rotation: 3 } }));
  expect(errors).toEqual([]);
  expect(JSON.parse(JSON.stringify(variablesOn(infra, 'shop-web-1', 'shop-app').env))).toEqual({
    THREADS: '4',
    DATABASE_URL: `\${{ servers.${hostname}.taskservs.postgres.outputs.url }}`,
  });
  expect(variablesOn(infra, hostname, 'postgres').generated).toEqual({ database: 'app', rotation: 3 });
});

test.each([
  [{ variables: { image: IMAGE, env: { DATABASE_URL: 'mine' } } }, 'which the class sets'],
  [{ variables: { image: IMAGE, database: 'my shop' } }, 'up to 50 letters'],
  [{ variables: { image: IMAGE, domains: ['https://shop.example.com'] } }, 'a domain name'],
  [{ variables: { archive: 'missing.tar' } }, 'missing.tar'],
  [{ variables: { image: IMAGE }, pools: { db: { replicas: 2 } } }, 'replicas'],
  [{ variables: { image: IMAGE }, pools: { db: { class: 'dp' } } }, 'has no pool'],
  [{ variables: { image: IMAGE }, pools: { web: { replicas: 0 } } }, 'replicas'],
])('%j is refused at its line of the settings', async (topology, words) => {
  const [{ message, hint, file }, ...others] = (await testInfra(settingsOf(topology)).json('validate')).errors;
  expect(others).toEqual([]);
  expect(`${message} ${hint}`).toContain(words);
  expect(file).toMatch(/settings\.yaml$/);
});

test('an app needs an image, which may be an archive', async () => {
  expect((await testInfra(settingsOf({})).json('validate')).errors).toMatchObject([
    { message: expect.stringContaining('give `image`'), related: [{ file: expect.stringMatching(/settings\.yaml$/) }] },
  ]);
  await testInfra({ ...settingsOf({ variables: { archive: 'shop.tar' } }), 'shop.tar': 'layers' }).ok('validate');
});

test.each(['topology.servers.wroker-1.private_ip', 'topology.servers.worker.private_ip', 'topology.servers'])(
  'a class cannot refer to %s',
  async (path) => {
    const pools = { worker: { server: { user_data: `\${{ ${path} }}` } } };
    const { errors } = await load({ 'library/classes/farm.yaml': { version: '1.0.0', pools } });
    expect(errors).toMatchObject([{ code: 'invalid_reference', message: expect.stringContaining('names no server') }]);
  },
);

test.each([
  ['staging', 2],
  ['production', 4],
])("the shop's %s is valid, with no account and no variable", async (name, count) => {
  const infra = testInfra();
  cpSync(join(repository, 'examples/shop'), infra.folder, { recursive: true });
  const { servers, warnings } = await infra.ok(`validate --infra ${name}`);
  expect([servers, warnings]).toEqual([count, undefined]);
  await infra.ok(`apply --check --infra ${name}`);
  await infra.ok(`apply --check --infra ${name} --provider container`);
});
