import { createReadStream } from 'node:fs';
import { refusal } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { LineSplitter } from '../engine/events/lines.js';
import { readKept } from '../hosts/kept.js';
import { isInService, readRecords, type Workspace } from '../hosts/workspace.js';
import { maskOutputs } from '../packages/outputs.js';
import { installedOn, type Installed } from '../packages/uninstall-unit.js';
import { logsOfRun, runIds } from '../report/run-record.js';
import { installId, serverStepId, type Server } from '../config/settings/infra.js';
import { matcherOfAny, selectsAll, selectServers } from '../config/settings/select.js';
import { oneLine } from '../base/text/printable.js';
import type { Failure } from '../report/errors.js';
import type { Command } from './call.js';
import type { Result } from './result.js';
import { hostnamesOf } from '../base/text/words.js';

/** For --json, which holds a log in memory. */
const JSON_BYTES = 1024 * 1024;

interface Log {
  step: string;
  /** The run that it is from, or `server`. */
  source: string;
  /** `sink` resolves to false once nobody reads any more. */
  read: (sink: (bytes: Buffer) => Promise<boolean>) => Promise<void>;
}

export const logs: Command = async (call) => {
  const { flags, args, selectors } = call;
  const workspace = await call.open();
  const servers = call.problems.attempt(() => selectServers([...workspace.infra.servers.values()], selectors)) ?? [];
  call.problems.throwIfAny();
  const hostnames = new Set(hostnamesOf(servers));
  const isWanted = ({ step }: Log): boolean => {
    const parts = step.split('/');
    const isNamed = [step, ...parts].some(matcherOfAny(args));
    return isNamed && (selectsAll(selectors) || hostnames.has(parts.at(-1) ?? ''));
  };
  const failures: Failure[] = [];
  let found = flags.remote ? [] : localLogs(workspace, flags.run).filter(isWanted);
  // A clean checkout has no logs of its own.
  if (found.length === 0 && flags.run === undefined)
    found = (await serverLogs(workspace, servers, failures)).filter(isWanted);
  if (found.length === 0 && failures.length === 0 && args.length > 0)
    throw refusal('no_match', `there is no log of ${args.join(' or ')}`);
  if (found.length === 0) workspace.events.warn('there are no logs yet');
  return flags.json
    ? { data: { items: await endsOf(found) }, text: () => [], failures }
    : { data: {}, text: () => [], failures, stream: streamOf(found) };
};

async function endsOf(found: Log[]): Promise<object[]> {
  const items: object[] = [];
  for (const { step, source, read } of found) {
    let kept = Buffer.alloc(0);
    await read((bytes) => {
      kept = Buffer.concat([kept, bytes]).subarray(-JSON_BYTES);
      return Promise.resolve(true);
    });
    items.push({ step, source, text: kept.toString(), truncated: kept.length === JSON_BYTES });
  }
  return items;
}

function streamOf(found: Log[]): Result['stream'] {
  return async (write, { colour }) => {
    for (const { step, read } of found) {
      const splitter = new LineSplitter();
      const prefix = found.length > 1 ? `${colour.dim(`[${step}]`)} ` : '';
      const print = (lines: string[]): Promise<boolean> => write(lines.map((line) => prefix + oneLine(line)));
      await read((bytes) => print(splitter.add(bytes)));
      if (!(await print(splitter.end()))) return;
    }
  };
}

/** The newest log of each step, or those of one run. */
function localLogs({ infra }: Workspace, wanted: string | undefined): Log[] {
  const runs = runIds(infra.folder);
  if (wanted !== undefined && !runs.includes(wanted))
    throw refusal('no_match', `there is no run "${wanted}"`, { hint: suggest(wanted, runs) });
  const newest = new Map<string, Log>();
  // The oldest run goes first, so that a newer log replaces an older one.
  let chosen = runs.toReversed();
  if (wanted !== undefined) chosen = [wanted];
  for (const run of chosen) {
    for (const [step, file] of logsOfRun(infra.folder, run)) {
      const read: Log['read'] = async (sink) => {
        for await (const chunk of createReadStream(file)) if (!(await sink(chunk as Buffer))) return;
      };
      newest.set(step, { step, source: run, read });
    }
  }
  return [...newest.values()];
}

async function serverLogs(workspace: Workspace, servers: Server[], failures: Failure[]): Promise<Log[]> {
  await workspace.fleet.observe(servers);
  // The logs are read one by one, so a connection that was closed would cost a whole login each time.
  workspace.hosts.keepAllConnected();
  await readRecords(workspace, servers);
  const found: Log[] = [];
  for (const server of servers.filter((each) => isInService(workspace, each))) {
    const error = await workspace.hosts.of(server).reach();
    if (error) failures.push({ error, step: serverStepId(server.hostname) });
    else found.push(...installedOn(workspace, server).map((installed) => serverLog(workspace, installed)));
  }
  return found;
}

/** The log that a server kept of an install, with its secrets of that time masked. */
function serverLog(workspace: Workspace, { server, place, install, kind, name }: Installed): Log {
  const host = workspace.hosts.of(server);
  const read: Log['read'] = (sink) =>
    host.use({}, async (session) => {
      // A script may print what another package has put on its server, so the secrets of all are masked.
      const installs = host.installs;
      for (const [each, stored] of installs) maskOutputs(workspace, stored, each === place ? install : undefined);
      await Promise.all(installs.map(([each, { record }]) => readKept(workspace, server, each, record)));
      const masking = workspace.events.masker.stream();
      await session.readLog(place, (bytes) => void sink(masking.write(bytes)), workspace.signal);
      void sink(masking.end());
    });
  return { step: installId(kind, name, server.hostname), source: 'server', read };
}
