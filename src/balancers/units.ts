// The units of one load balancer. Its targets are added by their own servers' units, once those are healthy.
import { ProvisioningError } from '../base/errors/error.js';
import { formatPrice } from '../base/text/price.js';
import { list } from '../base/text/words.js';
import { balancerStepId, type LoadBalancer } from '../config/settings/balancers.js';
import type { AccountDeclaration, Server } from '../config/settings/infra.js';
import { joinReasons } from '../engine/driver.js';
import { UNCHANGED } from '../engine/simple-units.js';
import type { Change, Io, Links, Unit } from '../engine/unit.js';
import { trafficStepId } from '../hosts/traffic.js';
import { isInService, type Workspace } from '../hosts/workspace.js';
import { findTarget, type Balancer, type BalancerSpec, type BalancerTarget } from '../providers/balancers.js';
import { decideBalancer, type BalancerChange } from './decide.js';
import { accountOf, awaitConnections, removeTarget, TIMEOUT_MS } from './targets.js';

export const linksOf = (name: string): Links => ({ id: balancerStepId(name), info: { kind: 'load_balancer', name } });

/** `mayReplace` is true if the operator is asked about that. */
export function balancerUnit(
  workspace: Workspace,
  declared: LoadBalancer,
  { spec, after, mayReplace }: { spec: BalancerSpec; after: string[]; mayReplace: boolean },
): Unit<Balancer | undefined, BalancerChange> {
  const { name, settings } = declared;
  const loss = { text: `replace the load balancer ${name}, which gives it a new address`, isData: true };
  return {
    ...linksOf(name),
    after,
    losses: mayReplace ? [loss] : undefined,
    observe: () => workspace.fleet.balancerOf(declared),
    decide: (found) => decideBalancer(spec, settings.zone !== undefined, found),
    describe: ({ reasons }) => joinReasons(...reasons),

    vet({ action }) {
      if (action === 'replace' && !mayReplace)
        throw new ProvisioningError('plan_changed', `another run has made the load balancer ${name} anew meanwhile`);
    },

    async preview({ action }) {
      if (action !== 'create' && action !== 'replace') return { content: spec };
      const price = await accountOf(workspace, declared).provider.price?.(spec);
      const cost = price && `${formatPrice(price)} a month`;
      return { content: spec, note: joinReasons(action === 'create' ? 'new' : undefined, cost) };
    },

    async apply({ action }, found, io) {
      if (action === 'none') return;
      if (action === 'replace' && found)
        await deleteBalancer(workspace, declared.account, found, io, { drains: false });
      io.progress(action === 'update' ? 'updating' : 'creating');
      await accountOf(workspace, declared).change((balancers) => balancers.put(spec, TIMEOUT_MS));
    },
  };
}

interface Stray {
  target: BalancerTarget;
  server: Server | undefined;
}

/** Takes out the targets that the settings no longer choose, once those that they do choose have joined. */
export function strayTargetsUnit(
  workspace: Workspace,
  declared: LoadBalancer,
  isLeaving: (server: Server) => boolean,
): Unit<{ balancer?: Balancer; strays: Stray[] }, Change & { strays: string[] }> {
  const { fleet, driver } = workspace;
  const { id, info } = linksOf(declared.name);
  const serverOf = (balancer: Balancer, target: BalancerTarget): Server | undefined =>
    fleet.all().find((server) => {
      const machine = server.account === declared.account ? fleet.knownMachine(server) : undefined;
      return machine && findTarget(balancer, machine) === target;
    });
  return {
    id: `${id}/again`,
    continues: id,
    info,
    needs: [id, ...declared.targets.map(({ hostname }) => trafficStepId(hostname))],
    check: () => UNCHANGED,
    async observe() {
      const balancer = await fleet.balancerOf(declared);
      if (!balancer || driver.upstream.pending(id)?.action === 'replace') return { strays: [] };
      const all = balancer.targets.map((target) => ({ target, server: serverOf(balancer, target) }));
      // A server that this run deletes is taken out when its turn has come.
      return {
        balancer,
        strays: all.filter(({ server }) => !server || !(declared.targets.includes(server) || isLeaving(server))),
      };
    },
    decide: ({ strays }) => ({
      action: strays.length > 0 ? 'update' : 'none',
      strays: strays.map(({ server, target }) => server?.hostname ?? target.address ?? `the server ${target.id}`),
    }),
    describe: ({ strays }) => (strays.length > 0 ? `it stops sending to ${list(strays)}` : undefined),
    async apply(_change, { balancer, strays }, io) {
      if (balancer)
        await Promise.all(strays.map((stray) => removeTarget(workspace, declared.account, balancer, stray, io)));
    },
  };
}

export function deletionUnit(
  workspace: Workspace,
  account: AccountDeclaration,
  found: Balancer,
  links: Links,
  { reason, drains }: { reason?: string; drains: boolean },
): Unit<Balancer, Change & { balancer: string }> {
  return {
    ...links,
    intent: 'delete',
    losses: [{ text: `delete the load balancer ${found.name}, with its address`, isData: true }],
    observe: () => found,
    decide: ({ id }) => ({ action: 'delete', balancer: id }),
    describe: () => reason,
    apply: (_change, _found, io) => deleteBalancer(workspace, account, found, io, { drains }),
  };
}

/** Its addresses leave DNS first, since the provider will give them to someone else. `drains` lets connections end. */
async function deleteBalancer(
  workspace: Workspace,
  account: AccountDeclaration,
  found: Balancer,
  io: Io,
  { drains }: { drains: boolean },
): Promise<void> {
  const addresses = [found.address, found.ipv6].filter((address) => address !== undefined);
  for (const source of workspace.traffic) await source.release?.(workspace, addresses, io);
  if (drains) {
    const staying = workspace.fleet.servers().filter((server) => {
      const machine = workspace.fleet.knownMachine(server);
      return !server.absent && isInService(workspace, server) && machine && findTarget(found, machine);
    });
    await Promise.all(staying.map((server) => awaitConnections(workspace, found, server, io)));
  }
  io.progress('deleting');
  await accountOf(workspace, { account }).change((balancers) => balancers.delete(found.name, TIMEOUT_MS));
}
