import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, inject, test } from 'vitest';
import { repository } from '../support/command.js';
import { testFolder, writeFiles } from '../support/folders.js';
import { runIn } from './support.js';

const PROGRAM = `
import { defineBundle, plan, ProvisioningError, renderBundle, type RunReport, type Settings } from 'provisioning-cli';

const report: RunReport = await plan({ infra: 'shop' });
const { objects } = await renderBundle(defineBundle({ resources: { pages: { kind: 'ConfigMap', data: { a: 'b' } } } }));
console.log(report.steps.map(({ status }) => status).join(), objects.length);

// An outside provider has error codes of its own.
export const isOwn = (code: string) => new ProvisioningError(code, 'no').with({ code: 'mine' }).code === 'mine';

// @ts-expect-error
export const wrongMode = () => plan({ mode: 'libary' });
// @ts-expect-error
export const wrongKey: Settings = { servers: [{ hostnam: 'a' }] };
`;

/** The two main commands, the built-in library and the schemas. */
async function tryOut(folder, command) {
  const shop = join(folder, 'shop');
  const run = async (cwd, line) => (await runIn(cwd, [command, ...line.split(' ')], { HOME: folder })).stdout;
  await run(folder, 'init shop');
  await run(shop, 'server create');
  await run(shop, 'cluster install --mode library-server');
  expect(await run(shop, 'server exec -- cat hello.txt')).toContain('Hello');

  const [, schema] = /\$schema=(.*)/.exec(readFileSync(join(shop, 'settings.yaml'), 'utf8'));
  expect([resolve(shop, schema).startsWith(folder), existsSync(resolve(shop, schema))]).toEqual([true, true]);
  await run(folder, 'init big --class quick-start --provider aws');
  expect(await run(folder, 'apply --check --infra big')).toContain('cluster/main-kubernetes/main-worker-2');
  expect(await run(folder, 'completion zsh')).toContain('compdef');
}

test.each(['tarball', 'gitUrl'])('a project installs it from a %s, and gets the command and the API', async (from) => {
  const folder = testFolder({ 'package.json': '{ "type": "module" }' });
  await runIn(folder, ['npm', 'install', inject(from)]);
  await tryOut(folder, join(folder, 'node_modules/.bin/provisioning'));

  writeFiles(folder, { 'use.ts': PROGRAM });
  const types = ['--typeRoots', `${repository}node_modules/@types`, '--types', 'node'];
  const compiler = [`${repository}node_modules/.bin/tsc`, '--strict', '--module', 'nodenext', '--target', 'es2023'];
  await runIn(folder, [...compiler, ...types, 'use.ts']);
  expect((await runIn(folder, ['node', 'use.js'])).all).toBe('unchanged,unchanged,unchanged,unchanged 1');
});

test('a git URL installs globally once it is packed, and says so if it is not', async () => {
  const folder = testFolder();
  const install = ['npm', 'install', '--global', '--prefix', join(folder, 'usr')];
  await expect(runIn(folder, [...install, inject('gitUrl')])).rejects.toThrow('Pack it first');
  const { stdout: tarball } = await runIn(folder, ['npm', 'pack', '--silent', inject('gitUrl')]);
  await runIn(folder, [...install, `./${tarball}`]);
  await tryOut(folder, join(folder, 'usr/bin/provisioning'));
});
