import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { linesOf, readIfThere, staticOn, testInfra, testSshd, waitUntil } from '../support/infra.js';
import { startRelay } from '../support/relay.js';

/** For a test that needs many commands or much CPU, which a busy machine stretches. */
export const LONG = { timeout: 600_000 };

/** For scripts: notes a word in ~/ran, and waits for ~/NAME. A wait ends with the test's folder at the latest. */
export const note = (word) => `echo ${word} >>"$HOME/ran"\n`;
export const gate = (name = 'go') => `until [ -e "$HOME/${name}" ]; do [ -d "$HOME" ] || exit 9; sleep 0.05; done\n`;

/** Mounts that give a server its own /etc, /var/lib and /run/sudo, so that nothing reaches this machine's. */
export const OWN_SYSTEM = `mount -t tmpfs -o mode=755 none /var/lib
mkdir /var/lib/.upper /var/lib/.work
mount -t overlay -o lowerdir=/etc,upperdir=/var/lib/.upper,workdir=/var/lib/.work none /etc
mount -t tmpfs -o mode=755 none /run
mkdir /run/sshd
echo "127.0.0.1 localhost $(hostname)" >/etc/hosts
`;

/** Name → the text of install.sh, or → the package's files. */
export function taskservFiles(taskservs) {
  const files = {};
  for (const [name, content] of Object.entries(taskservs)) {
    for (const [path, text] of Object.entries(typeof content === 'string' ? { 'install.sh': content } : content)) {
      files[`library/taskservs/${name}/${path === 'package.yaml' ? '' : 'default/'}${path}`] = text;
    }
  }
  return files;
}

/** An infra `shop` whose one server, `a`, is a real sshd with these taskservs. `server` adds to its settings. */
export async function oneServer(taskservs, { sshd: options = undefined, server = {}, relayed = false, env = {} } = {}) {
  const sshd = await testSshd(options);
  const relay = relayed ? await startRelay(sshd) : undefined;
  if (relay) onTestFinished(() => relay.stop());
  const a = { hostname: 'a', ...staticOn(sshd, relay), taskservs: Object.keys(taskservs), ...server };
  const infra = testInfra({ 'settings.yaml': { name: 'shop', servers: [a] }, ...taskservFiles(taskservs) }, { env });
  const ran = () => linesOf(join(sshd.home, 'ran'));
  return {
    infra,
    sshd,
    relay,
    ran,
    /** Its folder of records. */
    state: join(sshd.home, 'state/shop/a'),
    /** A path as the server sees it, with its mounts. */
    inside: (path) => `/proc/${sshd.pid}/root${path}`,
    read: (path) => readIfThere(join(sshd.home, path)),
    open: (name = 'go') => writeFileSync(join(sshd.home, name), ''),
    reached: (word) => waitUntil(() => ran().includes(word)),
  };
}

/** Starts a command with --json and --verbose. `said` waits for progress, and `done` has the document and `exitCode`. */
export function start(infra, args, options = undefined) {
  const child = infra.run(`--json --verbose ${args}`, options);
  onTestFinished(() => void child.kill('SIGKILL'));
  let [progress, hasEnded] = ['', false];
  child.stderr.on('data', (chunk) => (progress += chunk));
  const done = child.then(({ stdout, stderr, all, exitCode }) => {
    hasEnded = true;
    const document = JSON.parse(stdout || '{}');
    const statuses = Object.fromEntries((document.steps ?? []).map(({ id, status }) => [id, status]));
    return { ...document, statuses, stderr, all, exitCode };
  });
  const said = async (text) => {
    await waitUntil(() => progress.includes(text) || hasEnded);
    if (!progress.includes(text)) throw new Error(`It ended without saying "${text}":\n${progress}`);
  };
  return { pid: child.pid, done, said, kill: (signal) => (child.kill(signal), done) };
}

export function isAlive(pid) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${Number(pid)}/stat`, 'latin1'));
  } catch {
    return false;
  }
}

/** Waits until the runner has no work left on the server. */
export function idle({ sshd }) {
  const folder = join(sshd.home, 'state/shop/.runs/a');
  const isOver = (name) => !name.startsWith('worker.') || readFileSync(join(folder, name), 'utf8') === '';
  return waitUntil(() => readdirSync(folder).every(isOver));
}

/** The newest log on the operator's machine that a step has. */
export function logPath(infra, step) {
  const runs = join(infra.folder, '.provisioning/runs');
  const name = `${step.replaceAll('/', '+')}.log`;
  const run = readdirSync(runs)
    .sort()
    .findLast((id) => readdirSync(join(runs, id)).includes(name));
  return join(runs, run ?? 'none', name);
}

export const logOf = (infra, step) => readIfThere(logPath(infra, step));
