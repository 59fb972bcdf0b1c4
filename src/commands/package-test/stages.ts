// What `taskserv test` and `cluster test` try, in order.
import { hasCode } from '../../base/errors/error.js';
import { poll } from '../../base/retry.js';
import { quote } from '../../base/text/shell.js';
import { list } from '../../base/text/words.js';
import type { Inspection } from '../../packages/drift.js';
import { installPlace } from '../../remote/runner/place.js';
import * as requests from '../../remote/runner/requests.js';
import { compareWatched, describeFinding, type Finding } from '../../remote/runner/survey.js';
import { testFailure, type TestBench } from './bench.js';

export interface Stage {
  name: string;
  /** Throws if the package fails it. Returns the reason if there is nothing to try. */
  run: (bench: TestBench) => Promise<string | undefined>;
}

const BOOT_MS = 30_000;

const describe = (findings: Finding[]): string => list(findings.map(describeFinding));

/** Nothing has drifted, every check passes, and nothing is pending. */
async function expectSettled(bench: TestBench, hint?: string): Promise<undefined> {
  const findings = (await bench.inspect(({ drift }) => drift)).flat();
  if (findings.length > 0) throw testFailure(describe(findings), hint);
  const { report } = await bench.run('plan');
  const pending = report?.steps.find(({ action }) => action !== 'none');
  if (pending) throw testFailure(`${pending.id} would change again: ${pending.reason}`);
  return undefined;
}

async function runAgain(bench: TestBench): Promise<string | undefined> {
  // Clearing the digest has the scripts run again. --force would also tell them to repair, and so to restart.
  const before = await bench.inspect(async ({ survey }, install, { hosts }) => {
    await hosts
      .of(install.server)
      .use({ lock: true }, (session) => session.amend(installPlace(install), { digest: '' }));
    return survey.now;
  });
  await bench.run('apply');
  const after = await bench.inspect(({ survey }) => survey.now);
  const findings = before.flatMap((was, index) => compareWatched(was, after[index] ?? was));
  if (findings.length > 0)
    throw testFailure(`the second run changed something: ${describe(findings)}`, 'A script must be safe to run twice.');
  return expectSettled(bench);
}

async function reboot(bench: TestBench): Promise<undefined> {
  await bench.run('server restart', [], { all: true });
  // A service may still be starting.
  const hasSettled = async (): Promise<boolean> => (await bench.inspect(({ drift }) => drift)).flat().length === 0;
  await poll(hasSettled, { firstMs: 500, longestMs: 4000, timeoutMs: BOOT_MS, signal: bench.signal });
  return expectSettled(bench, 'Its services must be enabled, and its files must not lie in /run or /tmp.');
}

/** Stops the services, and spoils the watched files. On a local server it touches only those in that server's home. */
function damageScript({ survey }: Inspection, isLocal: boolean): string {
  const files = [...survey.was.files].filter(([, { mode }]) => mode.startsWith('-')).map(([path]) => quote(path));
  const units = isLocal ? [] : [...survey.services.keys()].map(quote);
  return `${units.map((unit) => `systemctl stop ${unit}`).join('\n')}
for file in ${files.slice(0, 200).join(' ')}; do
  case $file in ${isLocal ? '"$HOME"/*' : '*'}) printf '\\n# damaged by a test\\n' >>"$file" ;; esac
done`;
}

async function repair(bench: TestBench): Promise<string | undefined> {
  const before = await bench.inspect(async (inspection, { server }, { hosts }) => {
    const script = damageScript(inspection, server.account.type.traits.onOperatorMachine === true);
    await hosts.of(server).use({}, (session) => session.run(requests.script(script)));
    return inspection.survey.was;
  });
  const damaged = await bench.inspect(({ survey, drift }) => ({ now: survey.now, drift }));
  if (damaged.every(({ drift }) => drift.length === 0)) return 'it watches no file and has no service';
  await bench.run('apply', [], { verify: true });
  const after = await bench.inspect(({ survey }) => survey.now);
  const left = before.flatMap((was, index) => {
    const spoilt = damaged[index]?.now ?? was;
    const touched = compareWatched(spoilt, after[index] ?? spoilt).map(({ name }) => name);
    return compareWatched(was, spoilt).filter(({ type, name }) => type === 'file' && !touched.includes(name));
  });
  if (left.length > 0) {
    const hint = 'Write each watched file at every run, or at least when $PROVISIONING_REPAIR is set.';
    throw testFailure(`the repair left damage behind: ${describe(left)}`, hint);
  }
  return expectSettled(bench);
}

async function backUp(bench: TestBench): Promise<string | undefined> {
  const { name, manifest } = bench.subject.found;
  if (!manifest.backup) return 'it has no backup scripts';
  bench.declare({ hasBackups: true });
  try {
    const { report } = await bench.run('apply');
    if (!report?.steps.some(({ id }) => id.startsWith('cluster/backups/')))
      return `it saves nothing while ${manifest.backup.when} is empty`;
    for (const action of ['run', 'verify', 'restore']) await bench.run(`backup ${action}`, [name]);
    await expectSettled(bench);
  } finally {
    bench.declare();
  }
  await bench.run('apply', [], { prune: true });
  return undefined;
}

async function resize(bench: TestBench, second: 'present' | 'absent'): Promise<undefined> {
  bench.declare({ second });
  await bench.run('apply');
  return expectSettled(bench);
}

async function uninstall(bench: TestBench): Promise<string | undefined> {
  const { kind, found, library } = bench.subject;
  const units = (await bench.inspect(({ survey }) => [...survey.services.keys()])).flat();
  await bench.run(`${kind} uninstall`, [found.name], { all: true });
  if (!found.profiles.some((profile) => library.hasScript(found, profile, 'uninstall')))
    return 'it has no uninstall.sh';
  for (const unit of new Set(units)) {
    await bench
      .run('server exec', [`! systemctl is-active --quiet ${quote(unit)}`], { all: true })
      .catch((error: unknown) => {
        throw hasCode(error, 'command_failed') ? testFailure(`${unit} still runs`) : error;
      });
  }
  return undefined;
}

export function stagesOf(isCluster: boolean): Stage[] {
  const resizing: Stage[] = [
    { name: 'grow', run: (bench) => resize(bench, 'present') },
    { name: 'shrink', run: (bench) => resize(bench, 'absent') },
  ];
  return [
    { name: 'install', run: (bench) => bench.run('apply').then(() => undefined) },
    { name: 'health', run: (bench) => expectSettled(bench) },
    { name: 'second run', run: runAgain },
    { name: 'reboot', run: reboot },
    { name: 'repair', run: repair },
    { name: 'backup', run: backUp },
    ...(isCluster ? resizing : []),
    { name: 'uninstall', run: uninstall },
  ];
}
