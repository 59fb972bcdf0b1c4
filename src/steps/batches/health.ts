import type { StepContext } from '../../graph/step.js';
import { perform } from '../../hosts/perform.js';
import { paceOf } from '../../render/health.js';
import { isJobPlace, newJobPlace } from '../../runner/place.js';
import { isInstalled } from '../../runner/record.js';
import type { Server } from '../../settings/infra.js';
import { checkHealth } from '../health.js';
import { discardJob, inlineTask } from '../job.js';
import type { Run } from '../run.js';
import type { Batching } from './batching.js';

/** Waits for the checks of all that is installed on a server, and then for the batch's own. */
export async function requireHealthy(
  run: Run,
  server: Server,
  { skipHealth, health }: Batching,
  context: StepContext,
): Promise<void> {
  if (skipHealth && !health) return;
  const host = run.hosts.of(server);
  const progress = (message: string): void => context.progress(message);
  await host.use({ patient: true, progress }, () => undefined);
  for (const [place, { record }] of skipHealth ? [] : [...(host.records ?? [])]) {
    if (isJobPlace(place) || !isInstalled(record)) continue;
    const failure = await checkHealth(run, server, place, record, { wait: true, progress });
    if (failure) throw failure;
  }
  if (!health) return;
  const { command, timeoutMs, intervalMs, exports } = { ...paceOf({}), ...health };
  const check = { label: command.trim().split('\n')[0] ?? '', command, timeoutMs, intervalMs };
  const task = inlineTask(run, server, { name: 'health', text: '' }, { place: newJobPlace() });
  await perform(
    { ...task, scripts: [], checks: [check], checkSource: 'server', exports, locked: false },
    { host, watcher: context },
  ).finally(() => discardJob(run, server, task.place));
}
