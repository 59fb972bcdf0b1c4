// npm run bench [-- CASE…] [--rounds N]. docs/performance.md has the method and the figures.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, cpus, tmpdir, totalmem } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { CASES } from './cases.js';
import { startFleet } from './fleet.js';

const PROGRAMS = [
  '/usr/sbin/sshd',
  '/usr/bin/pdsh',
  '/usr/bin/ansible-playbook',
  '/usr/lib/python3/dist-packages/ansible_mitogen',
];

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: 'string', default: '3' }, isolated: { type: 'boolean' } },
});
const names = positionals.length > 0 ? positionals : Object.keys(CASES);
const unknown = names.find((name) => !(name in CASES));
if (unknown || process.getuid() !== 0 || !PROGRAMS.every(existsSync)) {
  console.error(
    unknown
      ? `There is no case "${unknown}". Known: ${Object.keys(CASES).join(', ')}.`
      : 'The benchmark needs root, and: apt-get install openssh-server iproute2 pdsh ansible ansible-mitogen',
  );
  process.exit(2);
}

if (!values.isolated) {
  // Namespaces of its own: the fleet has no way out, and no process outlives the run.
  const isolation = ['--net', '--pid', '--fork', '--kill-child', '--mount-proc', 'sh', '-c', '"$@"', 'sh'];
  process.exit(spawnSync('unshare', [...isolation, ...process.argv, '--isolated'], { stdio: 'inherit' }).status ?? 1);
}

execFileSync('ip', ['link', 'set', 'lo', 'up']);
const folder = mkdtempSync(join(tmpdir(), 'bench-'));
const fleet = await startFleet(folder);
try {
  console.log(
    `${availableParallelism()} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GB, Node.js ${process.versions.node}\n`,
  );
  console.log('| Case | Measured | At most | |\n| --- | --- | --- | --- |');
  for (const name of names) {
    for (const [what, measured, target = '', holds] of await CASES[name](fleet, Number(values.rounds))) {
      console.log(`| ${what} | ${measured} | ${target} | ${holds === undefined ? '' : holds ? 'met' : 'missed'} |`);
    }
  }
} finally {
  fleet.stop();
  rmSync(folder, { recursive: true, force: true });
}
