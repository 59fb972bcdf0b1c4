import { ProvisioningError } from '../../errors/error.js';
import { refusal } from '../../errors/problems.js';
import { adoptServer } from '../../operations/adopt.js';
import { createServers } from '../../operations/converge.js';
import { deleteServers } from '../../operations/destroy.js';
import { switchServers, type Power } from '../../operations/power.js';
import { priceServers } from '../../operations/price.js';
import { replaceServers } from '../../operations/replace.js';
import { selectKnown } from '../../operations/select-known.js';
import { requireExplicit, requireServers, selectsAll, type Selectors } from '../../operations/select.js';
import { serverItems } from '../../operations/server-list.js';
import { serverTable } from '../../report/steps.js';
import { table } from '../../report/table.js';
import { formatPrice } from '../../text/price.js';
import { oneLine } from '../../text/printable.js';
import type { Call, Handler } from '../call.js';

function explicitly(call: Call): Selectors {
  const selectors = call.selectors(call.args);
  requireExplicit('a server', !selectsAll(selectors) || call.flags.all === true);
  return selectors;
}

export const create: Handler = async (call) =>
  void (await call.perform('apply', (run) => createServers(run, call.selectors(call.args), call.problems)));

export const power =
  (wanted: Power): Handler =>
  async (call) => {
    const selectors = wanted === 'stop' ? explicitly(call) : call.selectors(call.args);
    await call.perform('apply', (run) => switchServers(run, wanted, selectors, call.problems));
  };

export const replace: Handler = async (call) => {
  const selectors = explicitly(call);
  await call.perform('apply', (run) => replaceServers(run, selectors, call.confirm, call.problems));
};

export const remove: Handler = async (call) => {
  const selectors = explicitly(call);
  await call.perform('apply', (run) => deleteServers(run, selectors, call.confirm, call.problems));
};

export const list: Handler = async (call) => {
  const run = await call.open('plan');
  const servers = await selectKnown(run, call.selectors(call.args), call.problems);
  const failures = new Set(servers.flatMap((server) => run.fleet.failureOf(server) ?? []));
  call.printer.fail([...failures]);
  if (failures.size > 0) call.status = 1;
  const items = serverItems(run, servers);
  const { format = 'table' } = call.flags;
  if (format === 'table') return call.printer.result({ items }, () => serverTable(items, call.printer.out));
  const routes = await (await import('../../operations/server-routes.js')).serverRoutes(run, servers);
  const lines =
    format === 'ansible'
      ? (await import('../../report/ansible-inventory.js')).ansibleInventory(routes)
      : (await import('../../report/ssh-config.js')).sshConfig([...routes.values()]);
  call.printer.result({ items, text: lines.join('\n') }, () => lines);
};

export const ip: Handler = async (call) => {
  const run = await call.open('plan');
  const servers = requireServers(run, call.selectors(call.args), call.problems);
  await run.fleet.observe(servers);
  const type = call.flags.iptype ?? 'public';
  const items = serverItems(run, servers).map((item) => ({ ...item, ip: item[`${type}_ip`] }));
  for (const [index, server] of servers.entries()) {
    const { hostname, state, ip: address } = items[index]!;
    if (address !== null) continue;
    const lack = new ProvisioningError(
      'no_address',
      `${hostname} ${state === 'missing' ? 'does not exist' : `has no ${type} address`}`,
    );
    call.printer.fail([run.fleet.failureOf(server) ?? lack]);
    call.status = 1;
  }
  call.printer.result({ items }, () => items.flatMap((item) => (item.ip === null ? [] : oneLine(item.ip))));
};

export const adopt: Handler = async (call) => {
  const { id } = call.flags;
  if (id === undefined) throw refusal('usage', "name the server's id at its provider with --id");
  await call.perform('apply', (run) => adoptServer(run, call.args[0] ?? '', id, call.problems));
};

export const price: Handler = async (call) => {
  const { items, totals } = await priceServers(await call.open('plan'), call.selectors(call.args), call.problems);
  const rows = items.map(({ hostname, provider, plan, monthly, currency }) =>
    [
      hostname,
      provider,
      plan ?? '-',
      monthly === null || currency === null ? 'no price given' : formatPrice({ monthly, currency }),
    ].map(oneLine),
  );
  call.printer.result({ items, totals }, () => [
    ...table(call.printer.out, rows, ['SERVER', 'PROVIDER', 'PLAN', 'A MONTH']),
    ...(totals.length > 0 ? ['', oneLine(`Total: ${totals.map(formatPrice).join(' + ')} a month.`)] : []),
  ]);
};
