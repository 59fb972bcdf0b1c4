import { setTimeout as sleep } from 'node:timers/promises';
import { toProvisioningError } from '../base/errors/error.js';
import { refusal } from '../base/errors/problems.js';
import { openContext } from '../planner/context.js';
import type { Screen } from '../report/style.js';
import { inBatches } from '../rollout/batches.js';
import { JournalReader, type LogEntry } from '../services/journal.js';
import { findServices } from '../services/registry.js';
import { statusOf } from '../services/status.js';
import { serviceUnits, type Verb } from '../services/units.js';
import { oneLine } from '../base/text/printable.js';
import type { Failure } from '../report/errors.js';
import type { Call, Command } from './call.js';
import { tableResult, type Result } from './result.js';
import { requireNamed } from './select.js';

const DEFAULT_LINES = 50;
const POLL_MS = 500;

/** A server that cannot be reached is a failure. With `requiresHealth`, so is a service that is not healthy. */
export async function show(call: Call, { requiresHealth = false } = {}): Promise<Result> {
  const workspace = await call.open();
  const groups = await findServices(workspace, call);
  const found = (await Promise.all(groups.map((group) => statusOf(workspace, group)))).flat();
  const items = found.map(({ error, ...item }) => ({
    ...item,
    reason: error ? workspace.events.masker.text(error.message) : null,
  }));
  const healthOf = (healthy: boolean): string => (healthy ? 'healthy' : 'unhealthy');
  return {
    ...tableResult(items, {
      SERVICE: 'name',
      SERVER: 'server',
      PACKAGE: 'package',
      UNIT: 'unit',
      PORT: 'port',
      STATE: 'state',
      HEALTH: ({ healthy }) => (healthy === null ? null : healthOf(healthy)),
    }),
    failures: found.flatMap(({ name, server, state, error }) =>
      error && (requiresHealth || state === 'unreachable') ? [{ error, step: `service/${name}/${server}` }] : [],
    ),
  };
}

export async function control(call: Call, verb: Verb): Promise<Result> {
  if (verb === 'stop') requireNamed(call, 'a service or a server');
  const context = openContext(await call.start(), call.options);
  const groups = await findServices(context, call);
  const units = inBatches(context, call.batching, serviceUnits(context, verb, groups));
  return call.run(context, { units, locked: groups.map(({ install }) => install.server) });
}

export const logs: Command = async (call) => {
  const { flags } = call;
  if (flags.follow && flags.json) throw refusal('usage', '--follow never ends, so it cannot print one JSON document');
  const workspace = await call.open();
  const { signal } = workspace;
  const readers = (await findServices(workspace, call))
    .filter(({ record, failure }) => record ?? failure)
    .flatMap(({ install, services }) =>
      services.map((service) => new JournalReader(workspace, install, service, flags.lines ?? DEFAULT_LINES)),
    );
  const alive = new Set(readers);
  const failures: Failure[] = [];
  const giveUp = (reader: JournalReader, caught: unknown): LogEntry[] => {
    signal.throwIfAborted();
    const error = toProvisioningError(caught);
    const { name, server } = reader.install;
    if (flags.follow) workspace.events.warn(`${server.hostname} is no longer followed: ${error.message}`);
    failures.push({ error, step: `service/${name}/${server.hostname}` });
    alive.delete(reader);
    return [];
  };
  const past = await Promise.all(readers.map((reader) => reader.read().catch((error) => giveUp(reader, error))));
  let unprinted = byTime(past.flat());
  if (!flags.follow) {
    const items = unprinted.map(({ at, ...entry }) => ({ time: timeOf(at), ...entry }));
    return { data: { items }, text: (screen) => linesOf(unprinted, screen), failures };
  }

  // Each reader has its own pace, so that a server which is down holds up no other.
  const follow = async (reader: JournalReader): Promise<void> => {
    while (alive.has(reader)) {
      await sleep(POLL_MS, undefined, { signal });
      const entries = await reader.readAgain().catch((error) => giveUp(reader, error));
      unprinted = unprinted.concat(entries);
    }
  };
  const stream: Result['stream'] = async (write, screen) => {
    for (const reader of alive) follow(reader).catch(() => undefined);
    while ((alive.size > 0 || unprinted.length > 0) && (await write(linesOf(byTime(unprinted.splice(0)), screen)))) {
      await sleep(POLL_MS, undefined, { signal });
    }
  };
  return { data: {}, text: () => [], failures, stream };
};

const timeOf = (microseconds: number): string => new Date(microseconds / 1000).toISOString();

const byTime = (entries: LogEntry[]): LogEntry[] => entries.sort((a, b) => a.at - b.at);

const linesOf = (entries: LogEntry[], { colour }: Screen): string[] =>
  entries.map(
    ({ at, server, service, message }) => `${colour.dim(`${timeOf(at)} [${server} ${service}]`)} ${oneLine(message)}`,
  );
