// `taskserv test` and `cluster test`: tries a package on throwaway servers, and removes them whatever happens.
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { cacheFolder } from '../../base/cache-folder.js';
import { unlessThrows, type ProvisioningError } from '../../base/errors/error.js';
import { firstErrorOf, Problems, refusal } from '../../base/errors/problems.js';
import { suggest } from '../../base/errors/suggest.js';
import { Library } from '../../config/library/library.js';
import type { Kind } from '../../config/library/package.js';
import { findSettings } from '../../config/settings/locate.js';
import { fingerprintOf } from '../../config/yaml/fingerprint.js';
import { readSource } from '../../config/yaml/source.js';
import { childOf, isTree, merge, textsIn, type Tree } from '../../config/yaml/tree.js';
import { parseYaml } from '../../config/yaml/yaml.js';
import type { Call } from '../call.js';
import { tableResult, type Result } from '../result.js';
import { TestBench, type Dispatch } from './bench.js';
import { TestSettings, type TestSubject } from './settings.js';
import { stagesOf, type Stage } from './stages.js';

const THROWAWAY_TYPES = ['container', 'qemu', 'local'];

interface Outcome {
  stage: string;
  result: 'passed' | 'failed' | 'skipped';
  reason?: string;
  seconds?: number;
  error?: ProvisioningError;
}

export async function test(call: Call, kind: Kind, dispatch: Dispatch): Promise<Result> {
  const subject = await subjectOf(call, kind);
  // The name is the same each time, so that a later test finds what a killed one has left.
  const name = `test-${fingerprintOf([subject.found.folder, subject.provider]).slice(0, 10).toLowerCase().replace(/\W|_/g, '0')}`;
  const problems = new Problems();
  const settings = new TestSettings(name, subject, problems);
  problems.throwIfAny();
  const bench = new TestBench(subject, settings, join(cacheFolder('tests'), name), call, dispatch);
  await clearEarlierTest(bench);
  bench.declare();
  writeFileSync(join(bench.folder, 'pid'), String(process.pid));
  const outcomes: Outcome[] = [];
  try {
    call.caller.showProgress?.();
    await bench.run('validate');
    for (const stage of stagesOf(kind === 'cluster')) outcomes.push(await tryStage(call, bench, stage, outcomes));
  } finally {
    bench.signal = new AbortController().signal;
    outcomes.push(await tryStage(call, bench, { name: 'clean-up', run: cleanUp }, []));
  }
  const items = outcomes.map(({ error, ...item }) => item);
  const table = tableResult(items, { STAGE: 'stage', RESULT: 'result', WHY: ({ reason }) => reason ?? '' });
  const failures = outcomes.flatMap(({ stage, error }) => (error ? [{ step: stage, error }] : []));
  return { ...table, data: { provider: subject.provider, items }, failures };
}

async function tryStage(
  call: Call,
  bench: TestBench,
  { name: stage, run }: Stage,
  earlier: Outcome[],
): Promise<Outcome> {
  // Other stages go on after a failure, unless it leaves nothing that they could start from.
  const basis = ['install', 'health', ...(stage === 'shrink' ? ['grow'] : [])];
  const blocker = earlier.find((each) => each.result === 'failed' && basis.includes(each.stage));
  if (blocker) return { stage, result: 'skipped', reason: `${blocker.stage} failed` };
  const { events } = call.caller;
  events.beginGraph([], true);
  events.progress(`${bench.subject.found.name} on ${bench.subject.provider}`, stage);
  const start = performance.now();
  const seconds = (): number => Math.round((performance.now() - start) / 100) / 10;
  try {
    const reason = await run(bench);
    return { stage, result: reason === undefined ? 'passed' : 'skipped', reason, seconds: seconds() };
  } catch (caught) {
    bench.signal.throwIfAborted();
    const error = firstErrorOf(caught);
    // Mend what the failure has left, so that the next stage is not blamed for it.
    if (!basis.includes(stage) && stage !== 'clean-up') await mend(bench).catch(() => undefined);
    return { stage, result: 'failed', reason: events.masker.text(error.message), seconds: seconds(), error };
  }
}

async function mend(bench: TestBench): Promise<void> {
  bench.declare();
  await bench.run('apply', [], { verify: true, prune: true, skipEvict: true, skipDrain: true });
}

async function cleanUp(bench: TestBench): Promise<undefined> {
  await bench.deleteServers();
  rmSync(bench.folder, { recursive: true, force: true, maxRetries: 5 });
  return undefined;
}

async function clearEarlierTest(bench: TestBench): Promise<void> {
  const file = join(bench.folder, 'pid');
  if (!existsSync(file)) return;
  const pid = Number(readFileSync(file, 'utf8'));
  if (pid > 0 && pid !== process.pid && unlessThrows(() => process.kill(pid, 0)))
    throw refusal('lock_held', `the process ${pid} is testing this package`, { hint: `If it is not, delete ${file}.` });
  await cleanUp(bench);
}

async function subjectOf(call: Call, kind: Kind): Promise<TestSubject> {
  const { args, flags } = call;
  const [name = ''] = args;
  const hasInfra = findSettings(flags.infra) !== undefined;
  const infra = hasInfra ? (await call.open({ offline: true, provider: undefined })).infra : undefined;
  // Outside an infra, the current folder counts as a library.
  const library = infra?.library ?? new Library(process.cwd(), [{ folder: process.cwd(), label: '.' }]);
  const found = library.find(kind, name, new Problems());
  if (!found)
    throw refusal('no_match', `no library has the ${kind} "${name}"`, { hint: suggest(name, library.names(kind)) });

  const isAllLocal =
    infra !== undefined &&
    infra.servers.size > 0 &&
    [...infra.servers.values()].every(({ account }) => account.typeName === 'local');
  const provider = flags.provider ?? (isAllLocal && !found.manifest.privileged ? 'local' : 'container');
  const account = childOf(infra?.settings.providers, provider);
  if (!THROWAWAY_TYPES.includes(textsIn(childOf(account, 'type'))[0] ?? provider))
    throw refusal('usage', `a test runs only on ${THROWAWAY_TYPES.join(', ')} servers, and not on ${provider}`);
  const given = merge(flags.file === undefined ? {} : readVariables(flags.file), call.assignments('var'));
  for (const [variable, value] of Object.entries(given))
    if (found.manifest.vars?.[variable]?.upload && typeof value === 'string' && value) given[variable] = resolve(value);
  return { kind, found, library, provider, account, given };
}

function readVariables(file: string): Tree {
  const problems = new Problems();
  const variables = parseYaml(readSource(resolve(file)), problems, (text) => text);
  problems.throwIfAny();
  if (!isTree(variables)) throw refusal('invalid_value', `${file} must hold a map of variables`);
  return variables;
}
