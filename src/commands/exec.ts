import { maintenanceUnit, workUnit } from '../engine/simple-units.js';
import type { Io } from '../engine/unit.js';
import { ProvisioningError } from '../base/errors/error.js';
import { LineSplitter } from '../engine/events/lines.js';
import { groupBy } from '../base/group.js';
import { openContext } from '../planner/context.js';
import { stepJson } from '../report/steps.js';
import type { Screen } from '../report/style.js';
import { inBatches } from '../rollout/batches.js';
import { connectionLost } from '../remote/runner/channel.js';
import type { Server } from '../config/settings/infra.js';
import { requireServers } from '../config/settings/select.js';
import { oneLine } from '../base/text/printable.js';
import { count, hostnamesOf, list } from '../base/text/words.js';
import type { Command } from './call.js';
import { failuresOf } from './result.js';

/** Per server. The whole output is in the run's log. */
const KEPT_BYTES = 256 * 1024;

/** Runs a command on each server as `ssh` would: in the login shell, with no input. */
export const exec: Command = async (call) => {
  const context = openContext(await call.start({ progress: 'terminal' }), call.options);
  const { events, hosts } = context;
  const servers = requireServers(context.infra, call.selectors, call.problems);
  const printed = new Map<string, Buffer>();
  events.subscribe((event) => {
    if (event.type !== 'output') return;
    const before = printed.get(event.id) ?? Buffer.alloc(0);
    if (before.length <= KEPT_BYTES) printed.set(event.id, Buffer.concat([before, event.bytes]));
  });

  const statuses = new Map<Server, number>();
  const runOn = async (server: Server, io: Io): Promise<void> => {
    const status = await hosts.withConnection(server, async (connection) => {
      const channel = await connection.exec(call.args.join(' '));
      io.progress('running');
      channel.stdin.end();
      for (const stream of [channel.stdout, channel.stderr]) stream.on('data', (bytes: Buffer) => io.output(bytes));
      return channel.exitStatus;
    });
    io.signal.throwIfAborted();
    if (status === undefined) throw connectionLost();
    statuses.set(server, status);
    if (status !== 0) throw new ProvisioningError('command_failed', `the command exited with ${status}`);
  };
  const units = servers.map((server) => {
    const links = { id: `exec/${server.hostname}`, info: { kind: 'exec', name: 'exec', server: server.hostname } };
    return server.maintenance
      ? maintenanceUnit(links)
      : workUnit({ ...links, intent: 'update' }, (io) => runOn(server, io), { type: 'work', server });
  });
  const result = await call.run(context, { units: inBatches(context, call.batching, units) });
  if (call.flags.check) return result;

  const { report } = result;
  const items = servers.map((server) => {
    const { hostname } = server;
    const bytes = printed.get(`exec/${hostname}`) ?? Buffer.alloc(0);
    const truncated = bytes.length > KEPT_BYTES;
    if (truncated) events.warn(`the output of ${hostname} is cut short; "provisioning logs exec" has all of it`);
    return {
      hostname,
      exit_status: statuses.get(server) ?? null,
      output: bytes.toString('utf8', 0, KEPT_BYTES),
      truncated,
    };
  });
  // The result shows what the command printed, so its errors do not.
  const brief = report.steps.map((step) =>
    step.info?.kind === 'exec' ? { ...step, error: step.error?.with({ details: [] }) } : step,
  );
  return {
    data: { steps: report.steps.map(stepJson), items },
    text: (screen) => describeOutputs(items, screen),
    failures: failuresOf(brief),
  };
};

/** Servers that printed the same share one block. */
function describeOutputs(items: { hostname: string; output: string }[], { colour }: Screen): string[] {
  return [...groupBy(items, ({ output }) => output)].flatMap(([output, alike]) => {
    if (output === '') return [];
    const hostnames = hostnamesOf(alike);
    const splitter = new LineSplitter();
    const lines = [...splitter.add(Buffer.from(output)), ...splitter.end()].map(oneLine);
    if (hostnames.length === 1) return lines.map((line) => `${colour.bold(`${hostnames[0]}:`)} ${line}`);
    const names =
      hostnames.length > 20 ? `${count(hostnames.length, 'server')} (${list(hostnames, 3)})` : hostnames.join(', ');
    return [colour.bold(`${names}:`), ...lines.map((line) => `  | ${line}`)];
  });
}
