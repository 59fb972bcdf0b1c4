import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';
import { parse } from 'yaml';
import { reportWithPlan } from './agreement.js';
import { provisioning, repository } from './command.js';
import { makeFolder, removeFolder, writeFiles } from './folders.js';
import { startSshd } from './sshd.js';

const wordsOf = (args) => (typeof args === 'string' ? args.split(' ') : args);

/** An infra in a folder of its own, driven through the built command. It goes when the test ends. */
export function testInfra(files = {}, { name = 'infra', env = {} } = {}) {
  const root = makeFolder();
  const [folder, home] = [join(root, name), join(root, 'operator')];
  for (const path of [folder, home]) mkdirSync(path);
  writeFiles(folder, files);
  const start = (args, options = {}) =>
    provisioning(wordsOf(args), {
      cwd: folder,
      home,
      ...options,
      env: { ...env, ...options.env },
    });

  // --verbose puts all that scripts print in `stderr` and `all`, where tests look for it, and for leaked secrets.
  async function report(words, options) {
    const result = await start(['--json', '--verbose', ...words], options);
    const document = JSON.parse(result.stdout || JSON.stringify({ errors: [result.all] }));
    const step = Object.fromEntries((document.steps ?? []).map((each) => [each.id, each]));
    const statuses = Object.fromEntries((document.steps ?? []).map((each) => [each.id, each.status]));
    return { ...document, exitCode: result.exitCode, stderr: result.stderr, all: result.all, step, statuses };
  }

  const infra = {
    folder,
    home,
    /** Starts a command. `args` is a list, or words separated by spaces. */
    run: start,
    write: (more) => writeFiles(folder, more),
    read: (path) => readFileSync(join(folder, path), 'utf8'),
    /** Changes settings.yaml through a function that edits its value. */
    edit(change) {
      const settings = parse(infra.read('settings.yaml'));
      change(settings);
      infra.write({ 'settings.yaml': settings });
    },
    /** The JSON document, with `exitCode`, `stderr`, and `step` and `statuses` by id. An apply is held to its plan. */
    json: (args, options = undefined) => reportWithPlan(wordsOf(args), (words) => report(words, options)),
    /** As `json` with no plan, for an apply that races with another run. */
    unplanned: (args, options = undefined) => report(wordsOf(args), options),
    /** As `json`, for a command that must succeed. */
    async ok(args, options = undefined) {
      const result = await infra.json(args, options);
      expect(result.exitCode, result.all).toBe(0);
      return result;
    },
    /** An apply that must succeed, with its `plan` and the ids of what `changed`. */
    async apply(flags = '', options = undefined) {
      const applied = await infra.ok(`apply --yes ${flags}`.trim(), options);
      return { ...applied, changed: applied.steps.filter(({ status }) => status === 'changed').map(({ id }) => id) };
    },
    /** A path in the home folder of a local server. */
    on: (hostname, path = '') => join(folder, '.provisioning/local', hostname, 'home', path),
    /** The text of a file there, or undefined. */
    readOn: (hostname, path) => readIfThere(infra.on(hostname, path)),
  };
  onTestFinished(async () => {
    // A local server ends itself, and all that it started, once its folder is gone.
    removeFolder(root);
  });
  return infra;
}

export function exampleInfra(name, options = undefined) {
  const infra = testInfra({}, options);
  cpSync(join(repository, 'examples', name), infra.folder, { recursive: true });
  return infra;
}

export const readIfThere = (path) => (existsSync(path) ? readFileSync(path, 'utf8') : undefined);

export const linesOf = (path) => (readIfThere(path) ?? '').split('\n').filter(Boolean);

/** A real sshd that stops when the test ends. */
export async function testSshd(options = undefined) {
  const sshd = await startSshd(options);
  onTestFinished(() => sshd.stop());
  return sshd;
}

/** Server keys that reach `sshd`, perhaps through a relay. Records go to its scratch home, never to /var/lib. */
export function staticOn(sshd, { host, port } = sshd) {
  return {
    provider: 'static',
    network_public_ip: host,
    ssh: { port, user: sshd.user, key: sshd.keyFile },
    sudo: false,
    state_dir: join(sshd.home, 'state'),
  };
}

/** Path → content of every file below a folder. */
export function filesBelow(folder) {
  const entries = existsSync(folder) ? readdirSync(folder, { recursive: true, withFileTypes: true }) : [];
  const paths = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  return Object.fromEntries(paths.map((path) => [path.slice(folder.length + 1), readFileSync(path, 'latin1')]));
}

export const waitUntil = (condition) => vi.waitUntil(condition, { timeout: 120_000, interval: 25 });
