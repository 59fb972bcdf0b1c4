// The commands that tell about servers.
import { ProvisioningError, toProvisioningError } from '../base/errors/error.js';
import { groupBy } from '../base/group.js';
import type { Workspace } from '../hosts/workspace.js';
import { serverTable } from '../report/steps.js';
import { serverItems } from '../servers/items.js';
import { machineSpecOf } from '../servers/machine-spec.js';
import type { Server } from '../config/settings/infra.js';
import { requireServers } from '../config/settings/select.js';
import type { Route } from '../remote/ssh/route.js';
import { formatPrice } from '../base/text/price.js';
import { oneLine } from '../base/text/printable.js';
import type { Command } from './call.js';
import { tableResult } from './result.js';
import { selectKnown } from './select.js';

export const list: Command = async (call) => {
  const workspace = await call.open();
  const servers = await selectKnown(workspace, call);
  const errors = new Set(servers.flatMap((server) => workspace.fleet.failureOf(server) ?? []));
  const failures = [...errors].map((error) => ({ error }));
  const items = serverItems(workspace, servers);
  const { format = 'table' } = call.flags;
  if (format === 'table') return { data: { items }, text: (screen) => serverTable(items, screen), failures };
  const routes = await routesTo(workspace, servers);
  const lines =
    format === 'ansible'
      ? (await import('../report/ansible-inventory.js')).ansibleInventory(routes)
      : (await import('../report/ssh-config.js')).sshConfig([...routes.values()]);
  return { data: { items, text: lines.join('\n') }, text: () => lines, failures };
};

/** How each server is reached, for other tools. One that cannot be, such as a stopped one, is left out with a warning. */
async function routesTo({ hosts, fleet, events }: Workspace, servers: Server[]): Promise<Map<Server, Route>> {
  const { SshConfig } = await import('../remote/ssh/config/lookup.js');
  const { findRoute } = await import('../remote/ssh/route.js');
  const config = new SshConfig();
  const routes = new Map<Server, Route>();
  for (const server of servers.filter((each) => !fleet.failureOf(each))) {
    try {
      routes.set(server, await findRoute(config, await hosts.targets.of(server)));
    } catch (error) {
      events.warn(`left out: ${toProvisioningError(error).message}`);
    }
  }
  if ([...routes.values()].some(({ target }) => target.keyText !== undefined)) {
    events.warn('a key that is given as text is left out: add it to an agent with "ssh-add -"');
  }
  return routes;
}

export const ip: Command = async (call) => {
  const workspace = await call.open();
  const servers = requireServers(workspace.infra, call.selectors, call.problems);
  await workspace.fleet.observe(servers);
  const type = call.flags.iptype ?? 'public';
  const items = serverItems(workspace, servers).map((item) => ({ ...item, ip: item[`${type}_ip`] }));
  const failures = servers.flatMap((server, index) => {
    if (items[index]?.ip !== null) return [];
    const lack = items[index].state === 'missing' ? 'does not exist' : `has no ${type} address`;
    return {
      error: workspace.fleet.failureOf(server) ?? new ProvisioningError('no_address', `${server.hostname} ${lack}`),
    };
  });
  return { data: { items }, text: () => items.flatMap((item) => (item.ip === null ? [] : oneLine(item.ip))), failures };
};

/** What the servers cost a month as their settings describe them, with a total for each currency. */
export const price: Command = async (call) => {
  const workspace = await call.open();
  const { fleet } = workspace;
  const servers = requireServers(workspace.infra, call.selectors, call.problems);
  await fleet.observe(servers);
  const items = await Promise.all(
    servers.map(async (server) => {
      const spec = await machineSpecOf(workspace, server, { ...fleet.facts, lenient: true }, { withKey: false });
      const { monthly = null, currency = null } = (await fleet.accountOf(server).price(spec)) ?? {};
      return { hostname: server.hostname, provider: server.account.name, plan: spec.plan ?? null, monthly, currency };
    }),
  );
  const totals = [...groupBy(items, ({ currency }) => currency)].flatMap(([currency, own]) => {
    const sum = own.reduce((total, { monthly }) => total + (monthly ?? 0), 0);
    return currency === null ? [] : { currency, monthly: Number(sum.toFixed(4)) };
  });
  const listing = tableResult(items, {
    SERVER: 'hostname',
    PROVIDER: 'provider',
    PLAN: 'plan',
    'A MONTH': ({ monthly, currency }) =>
      monthly === null || currency === null ? 'no price given' : formatPrice({ monthly, currency }),
  });
  const footer = totals.length > 0 ? ['', oneLine(`Total: ${totals.map(formatPrice).join(' + ')} a month.`)] : [];
  return { data: { items, totals }, text: (screen) => [...listing.text(screen), ...footer] };
};
