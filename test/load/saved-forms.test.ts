import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { makeFolder, removeFolder } from '../support/folders.js';
import { staticOn, testInfra, testSshd } from '../support/infra.js';
import { describeWith } from '../support/programs.js';
import { writeSopsFile } from '../support/sops.js';

/** One of each kind of file. Every number, flag and duration is one that a schema asks for. */
const CLEAN = {
  'settings.yaml': `name: forms
extends: [./base.yaml]
topologies:
  blue:
    class: farm
    variables: { watched: true }
    pools: { worker: { replicas: 2 } }
clusters:
  blue-site:
    vars: { port: 8080, password: "\${{ secrets.password }}" }
`,
  'base.yaml': `defaults_servers:
  clean_created_clusters: false
  running_timeout: 5m
  labels: { town: Zürich }
`,
  'library/clusters/site/package.yaml': `privileged: false
timeout: 5m
vars:
  port: { type: integer, minimum: 1 }
  tls: { type: boolean, default: true }
  password: { type: string, secret: true }
  motd:
    type: string
    default: |
      one
      two
`,
  'library/classes/farm.yaml': `version: 1.0.0
variables:
  watched: { type: boolean, default: false }
clusters:
  site: { package: site }
pools:
  worker:
    replicas: { minimum: 0, default: 1 }
    server: { running_timeout: 5m, labels: { tier: app }, clusters: [site] }
patches:
  - when: \${{ vars.watched }}
    patch: [{ op: add, path: /labels/watched, value: closely }]
`,
  'bundles/shop.yaml': `inputs:
  count: { type: integer, default: 3 }
resources:
  account: { kind: ServiceAccount, automountToken: false }
  front:
    kind: Deployment
    replicas: \${{ inputs.count }}
    containers: { front: { image: web, ports: { http: 8080 } } }
  plain: { file: bundles/plain.yaml }
`,
  'workflows/release.yaml': `parallel_limit: 4
inputs:
  loud: { type: boolean, default: true }
operations:
  say:
    timeout: 5m
    retry: { attempts: 2 }
    vars: { loud: "\${{ inputs.loud }}" }
    local: |
      echo "$VAR_LOUD" >said
      echo done >>said
`,
};
const OBJECTS = 'apiVersion: v1\nkind: ConfigMap\nmetadata: { name: plain }\n';
const OPTIONAL_KEYS = { settings: 'servers', base: 'providers', package: 'health', farm: 'description' };

const utf16 = (text) => Buffer.from(`\ufeff${text}`, 'utf16le');
const ENCODINGS = {
  'a BOM and CRLF': (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`,
  'UTF-16 and CRLF': (text) => utf16(text.replaceAll('\n', '\r\n')),
  'big-endian UTF-16': (text) => utf16(text).swap16(),
};

let anchors = 0;
/** Each map takes its keys from an anchored one. */
const merged = (value) => {
  if (Array.isArray(value)) return `[${value.map(merged).join(', ')}]`;
  if (typeof value !== 'object') return JSON.stringify(value);
  const pairs = Object.entries(value).map(([key, child]) => `${key}: ${merged(child)}`);
  return `{ <<: [&map${++anchors} { ${pairs.join(', ')} }, *map${anchors}] }`;
};

const typed = (text, path) =>
  text
    .replace(/: (\d+)(?=[, \n])/g, ': "$1"')
    .replaceAll(': true', ': Yes')
    .replaceAll(': false', ': no')
    .replace('5m', path.includes('library') ? '300' : '300s')
    .concat(`${OPTIONAL_KEYS[/(\w+)\.yaml/.exec(path)[1]] ?? 'description'}:\n`);

let secrets, key, expected;
beforeAll(async () => {
  const folder = makeFolder();
  key = await writeSopsFile(join(folder, 'secrets.yaml'), { password: 'hunter22' });
  secrets = readFileSync(join(folder, 'secrets.yaml'), 'utf8');
  removeFolder(folder);
});

/** `retype` changes what people write by hand. `save` changes every file. */
async function resultsOf({ retype = undefined, save = (text) => text, ending = '.yaml' }) {
  const files = Object.entries(CLEAN).map(([path, text]) => [path, retype?.(text, path) ?? text]);
  const renamed = (text) => text.replaceAll('.yaml', ending);
  const infra = testInfra({
    ...Object.fromEntries(
      [...files, ['secrets.sops.yaml', secrets], ['bundles/plain.yaml', OBJECTS]].map(([path, text]) => [
        renamed(path),
        save(renamed(text)),
      ]),
    ),
    'keys.txt': ending === '.json' ? key : save(`# age\n${key}\n`),
    'library/clusters/site/default/install.sh': 'true',
    'library/clusters/site/default/seen.j2': '{{ vars | tojson }} {{ server.labels }} {{ vars.password | length }}',
  });
  const env = { SOPS_AGE_KEY_FILE: join(infra.folder, 'keys.txt') };
  const commands = ['validate', 'apply --check', 'bundle render shop', 'workflow run release'];
  const [{ unknown }, { statuses }, { items }] = await Promise.all(commands.map((each) => infra.ok(each, { env })));
  const rendered = infra.read('.provisioning/created/on-server/blue-worker-2/blue-site/library/seen');
  return { unknown, statuses, items, rendered, said: infra.read('said') };
}

describe('every kind of file', () => {
  test('is read when it is clean', async () => {
    expect((expected = await resultsOf({}))).toMatchObject({
      unknown: [],
      items: { length: 3 },
      rendered: expect.stringMatching(/"tls":true,"motd":"one\\ntwo\\n","port":8080.*Zürich.*closely.* 8$/),
      said: 'true\ndone\n',
    });
  });

  test.each([
    ...Object.entries(ENCODINGS).map(([name, save]) => [name, { save }]),
    ['document marks, as .yml', { save: (text) => `# comment\n---\n${text}...\n`, ending: '.yml' }],
    ['JSON', { save: (text) => JSON.stringify(parse(text), null, '\t'), ending: '.json' }],
    ['anchors and merge keys', { retype: (text) => merged(parse(text)) }],
    ['quoted numbers, Yes and no, seconds and empty keys', { retype: typed }],
  ])('reads the same with %s', async (_, form) => {
    expect(await resultsOf(form)).toEqual((expected ??= await resultsOf({})));
  });

  const BY_HAND = Object.keys(CLEAN);
  test.each([
    ['a tab', 'description:\n\ta: b\n', 'indented with a tab'],
    ['a key written twice', 'description: a\ndescription: b\n', 'written twice'],
    ['curly quotes', '“description”: a\n', 'curly'],
    ['a bare reference in braces', 'description: { a: x-${{ env.A }} }\n', 'needs quotes'],
  ])('names %s as the cause', async (_, addition, cause) => {
    const infra = testInfra({
      ...CLEAN,
      'bundles/plain.yaml': OBJECTS,
      'library/clusters/site/default/install.sh': '',
    });
    // Files that do not hide each other's mistakes are spoilt together.
    for (const group of [[0], [1], [3], [2, 4, 5]].map((indexes) => indexes.map((index) => BY_HAND[index]))) {
      infra.write({ ...CLEAN, ...Object.fromEntries(group.map((path) => [path, CLEAN[path] + addition])) });
      const { exitCode, errors } = await infra.json('validate');
      const named = errors.filter(({ message, hint }) => `${message} ${hint}`.includes(cause));
      expect([exitCode, new Set(named.map(({ file }) => file))]).toEqual([
        2,
        new Set(group.map((path) => join(infra.folder, path))),
      ]);
    }
  });
});

test.each([
  ['a:\n\tb: hush\n', 'indented with a tab'],
  ['a: hush\na: hush\n', 'written twice'],
])('secrets saved as %j name the cause, and show no value', async (text, cause) => {
  const infra = testInfra({
    'settings.yaml': { name: 'a', servers: [{ hostname: 'a', sudo_password: '${{ secrets.a }}' }] },
    'secrets.sops.yaml': text,
  });
  const { all } = await infra.run('validate');
  expect(all).toContain(cause);
  expect(all).not.toContain('hush');
});

describeWith(['sshd', 'ssh'], 'known_hosts', () => {
  test.each(Object.entries(ENCODINGS))('saved with %s keeps its keys, and takes a new one', async (_, save) => {
    const [known, other] = await Promise.all([testSshd(), testSshd()]);
    const infra = testInfra({
      'settings.yaml': { name: 'a', servers: [{ hostname: 'a', ...staticOn(known) }] },
    });
    await infra.ok('server create');
    const pinned = infra.read('known_hosts');
    infra.write({ known_hosts: save(pinned) });
    infra.edit((settings) => settings.servers.push({ hostname: 'b', ...staticOn(other) }));
    const { stderr } = await infra.ok('server create');
    expect(stderr.match(/Pinned the host key of \w+/g)).toEqual(['Pinned the host key of b']);
    expect(infra.read('known_hosts').split(/\r?\n/)).toEqual([
      pinned.trim(),
      expect.stringContaining(`:${other.port} `),
      '',
    ]);
  });
});
