import { inBatches } from '../../steps/batches/steps.js';
import { LineSplitter } from '../../events/lines.js';
import { groupBy } from '../../group.js';
import { execStep } from '../../operations/exec.js';
import { requireServers } from '../../operations/select.js';
import { stepJson } from '../../report/steps.js';
import type { Server } from '../../settings/infra.js';
import { oneLine } from '../../text/printable.js';
import { count, list } from '../../text/words.js';
import type { Handler } from '../call.js';

/** Per server. The whole output is in the run's log. */
const KEPT_BYTES = 256 * 1024;

export const exec: Handler = async (call) => {
  const { printer } = call;
  const run = await call.open('apply');
  const servers = requireServers(run, call.selectors(), call.problems);
  await call.watch(run, { progress: Boolean(process.stderr.isTTY) && !call.flags.debug && !process.env.CI });

  const printed = new Map<string, Buffer>();
  run.events.subscribe((event) => {
    const before = event.type === 'output' ? (printed.get(event.id) ?? Buffer.alloc(0)) : undefined;
    if (event.type === 'output' && before && before.length <= KEPT_BYTES)
      printed.set(event.id, Buffer.concat([before, event.bytes]));
  });
  const statuses = new Map<Server, number>();
  const stepOf = execStep(run, call.args.join(' '), statuses);
  const steps = await run.events.run(inBatches(run, servers.map(stepOf)), run.signal, run.phase === 'apply');
  if (run.phase === 'check') return call.report({ phase: run.phase, steps });

  // The result shows what the command printed, so its errors do not.
  const brief = steps.map((step) =>
    step.info?.kind === 'exec' ? { ...step, error: step.error?.with({ details: [] }) } : step,
  );
  call.failSteps({ steps: brief });
  const items = servers.map((server) => {
    const bytes = printed.get(`exec/${server.hostname}`) ?? Buffer.alloc(0);
    const isCut = bytes.length > KEPT_BYTES;
    if (isCut) run.events.warn(`the output of ${server.hostname} is cut short; "provisioning logs exec" has all of it`);
    return {
      hostname: server.hostname,
      exit_status: statuses.get(server) ?? null,
      output: bytes.toString('utf8', 0, KEPT_BYTES),
      truncated: isCut,
    };
  });
  printer.result({ steps: steps.map(stepJson), items }, () => {
    return [...groupBy(items, ({ output }) => output)].flatMap(([output, alike]) => {
      if (output === '') return [];
      const hostnames = alike.map(({ hostname }) => hostname);
      const splitter = new LineSplitter();
      const lines = [...splitter.add(Buffer.from(output)), ...splitter.end()].map(oneLine);
      if (hostnames.length === 1) return lines.map((line) => `${printer.out.colour.bold(`${hostnames[0]}:`)} ${line}`);
      const names =
        hostnames.length > 20 ? `${count(hostnames.length, 'server')} (${list(hostnames, 3)})` : hostnames.join(', ');
      return [printer.out.colour.bold(`${names}:`), ...lines.map((line) => `  | ${line}`)];
    });
  });
};
