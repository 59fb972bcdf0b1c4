import { setTimeout as sleep } from 'node:timers/promises';
import { junction, readingUnit } from '../engine/simple-units.js';
import type { Io, Unit } from '../engine/unit.js';
import { ProvisioningError, toProvisioningError } from '../base/errors/error.js';
import { groupBy } from '../base/group.js';
import { checkHealth, failOrWarn } from '../hosts/health.js';
import { inlineTask, runJob } from '../hosts/job.js';
import type { Workspace } from '../hosts/workspace.js';
import { paceOf } from '../render/health.js';
import { newJobPlace } from '../remote/runner/place.js';
import { isInstalled } from '../remote/runner/record.js';
import type { Server } from '../config/settings/infra.js';
import { formatDuration } from '../base/text/duration.js';
import { count, hostnamesOf, list } from '../base/text/words.js';
import { orderServers } from './batch-order.js';
import { countOf, splitIntoBatches, type Share } from './shares.js';
import type { Task } from '../hosts/task.js';

export interface Batching {
  /** The last one repeats. */
  sizes: Share[];
  pauseMs?: number;
  /** How many servers may fail before the rest are left alone. */
  maxFailures?: Share;
  /** Leaves out the health checks of the installed packages. */
  skipHealth?: boolean;
  /** A further check, with the shell text that sets its variables. */
  health?: { command: string; timeoutMs?: number; intervalMs?: number; exports?: string };
}

interface Selection {
  /** Default: all units that belong to a server. */
  isBatched?: (unit: Unit) => boolean;
  /** Hostnames that go before the others. */
  first?: string[];
}

const gateId = (number: number): string => `batch/${number}`;
const healthId = ({ hostname }: Server): string => `health/${hostname}`;

/** The same graph in batches. After each batch come its servers' health checks, and a gate that the next must pass. */
export function inBatches(
  workspace: Workspace,
  batching: Batching | undefined,
  units: Unit[],
  selection: Selection = {},
): Unit[] {
  if (!batching) return units;
  const { fleet, driver } = workspace;
  const known = new Map([...fleet.orphans(), ...fleet.servers()].map((server) => [server.hostname, server]));
  const serverOf = new Map<string, Server>();
  for (const { id, info } of units.filter((unit) => selection.isBatched?.(unit) ?? true)) {
    const server = known.get(info?.server ?? '');
    if (server && !server.maintenance) serverOf.set(id, server);
  }
  const first = (selection.first ?? []).flatMap((hostname) => known.get(hostname) ?? []);
  const servers = orderServers([...first, ...fleet.servers()], units, serverOf);
  const batches = splitIntoBatches(servers, batching.sizes);
  const unitsOn = groupBy(units, ({ id }) => serverOf.get(id));

  const batched = batches.flatMap((batch, index): Unit[] => {
    const number = index + 1;
    const previous = number === 1 ? [] : [gateId(number - 1)];
    const work = batch.flatMap((server) => unitsOn.get(server) ?? []);
    for (const unit of work) {
      unit.batch = number;
      unit.needs = [...previous, ...(unit.needs ?? [])];
    }
    const ended = junction({ id: `${gateId(number)}/ended`, after: work.map(({ id }) => id) });
    // A server's check is skipped if its work failed, so the gate has only the checks to look at.
    const checks = batch.map((server) => {
      const info = { kind: 'health', name: server.hostname, server: server.hostname, quiet: true };
      const needs = [...(unitsOn.get(server) ?? []).map(({ id }) => id), ended.id];
      return readingUnit({ id: healthId(server), info, needs }, (io) => awaitHealthy(workspace, server, batching, io));
    });
    const later = batches.slice(number).flat();
    const gate: Unit = {
      id: gateId(number),
      info: { kind: 'batch', name: String(number), quiet: true },
      needs: previous,
      after: checks.map(({ id }) => id),
      observe: (io) => {
        const failed = servers
          .slice(0, servers.length - later.length)
          .filter((server) => io.failureOf(healthId(server)));
        requireWithinBudget(failed, countOf(batching.maxFailures ?? 0, servers.length), later);
      },
      decide: () => ({ action: 'none' }),
      apply: async (_change, _seen, io) => {
        const { pauseMs } = batching;
        if (!pauseMs || later.length === 0 || !work.some(({ id }) => driver.upstream.wasChanged(id))) return;
        io.progress(`pausing for ${formatDuration(pauseMs)}`);
        await sleep(pauseMs, undefined, { signal: io.signal });
      },
    };
    return [...work, ended, ...checks, gate];
  });
  return [...(unitsOn.get(undefined) ?? []), ...batched];
}

function requireWithinBudget(failed: Server[], budget: number, later: Server[]): void {
  if (failed.length <= budget || later.length === 0) return;
  const names = list(hostnamesOf(failed), 3);
  const message = `${names} failed, over the budget of ${budget}, which leaves ${count(later.length, 'server')} untouched`;
  throw new ProvisioningError('rollout_stopped', message);
}

/** Waits for the checks of all that is installed on a server, and then for the batch's own. */
async function awaitHealthy(
  workspace: Workspace,
  server: Server,
  { skipHealth, health }: Batching,
  io: Io,
): Promise<void> {
  if ((skipHealth && !health) || workspace.driver.upstream.hasPending(server.hostname)) return;
  const host = workspace.hosts.of(server);
  const wait = io.access.waits;
  await host.connect({ ...io.access, lock: false });
  for (const [place, { record }] of host.installs) {
    if (skipHealth || !isInstalled(record)) continue;
    const failure = await checkHealth(workspace, server, place, record, { wait, progress: io.progress });
    if (failure) failOrWarn(workspace, server, failure);
  }
  if (!health) return;
  const { command, timeoutMs, intervalMs, exports } = { ...paceOf({}), ...health };
  const check = { label: command.trim().split('\n')[0] ?? '', command, timeoutMs, intervalMs };
  const task = inlineTask(workspace, server, { name: 'health', text: '' }, { place: newJobPlace() });
  const checkOnly: Task = { ...task, scripts: [], checks: [check], checkSource: 'server', exports, locked: false };
  await runJob(workspace, server, { ...checkOnly, awaitsHealth: wait }, io).catch((error: unknown) =>
    failOrWarn(workspace, server, toProvisioningError(error)),
  );
}
