import { setTimeout as sleep } from 'node:timers/promises';
import { toProvisioningError } from '../../errors/error.js';
import { refusal } from '../../errors/problems.js';
import { requireExplicit, selectsAll } from '../../operations/select.js';
import { table } from '../../report/table.js';
import { controlServices, type Verb } from '../../services/control.js';
import { JournalReader, type Entry } from '../../services/journal.js';
import { findServices, type ServiceGroup } from '../../services/registry.js';
import { statusOf } from '../../services/status.js';
import type { Run } from '../../steps/run.js';
import { oneLine } from '../../text/printable.js';
import type { Call, Handler } from '../call.js';

const DEFAULT_LINES = 50;
const POLL_MS = 500;

async function selected(call: Call, run: Run): Promise<ServiceGroup[]> {
  const groups = await findServices(run, call.args, call.selectors(), call.problems);
  if (groups.length === 0) run.events.warn('no package on these servers names a service');
  return groups;
}

/** `list` only tells; `status` also fails unless all is well. */
export const show =
  (command: 'list' | 'status'): Handler =>
  async (call) => {
    const { printer } = call;
    const run = await call.open('plan');
    const found = (await Promise.all((await selected(call, run)).map((group) => statusOf(run, group)))).flat();
    for (const { name, server, state, error } of found) {
      if (!error || (command === 'list' && state !== 'unreachable')) continue;
      printer.fail([error], { step: `service/${name}/${server}` });
      call.status = 1;
    }
    const items = found.map(({ error, ...item }) => ({
      ...item,
      reason: error ? run.events.masker.text(error.message) : null,
    }));
    const rows = items.map(({ name, server, package: owner, unit, port, state, healthy }) =>
      [
        name,
        server,
        owner,
        unit,
        String(port ?? '-'),
        state,
        healthy === null ? '-' : healthy ? 'healthy' : 'unhealthy',
      ].map(oneLine),
    );
    printer.result({ items }, () =>
      table(printer.out, rows, ['SERVICE', 'SERVER', 'PACKAGE', 'UNIT', 'PORT', 'STATE', 'HEALTH']),
    );
  };

export const control =
  (verb: Verb): Handler =>
  async (call) => {
    if (verb === 'stop')
      requireExplicit(
        'a service or a server',
        call.args.length > 0 || !selectsAll(call.selectors()) || call.flags.all === true,
      );
    await call.perform('apply', async (run) => controlServices(run, verb, await selected(call, run)));
  };

export const logs: Handler = async (call) => {
  const { flags, printer } = call;
  if (flags.follow && flags.json) throw refusal('usage', '--follow never ends, so it cannot print one JSON document');
  const run = await call.open('plan');
  const readers = (await selected(call, run))
    .filter(({ record, failure }) => record ?? failure)
    .flatMap(({ install, services }) =>
      services.map((service) => new JournalReader(run, install, service, flags.lines ?? DEFAULT_LINES)),
    );
  const alive = new Set(readers);
  const giveUp = (reader: JournalReader, caught: unknown): Entry[] => {
    run.signal.throwIfAborted();
    const [error, { name, server }] = [toProvisioningError(caught), reader.install];
    if (flags.follow) run.events.warn(`${server.hostname} is no longer followed: ${error.message}`);
    printer.fail([error], { step: `service/${name}/${server.hostname}` });
    call.status = 1;
    alive.delete(reader);
    return [];
  };
  const timeOf = ({ at }: Entry): string => new Date(at / 1000).toISOString();
  const lineOf = (entry: Entry): string =>
    `${printer.out.colour.dim(`${timeOf(entry)} [${entry.server} ${entry.service}]`)} ${oneLine(entry.message)}`;
  const inOrder = (entries: Entry[]): Entry[] => entries.sort((a, b) => a.at - b.at);

  const past = await Promise.all(readers.map((reader) => reader.read().catch((error) => giveUp(reader, error))));
  let unprinted = inOrder(past.flat());
  if (!flags.follow) {
    const items = unprinted.map(({ at, ...entry }) => ({ time: timeOf({ at, ...entry }), ...entry }));
    return printer.result({ items }, () => unprinted.map(lineOf));
  }
  // Each reads at its own pace, so that a server which is down holds up no other.
  const follow = async (reader: JournalReader): Promise<void> => {
    while (alive.has(reader)) {
      await sleep(POLL_MS, undefined, { signal: run.signal });
      const entries = await reader.readAgain().catch((error) => giveUp(reader, error));
      unprinted = unprinted.concat(entries);
    }
  };
  for (const reader of alive) follow(reader).catch(() => undefined);
  let hasReader = true;
  process.stdout.once('error', () => (hasReader = false));
  while (hasReader && (alive.size > 0 || unprinted.length > 0)) {
    process.stdout.write(
      inOrder(unprinted.splice(0))
        .map((entry) => `${lineOf(entry)}\n`)
        .join(''),
    );
    await sleep(POLL_MS, undefined, { signal: run.signal });
  }
};
