// The app of examples/shop in a lab, with a registry, a name server and a certificate authority.
import { cpSync, readFileSync } from 'node:fs';
import { afterAll, beforeAll } from 'vitest';
import { parse } from 'yaml';
import { DEFAULT_BASE_IMAGE } from '../../../providers/container/image.js';
import { blocksOf } from '../../docs/pages.js';
import { repository } from '../command.js';
import { writeFiles } from '../folders.js';
import { knotNeeds, startKnot } from '../knot.js';
import { acmeNeeds, startAuthority } from './acme.js';
import { LOGIN, startRegistry } from './app.js';
import { labNeeds } from './index.js';
import { underLoad } from './under-load.js';

export const shopNeeds = [...labNeeds, ...acmeNeeds, ...knotNeeds, 'docker-registry'];
export const GUIDE = 'docs/getting-started/first-app.md';
export const STAGING = 'staging.shop.example.com';

/** For the tests of the enclosing `describe`. `infra` is its rehearsal. */
export function shopIn(infra) {
  const shop = { buildAndPush, initStaging, addMigration, load, frontPage };

  beforeAll(async () => {
    cpSync(`${repository}examples/shop/app`, `${infra.folder}/app`, { recursive: true });
    shop.knot = await startKnot({ address: infra.lab.address, port: 53, prefix: infra.lab.enter });
    [shop.authority, shop.registry] = await Promise.all([startAuthority(infra.lab), startRegistry(infra.lab)]);
    await buildAndPush(1);
  });
  afterAll(() => shop.knot?.stop());

  async function buildAndPush(tag) {
    const [image, app] = [`${shop.registry.host}/shop:${tag}`, `${infra.folder}/app`];
    const limits = ['--ulimit=nofile=1024:1024', '--ulimit=nproc=4096:4096'];
    await infra.lab.run('podman', ['build', `--from=${DEFAULT_BASE_IMAGE}`, ...limits, `--tag=${image}`, app]);
    const login = `--creds=${Object.values(LOGIN).join(':')}`;
    await infra.lab.run('podman', ['push', '--tls-verify=false', login, '--format=v2s2', image]);
    return image;
  }

  /** Writes the guide's settings into the infra's folder, or one below it. */
  async function initStaging(below = '.') {
    await infra.succeed(['init', below, '--class', 'app', '--provider', 'container']);
    const file = `${below}/settings.yaml`;
    const settings = parse(readFileSync(`${infra.folder}/${file}`, 'utf8'));
    const { main } = settings.topologies;
    Object.assign(main.variables, parse(blocksOf(GUIDE, 'yaml')[0]).topologies.main.variables, LOGIN);
    main.variables.image = `${shop.registry.host}/shop:1`;
    // The lab has its own Debian, registry and authority.
    const docker = { name: 'docker', vars: { insecure_registries: [shop.registry.host] } };
    for (const pool of ['web', 'worker']) main.pools[pool].server = { taskservs: [docker] };
    const lab = {
      name: 'demo',
      providers: { ns: shop.knot.settings() },
      dns: { 'example.com': { provider: 'ns', records: [{ name: STAGING, ttl: 2 }] } },
      clusters: { 'main-app': { vars: shop.authority.vars } },
    };
    writeFiles(infra.folder, { [file]: { ...settings, ...lab } });
  }

  /** The next image shows prices, from a new column. */
  function addMigration() {
    const web = readFileSync(`${infra.folder}/app/web.py`, 'utf8');
    writeFiles(infra.folder, {
      'app/migrations/002-prices.sql': blocksOf(GUIDE, 'sql')[0],
      'app/web.py': web.replace('SELECT name FROM products ORDER', "SELECT name || ' ' || cents FROM products ORDER"),
    });
  }

  function load(change, domain = STAGING) {
    const options = { nameServer: shop.knot.address, root: shop.authority.root, pauseMs: 300 };
    return underLoad(infra.lab, `https://${domain}/`, change, options);
  }

  async function frontPage(domain = STAGING) {
    const [address] = await shop.knot.lookUp(domain);
    const flags = ['-s', '--cacert', shop.authority.root, '--resolve', `${domain}:443:${address}`];
    return (await infra.lab.run('curl', [...flags, `https://${domain}/`], { reject: false })).stdout;
  }

  return shop;
}
