import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { toProvisioningError } from '../../errors/error.js';
import { refusal } from '../../errors/problems.js';
import { suggest } from '../../errors/suggest.js';
import { LineSplitter } from '../../events/lines.js';
import { packagesOn } from '../../operations/removals.js';
import { matcherOf, selectServers } from '../../operations/select.js';
import { readServerLog } from '../../operations/server-log.js';
import { survey } from '../../operations/survey.js';
import { logsOfRun, runIds } from '../../report/run-record.js';
import { installId, type Server } from '../../settings/infra.js';
import type { Run } from '../../steps/run.js';
import { oneLine } from '../../text/printable.js';
import type { Call, Handler } from '../call.js';

/** For --json, which holds a log in memory. */
const JSON_BYTES = 1024 * 1024;

interface Log {
  step: string;
  /** The run that it is from, or `server`. */
  source: string;
  read: (sink: (bytes: Buffer) => void) => Promise<void>;
}

export const logs: Handler = async (call) => {
  const { flags, printer } = call;
  const run = await call.open('plan');
  const servers = call.problems.attempt(() => selectServers([...run.infra.servers.values()], call.selectors())) ?? [];
  call.problems.throwIfAny();
  const hostnames = new Set(servers.map(({ hostname }) => hostname));
  const isWanted = (step: string): boolean => {
    const parts = step.split('/');
    const isNamed = call.args.length === 0 || call.args.some((name) => [step, ...parts].some(matcherOf(name)));
    return isNamed && (hostnames.has(parts.at(-1) ?? '') || !(flags.server ?? flags.label));
  };
  const local = flags.remote ? [] : localLogs(run, flags.run).filter(({ step }) => isWanted(step));
  // A clean checkout has no logs of its own.
  const found =
    local.length > 0 || flags.run !== undefined
      ? local
      : (await serverLogs(call, run, servers)).filter(({ step }) => isWanted(step));
  if (found.length === 0 && call.status === 0 && call.args.length > 0)
    throw refusal('no_match', `there is no log of ${call.args.join(' or ')}`);
  if (found.length === 0) run.events.warn('there are no logs yet');

  const items: object[] = [];
  for (const { step, source, read } of found) {
    let kept = Buffer.alloc(0);
    const splitter = new LineSplitter();
    const prefix = found.length > 1 ? `${printer.out.colour.dim(`[${step}]`)} ` : '';
    const print = (lines: string[]): void =>
      void process.stdout.write(lines.map((line) => `${prefix}${oneLine(line)}\n`).join(''));
    await read((bytes) =>
      flags.json ? (kept = Buffer.concat([kept, bytes]).subarray(-JSON_BYTES)) : print(splitter.add(bytes)),
    );
    print(splitter.end());
    items.push({ step, source, text: kept.toString(), truncated: kept.length === JSON_BYTES });
  }
  printer.result({ items }, () => []);
};

/** The newest log of each step, or those of one run. */
function localLogs({ infra }: Run, wanted: string | undefined): Log[] {
  const runs = runIds(infra.folder);
  if (wanted !== undefined && !runs.includes(wanted))
    throw refusal('no_match', `there is no run "${wanted}"`, { hint: suggest(wanted, runs) });
  const all = (wanted === undefined ? runs.reverse() : [wanted]).flatMap((id) => logsOfRun(infra.folder, id));
  return [...new Map(all.map((log) => [log.step, log])).values()].map(({ step, run, file }) => ({
    step,
    source: run,
    read: async (sink) => {
      for await (const chunk of createReadStream(file)) {
        sink(chunk as Buffer);
        if (process.stdout.writableNeedDrain) await once(process.stdout, 'drain').catch(() => undefined);
        if (!process.stdout.writable) return;
      }
    },
  }));
}

async function serverLogs(call: Call, run: Run, servers: Server[]): Promise<Log[]> {
  await run.fleet.observe(servers);
  const existing = servers.filter((server) => !run.fleet.isMissing(server));
  await survey(run, existing);
  const logs: Log[] = [];
  for (const server of existing.filter(({ maintenance }) => !maintenance)) {
    const failure = await run.hosts.of(server).reach();
    if (failure) {
      call.printer.fail([toProvisioningError(failure)], { step: `server/${server.hostname}` });
      call.status = 1;
    }
    for (const found of failure ? [] : packagesOn(run, server, undefined)) {
      logs.push({
        step: installId(found.kind, found.name, server.hostname),
        source: 'server',
        read: (sink) => readServerLog(run, found, sink),
      });
    }
  }
  return logs;
}
