// Follows docs/getting-started/first-app.md with the app of examples/shop, which logs in to PostgreSQL for each request.
import { cpSync, readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { DEFAULT_BASE_IMAGE } from '../../providers/container/image.js';
import { blocksOf } from '../docs/pages.js';
import { repository } from '../support/command.js';
import { writeFiles } from '../support/folders.js';
import { knotNeeds, startKnot } from '../support/knot.js';
import { acmeNeeds, startAuthority } from '../support/lab/acme.js';
import { LOGIN, startRegistry } from '../support/lab/app.js';
import { labNeeds, until } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { underLoad } from '../support/lab/under-load.js';
import { describeWith } from '../support/programs.js';

const GUIDE = 'docs/getting-started/first-app.md';
const DOMAIN = 'staging.shop.example.com';
const OUTPUTS = 'servers.main-db-1.taskservs.postgres.outputs';

describeWith([...labNeeds, ...acmeNeeds, ...knotNeeds, 'docker-registry'], 'the first app', () => {
  const infra = rehearsal({}, { debian: 13 });
  let registry, authority, knot;
  let printed = '';

  /** Runs the guide's block of commands that has these words. */
  async function follow(words) {
    const block = blocksOf(GUIDE, 'sh').find((each) => each.includes(words));
    for (const line of block.trim().replaceAll('registry.example.com', registry.host).split('\n')) {
      const args = line.split(' ').slice(1);
      printed += (await infra.succeed(/replace|prune/.test(line) ? [...args, '--yes'] : args)).all;
    }
  }

  async function buildAndPush(tag) {
    const [image, app] = [`${registry.host}/shop:${tag}`, `${infra.folder}/app`];
    const limits = ['--ulimit=nofile=1024:1024', '--ulimit=nproc=4096:4096'];
    await infra.lab.run('podman', ['build', `--from=${DEFAULT_BASE_IMAGE}`, ...limits, `--tag=${image}`, app]);
    const login = `--creds=${Object.values(LOGIN).join(':')}`;
    await infra.lab.run('podman', ['push', '--tls-verify=false', login, '--format=v2s2', image]);
  }

  const output = async (path) => (await infra.start(['output', path, '--show-secrets'])).stdout;
  const load = (change) =>
    underLoad(infra.lab, `https://${DOMAIN}/`, change, {
      nameServer: knot.address,
      root: authority.root,
      pauseMs: 300,
    });
  async function frontPage() {
    const [address] = await knot.lookUp(DOMAIN);
    const flags = ['-s', '--cacert', authority.root, '--resolve', `${DOMAIN}:443:${address}`];
    return (await infra.lab.run('curl', [...flags, `https://${DOMAIN}/`], { reject: false })).stdout;
  }
  const query = async (url, sql) =>
    (await infra.attempt('main-db-1', `psql -qAtw -c "${sql}" "$(cat)"`, { input: url })).all;

  beforeAll(async () => {
    cpSync(`${repository}examples/shop/app`, `${infra.folder}/app`, { recursive: true });
    knot = await startKnot({ address: infra.lab.address, port: 53, prefix: infra.lab.enter });
    [authority, registry] = await Promise.all([startAuthority(infra.lab), startRegistry(infra.lab)]);
    await buildAndPush(1);
  });

  afterAll(() => knot?.stop());

  let firstUrl;
  test('goes from init to a shop with HTTPS and a database', async () => {
    await infra.succeed(['init', '--class', 'app', '--provider', 'container']);
    const settings = parse(readFileSync(`${infra.folder}/settings.yaml`, 'utf8'));
    const { main } = settings.topologies;
    Object.assign(main.variables, parse(blocksOf(GUIDE, 'yaml')[0]).topologies.main.variables, LOGIN);
    main.variables.image = `${registry.host}/shop:1`;
    // The lab has its own Debian, registry and authority.
    main.pools.web.server = { taskservs: [{ name: 'docker', vars: { insecure_registries: [registry.host] } }] };
    const lab = {
      name: 'demo',
      providers: { ns: knot.settings() },
      dns: { 'example.com': { provider: 'ns', records: [{ name: DOMAIN, ttl: 2 }] } },
      clusters: { 'main-app': { vars: authority.vars } },
    };
    writeFiles(infra.folder, { 'settings.yaml': { ...settings, ...lab } });

    await follow('public_ip');
    expect(await knot.lookUp(DOMAIN)).toEqual([await output('servers.main-web-1.public_ip')]);
    await until('the shop', async () => (await frontPage()).includes('Coffee'));
    firstUrl = await output(`${OUTPUTS}.url`);
    expect(firstUrl).toMatch(/^postgres:\/\/app_v1:[0-9a-f]{48}@[\d.]+:5432\/app$/);
  });

  test('a second web server comes with a balancer, and the name moves there with no request lost', async () => {
    await load(() => follow('topology scale'));
    expect(await knot.lookUp(DOMAIN)).toEqual([await output('load_balancers.main-front.address')]);
  });

  test('a release with a migration, and its rollback, lose no request', async () => {
    const web = readFileSync(`${infra.folder}/app/web.py`, 'utf8');
    writeFiles(infra.folder, {
      'app/migrations/002-prices.sql': blocksOf(GUIDE, 'sql')[0],
      'app/web.py': web.replace('SELECT name FROM products ORDER', "SELECT name || ' ' || cents FROM products ORDER"),
    });
    await buildAndPush(2);
    await load(async () => {
      await follow('shop:2');
      expect(await frontPage()).toContain('Coffee 300');
      await follow('cluster rollback');
      expect(await frontPage()).toContain('Coffee<');
    });
    expect(await query(firstUrl, 'SELECT count(*) FROM migrations')).toBe('2');
  });

  test('behind the balancer, a server is replaced and one is removed with no request lost', async () => {
    await load(async () => {
      await follow('server replace main-web-1');
      await follow('--prune');
    });
    expect(await knot.lookUp(DOMAIN)).toEqual([await output('servers.main-web-1.public_ip')]);
    expect(authority.orders()).toBe(1);
  });

  let secondUrl;
  test('a rotation loses no request, and ends the old password', async () => {
    await load(() => follow('password_rotation'));
    secondUrl = await output(`${OUTPUTS}.url`);
    expect(await query(firstUrl, 'SELECT 1')).toContain('password authentication failed');
    expect(await query(secondUrl, 'SELECT session_user, user')).toBe('app_v2|app');

    const passwords = [firstUrl, secondUrl].map((url) => new URL(url).password);
    const patterns = { input: passwords.join('\n'), reject: false };
    expect(printed).not.toMatch(new RegExp(passwords.join('|')));
    expect((await infra.lab.run('grep', ['-rlFf', '-', infra.folder], patterns)).stdout).toBe('');
  });

  test('a rollback to the revoked password fails, and gets no traffic', async () => {
    await load(async () => {
      expect((await infra.fail(['cluster', 'rollback', 'main-app'])).all).toContain('authentication failed');
    });
  });

  test('a new database server has the data and the password', async () => {
    const orders = await query(secondUrl, 'SELECT count(*) FROM orders');
    expect(Number(orders)).toBeGreaterThan(10);
    await follow('server replace main-db-1');
    const url = await output(`${OUTPUTS}.url`);
    expect(new URL(url).password).toBe(new URL(secondUrl).password);
    expect(await query(url, 'SELECT count(*) FROM orders')).toBe(orders);
    expect(await frontPage()).toContain('Coffee');
    await infra.succeed(['plan', '--exit-code']);
    await infra.expectCleanDestroy();
    expect(await knot.dump()).toEqual(['example.com. 300 NS ns.invalid.']);
  });
});
