// Reads `load_balancers`, and finds its mistakes.
import type { BalancerSettings } from '../../../schemas/source/balancer.js';
import type { Problems } from '../../base/errors/problems.js';
import { hostnamesOf, list } from '../../base/text/words.js';
import type { BalancerService, BalancerSpec } from '../../providers/balancers.js';
import { Deferred, isResolved } from '../references/deferred.js';
import { isTree, mapChildren, merge, positionOf, positionsOf } from '../yaml/tree.js';
import type { AccountDeclaration, Infra, InfraDraft, Server } from './infra.js';
import { chosenServers, isChoice } from './server-choice.js';

export interface LoadBalancer {
  name: string;
  account: AccountDeclaration;
  targets: Server[];
  services: BalancerService[];
  absent: boolean;
  /** `zone` and `plan` may still hold references. */
  settings: BalancerSettings;
}

export const balancerStepId = (name: string): string => `load_balancer/${name}`;

export function balancersOf({ balancers }: Infra, server: Server): LoadBalancer[] {
  return [...balancers.values()].filter(({ targets }) => targets.includes(server));
}

/** All but its zone and plan, which may be known only later. */
export function specOf({ name, services, settings }: LoadBalancer): BalancerSpec {
  return { name, services, isPublic: settings.public ?? true, protect: settings.protect ?? false };
}

export function addBalancers(infra: InfraDraft, problems: Problems): void {
  const written = infra.settings.load_balancers ?? {};
  for (const [name, settings] of Object.entries(written)) {
    const absent = settings.state === 'absent';
    const position = positionOf(written, name, 'key');
    const hasTargets = isChoice(settings.targets ?? {});
    if (!absent && (!hasTargets || !settings.services)) {
      const lacking = hasTargets ? 'services: [{ port: 443 }]' : 'targets: { servers: [web-*] }';
      problems.add('invalid_value', `the load balancer ${name} needs a key such as "${lacking}"`, { position });
    }
    const targets = absent || !hasTargets ? [] : chosenServers(infra, settings.targets ?? {}, problems);
    const account = accountOf(infra, settings, targets);
    if (!account) continue;
    const balancer = { name, account, targets, absent, settings, services: servicesOf(settings, problems) };
    infra.balancers.set(name, balancer);
    if (!absent && targets.length > 0) checkWithProvider(balancer, problems);
  }
  if (infra.balancers.size > 0) for (const server of infra.servers.values()) openFirewall(infra, server);
}

/** An absent balancer has no targets. It is looked for at every account, so any will do. */
function accountOf({ accounts }: Infra, settings: BalancerSettings, targets: Server[]): AccountDeclaration | undefined {
  if (settings.provider !== undefined) return accounts.get(settings.provider);
  return targets[0]?.account ?? [...accounts.values()][0];
}

function servicesOf({ services = [] }: BalancerSettings, problems: Problems): BalancerService[] {
  const valid = services.filter(({ port }) => port !== undefined);
  for (const service of valid) {
    const first = valid.find(({ port }) => port === service.port);
    if (first === service) continue;
    problems.add('duplicate', `two services have the port ${service.port}`, {
      position: positionOf(service, 'port'),
      related: positionsOf(first, 'port'),
    });
  }
  return valid
    .map(({ port, target_port: targetPort = port, health = {} }) => ({
      port,
      targetPort,
      health: { port: health.port ?? targetPort, ...(health.http !== undefined && { path: health.http }) },
    }))
    .sort((a, b) => a.port - b.port);
}

function checkWithProvider(balancer: LoadBalancer, problems: Problems): void {
  const { name, account, targets, settings } = balancer;
  const refuse = (key: string, message: string, hint?: string): void =>
    problems.add('invalid_value', message, { position: positionOf(settings, key in settings ? key : 'targets'), hint });
  const elsewhere = targets.filter((server) => server.account !== account);
  if (!account.type.traits.hasBalancers) {
    refuse('provider', `the provider ${account.typeName} has no load balancers`, 'The cluster `web` brings its own.');
  } else if (elsewhere.length > 0) {
    const message = `the load balancer ${name} is at ${account.name}, and cannot reach ${list(hostnamesOf(elsewhere), 3)}`;
    refuse('targets', message, 'A balancer reaches its targets through the private network of one account.');
  } else {
    const known = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);
    const spec = { ...specOf(balancer), zone: known(settings.zone), plan: known(settings.plan) };
    const settled = mapChildren(account.settings, (value) => (isResolved(value) ? value : undefined)) as object;
    for (const { key, message, hint } of account.type.checkBalancer?.(spec, settled) ?? []) refuse(key, message, hint);
  }
}

/**
 * Tells the server's packet filter of the balancers of its account, if that has a variable for them. Also of those that
 * do not choose it, since a server stays a target until others have taken its place.
 */
function openFirewall(infra: Infra, server: Server): void {
  const own = [...infra.balancers.values()].filter(({ account, absent }) => account === server.account && !absent);
  if (own.length === 0) return;
  for (const install of server.installs) {
    const { provides = [], vars = {} } = install.package?.manifest ?? {};
    if (!provides.includes('packet-filter') || !Object.hasOwn(vars, 'load_balancers')) continue;
    if (install.entry.vars !== undefined && !isTree(install.entry.vars)) {
      infra.warnings.push(
        `the vars of ${install.name} are one reference, so they must let load balancers in themselves`,
      );
      continue;
    }
    const balancers = own.map(({ name, services, settings }) => ({
      from: new Deferred([['load_balancers', name, 'sources']], () => positionOf(settings, 'targets')),
      ports: [...new Set(services.flatMap(({ targetPort, health }) => [targetPort, health.port]))],
    }));
    install.entry = merge(install.entry, { vars: { load_balancers: balancers } }) as typeof install.entry;
  }
}
