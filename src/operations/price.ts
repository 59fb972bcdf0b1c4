import type { Problems } from '../errors/problems.js';
import type { Price } from '../providers/provider.js';
import type { Server } from '../settings/infra.js';
import { machineSpecOf } from '../steps/machine-spec.js';
import type { Run } from '../steps/run.js';
import { requireServers, type Selectors } from './select.js';

/** The last two are null where the provider gives no price. */
interface PriceItem {
  hostname: string;
  provider: string;
  plan: string | null;
  monthly: number | null;
  currency: string | null;
}

/** What the servers cost a month as their settings describe them, with a total for each currency. */
export async function priceServers(
  run: Run,
  selectors: Selectors,
  problems: Problems,
): Promise<{ items: PriceItem[]; totals: Price[] }> {
  const servers = requireServers(run, selectors, problems);
  await run.fleet.observe(servers);
  const items = await Promise.all(servers.map((server) => priceOf(run, server)));
  const sums = new Map<string, number>();
  for (const { monthly, currency } of items)
    if (currency !== null) sums.set(currency, (sums.get(currency) ?? 0) + (monthly ?? 0));
  return { items, totals: [...sums].map(([currency, monthly]) => ({ currency, monthly: Number(monthly.toFixed(4)) })) };
}

async function priceOf(run: Run, server: Server): Promise<PriceItem> {
  const spec = await machineSpecOf(run, server, { ...run.fleet.facts, lenient: true }, { withKey: false });
  const { monthly = null, currency = null } = (await run.fleet.accountOf(server).price(spec)) ?? {};
  return { hostname: server.hostname, provider: server.account.name, plan: spec.plan ?? null, monthly, currency };
}
