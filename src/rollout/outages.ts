// Tells which changes take down something that no other server provides.
import { groupBy } from '../base/group.js';
import { oncePerObject } from '../base/memo.js';
import { list } from '../base/text/words.js';
import type { Infra, Install } from '../config/settings/infra.js';
import type { Disruption } from '../engine/disruption.js';

/** A sentence for the plan. Undefined where others carry on, or nothing is interrupted. */
export function describeOutage(infra: Infra, disruption: Disruption): string | undefined {
  const lone = interruptedBy(disruption).filter((install) => !install.absent && loneInstalls(infra).has(install));
  const [first] = lone;
  if (!first) return undefined;
  const { hostname } = first.server;
  const others = `no other server runs ${list(lone.map(nameWithRole))}`;
  if (disruption.type !== 'install') return `the change to ${hostname} means an outage, since ${others}`;
  return `updating ${first.name} on ${hostname} means an outage${disruption.drains ? '' : ' if it restarts'}, since ${others}`;
}

function interruptedBy(disruption: Disruption): Install[] {
  if (disruption.type === 'restart' || disruption.type === 'replace') return disruption.server.installs.filter(serves);
  if (disruption.type !== 'install' || !disruption.isUpdate) return [];
  const { install, server, drains } = disruption;
  if (drains)
    return server.installs.filter((each) => each === install || (each.package?.manifest.hooks?.drain && serves(each)));
  return install.package?.manifest.disruptive !== false && servicesOf(install).length > 0 ? [install] : [];
}

function servicesOf({ package: found, role }: Install): { port?: unknown }[] {
  const services = Object.values(found?.manifest.services ?? {});
  return services.filter(({ roles }) => !Array.isArray(roles) || roles.includes(role));
}

/** A service with no port, such as a firewall, is of use only to its own server. */
const serves = (install: Install): boolean =>
  install.package?.manifest.disruptive === true || servicesOf(install).some(({ port }) => port !== undefined);

const nameWithRole = ({ name, role, package: found }: Install): string =>
  (found?.manifest.roles?.length ?? 0) > 1 ? `${name} as ${role}` : name;

const loneInstalls = oncePerObject((infra: Infra): Set<Install> => {
  const present = [...infra.installs.values()].filter(({ absent }) => !absent);
  const groups = groupBy(present, ({ kind, name, role }) => `${kind} ${name} ${role}`);
  return new Set([...groups.values()].filter((group) => group.length === 1).flat());
});
