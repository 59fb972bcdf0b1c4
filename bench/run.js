// npm run bench [-- CASE…] [--rounds N] [--against CHECKOUT [--quick]]. docs/performance.md has the method.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync } from 'node:fs';
import { availableParallelism, cpus, tmpdir, totalmem } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { CASES } from './cases.js';
import { compare, COMPARED } from './compare.js';
import { startFleet } from './fleet.js';
import { LAB_CASES } from './lab.js';

const OTHER_TOOLS = [
  '/usr/bin/pdsh',
  '/usr/bin/rsync',
  '/usr/bin/ansible-playbook',
  '/usr/lib/python3/dist-packages/ansible_mitogen',
];

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: { type: 'string' },
    against: { type: 'string' },
    quick: { type: 'boolean' },
    isolated: { type: 'boolean' },
  },
});
const known = Object.keys(values.against ? COMPARED : { ...CASES, ...LAB_CASES });
const names = positionals.length > 0 ? positionals : known;
const rounds = values.rounds === undefined ? undefined : Number(values.rounds);

const problem = findProblem();
if (problem) {
  console.error(problem);
  process.exit(2);
}

if (!values.isolated) {
  // Start again in namespaces of its own, so that the fleet has no way out and no process outlives the run.
  const isolation = ['--net', '--pid', '--fork', '--kill-child', '--mount-proc', 'sh', '-c', '"$@"', 'sh'];
  const { status } = spawnSync('unshare', [...isolation, ...process.argv, '--isolated'], { stdio: 'inherit' });
  if (status !== null) await printRows(LAB_CASES);
  process.exit(process.exitCode ?? status ?? 1);
}

execFileSync('ip', ['link', 'set', 'lo', 'up']);
const folder = mkdtempSync(join(tmpdir(), 'bench-'));
const fleet = { ...(await startFleet(folder)), launcher: launcherIn(join(import.meta.dirname, '..')) };
try {
  console.log(
    `${availableParallelism()} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GB, Node.js ${process.versions.node}\n`,
  );
  if (values.against) await printComparison();
  else await printCases();
} finally {
  fleet.stop();
  execFileSync('rm', ['-rf', folder]);
}

function findProblem() {
  const unknown = names.find((name) => !known.includes(name));
  if (unknown) return `There is no case "${unknown}". Known: ${known.join(', ')}.`;
  if (rounds !== undefined && !(Number.isInteger(rounds) && rounds > 0))
    return '--rounds takes a whole number above 0.';
  if (values.quick && !values.against) return '--quick needs --against.';
  if (values.against && !existsSync(join(values.against, 'dist'))) {
    return `${values.against} is not a built checkout. In it, run: npm ci`;
  }
  if (process.getuid() !== 0 || !existsSync('/usr/sbin/sshd')) {
    return 'The benchmark needs root, and: apt-get install openssh-server iproute2';
  }
  if (!values.against && names.some((name) => name in CASES) && !OTHER_TOOLS.every(existsSync)) {
    return 'The benchmark needs: apt-get install pdsh rsync ansible ansible-mitogen';
  }
  return undefined;
}

async function printCases() {
  console.log('| Case | Measured | At most | |\n| --- | --- | --- | --- |');
  await printRows(CASES, fleet);
}

async function printRows(cases, fleet) {
  for (const name of names.filter((each) => each in cases)) {
    // Go on after a case has failed, since the others may have most of an hour before them.
    const rows = await cases[name](fleet, rounds ?? 3).catch((error) => {
      console.error(`${name} failed:`, error);
      process.exitCode = 1;
      return [];
    });
    for (const [what, measured, target, holds] of rows) {
      if (target === undefined) printRow([what, measured, '', '']);
      else printRow([what, measured, target, holds ? 'met' : 'missed']);
    }
  }
}

async function printComparison() {
  console.log('| This checkout / the other | Time | Processor time | Memory |\n| --- | --- | --- | --- |');
  for (const name of names) {
    const rows = await compare(name, fleet, launcherIn(values.against), { quick: values.quick, rounds });
    rows.forEach(printRow);
  }
}

function printRow(cells) {
  console.log(`| ${cells.join(' | ')} |`);
}

function launcherIn(checkout) {
  return resolve(checkout, 'bin/provisioning.js');
}
