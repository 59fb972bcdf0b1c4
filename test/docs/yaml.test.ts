import { join } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { testInfra } from '../support/infra.js';
import { describeWith } from '../support/programs.js';
import { writeSopsFile } from '../support/sops.js';
import { blocksOf, GUIDES, pages } from './pages.js';

const examples = Object.keys(pages)
  .filter((page) => !GUIDES.includes(page))
  .flatMap((page) =>
    blocksOf(page, 'yaml').map((text, index) => ({ title: `${page}, example ${index + 1}`, text, value: parse(text) })),
  );

const SITE = { 'library/clusters/site/default/install.sh': 'true' };
const bundleOf = (resources) => ({ namespace: 'shop', resources });
const CONFIG = bundleOf({ pages: { kind: 'ConfigMap', data: { a: 'b' } } });

/** What the examples mention and do not show. */
const SURROUNDINGS = {
  ...SITE,
  'library/taskservs/search/default/install.sh': 'true',
  'providers/rack.mjs': 'export default { traits: { ownsServers: true }, open() {} };',
  'bundles/shop.yaml': { ...CONFIG, inputs: { image: { type: 'string' } } },
  'blog/server.js': '',
  'shop/compose.yaml': { services: {} },
  'bundles/monitoring.yaml': CONFIG,
  'bundles/old.yaml': bundleOf({ other: { kind: 'ConfigMap' } }),
};
const SECRETS = {
  backup: { password: 'a-backup-password' },
  s3: { id: 'an-s3-id', key: 'an-s3-key' },
  db: { password: 'a-database-password' },
  cache: { password: 'a-cache-password' },
};

function asSettings(part, more = {}) {
  const servers = [{ hostname: 'app-1', labels: { tier: 'app' } }, { hostname: 'app-2' }];
  const provider = part.topologies ? 'cloudscale' : 'container';
  const defaults_servers = { provider, ...part.defaults_servers };
  const settings = { name: 'shop', ...(!part.topologies && { servers }), ...part, defaults_servers };
  return { 'settings.yaml': settings, ...more };
}

const withKubernetes = (name, vars) => ({
  clusters: { [name]: { package: 'kubernetes', vars } },
  servers: [{ hostname: 'node', clusters: [name] }],
});

/** An infra's files that put an example to use, by its keys. */
function filesFor({ text, value }) {
  if (value.operations) return asSettings({}, { 'workflows/example.yaml': text });
  if (value.pools) {
    const topologies = { main: { class: 'example', variables: { title: 'Hello' } } };
    return asSettings({ topologies }, { 'library/classes/example.yaml': text });
  }
  if (value.resources) return asSettings({}, { 'bundles/example.yaml': text });
  if (value.web) {
    const resources = {
      ...Object.fromEntries(
        ['pages', 'settings'].map((name) => [name, { kind: 'ConfigMap', data: { 'app.conf': '' } }]),
      ),
      credentials: { kind: 'Secret', external: true },
      raw: { kind: 'PersistentVolumeClaim', external: true },
      web: { kind: 'Deployment', containers: value },
    };
    return asSettings({}, { 'bundles/example.yaml': bundleOf(resources) });
  }
  if (value.health || value.actions || value.backup || value.vars?.site?.upload) {
    const vars = { client_port: { type: 'integer', default: 2379 }, password: { type: 'string' }, ...value.vars };
    const kind = value.hooks?.before_rollout ? 'clusters' : 'taskservs';
    const server = {
      hostname: 'a',
      [kind]: [{ name: 'example', vars: { password: 'long-enough', ...(vars.site && { site: 'blog' }) } }],
    };
    const folder = `library/${kind}/example`;
    const scripts = ['install.sh', 'migrate.sh', 'save.sh', 'restore.sh', 'tools/reindex.sh'].map((name) => [
      `${folder}/default/${name}`,
      'true',
    ]);
    return asSettings(
      { servers: [server] },
      { [`${folder}/package.yaml`]: { ...value, vars }, ...Object.fromEntries(scripts) },
    );
  }
  if (value.taskservs) return asSettings({ defaults_servers: value });
  if (value.vars) return asSettings(withKubernetes('kubernetes', value.vars));
  if (value.bundles) return asSettings({ ...withKubernetes('main', {}), ...value });
  if (value.dns && !value.topologies) {
    const front = { targets: { servers: ['pg-1'] }, services: [{ port: 80 }] };
    return asSettings({ servers: [{ hostname: 'pg-1' }], load_balancers: { front }, ...value });
  }
  return asSettings(value);
}

test.each(examples.filter(({ value }) => !value.jobs))('$title is valid', async (example) => {
  const infra = testInfra({ ...SURROUNDINGS, ...filesFor(example) });
  for (const file of example.value.secrets?.files ?? ['secrets.sops.yaml'])
    await writeSopsFile(join(infra.folder, file), SECRETS);
  await infra.ok('validate');
});

describeWith(['actionlint'], 'workflows for GitHub Actions in the manual', () => {
  test.each(examples.filter(({ value }) => value.jobs))('$title passes actionlint', async ({ text }) => {
    const { all, exitCode } = await execa('actionlint', ['-'], { input: text, all: true, reject: false });
    expect([all, exitCode]).toEqual(['', 0]);
  });
});
