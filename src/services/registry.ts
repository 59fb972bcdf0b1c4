import type { ProvisioningError } from '../base/errors/error.js';
import type { Problems } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { asText } from '../config/references/deferred.js';
import {
  matcherOfAny,
  presentInstalls,
  requireServers,
  selectsAll,
  type Selectors,
} from '../config/settings/select.js';
import { installPlace } from '../remote/runner/place.js';
import type { InstallRecord } from '../remote/runner/record.js';
import type { Install } from '../config/settings/infra.js';
import { isInService, type Workspace } from '../hosts/workspace.js';

export interface Service {
  name: string;
  unit: string;
  port: number | null;
}

/** The selected services of one install, which share its health checks. */
export interface ServiceGroup {
  install: Install;
  services: Service[];
  /** Missing where it is not installed, or where its server was not asked or did not answer. */
  record: InstallRecord | undefined;
  failure: ProvisioningError | undefined;
}

/**
 * The services on the selected servers that have one of these names, or whose taskserv or cluster has. A record says
 * what really runs; where there is none, the manifest says what would.
 */
export async function findServices(
  workspace: Workspace,
  { args: names, selectors, problems }: { args: string[]; selectors: Selectors; problems: Problems },
): Promise<ServiceGroup[]> {
  const servers = requireServers(workspace.infra, selectors, problems);
  const { driver, fleet } = workspace;
  await driver.unlessOffline(() => fleet.observe());
  const groupOf = async (install: Install): Promise<ServiceGroup> => {
    const { server } = install;
    const host = workspace.hosts.of(server);
    const failure = isInService(workspace, server) ? await driver.unlessOffline(() => host.reach()) : undefined;
    const record = host.record(installPlace(install));
    return { install, record, failure, services: record ? recordedIn(record) : declaredBy(install) };
  };
  const all = (await Promise.all(presentInstalls(servers).map(groupOf))).filter(({ services }) => services.length > 0);

  const known = all.flatMap(({ install, services }) => [...services.map(({ name }) => name), install.name]);
  for (const name of names.filter((each) => !known.some(matcherOfAny([each])))) {
    problems.add('no_match', `no ${selectsAll(selectors) ? '' : 'selected '}server has a service "${name}"`, {
      hint: suggest(name, known) ?? 'A package names its services in package.yaml.',
    });
  }
  problems.throwIfAny();
  if (all.length === 0) workspace.events.warn('no package on these servers names a service');
  const isNamed = matcherOfAny(names);
  return all.flatMap((group) => {
    const services = group.services.filter(({ name }) => isNamed(name) || isNamed(group.install.name));
    return services.length > 0 ? [{ ...group, services }] : [];
  });
}

const recordedIn = ({ services }: InstallRecord): Service[] =>
  Object.entries(services ?? {}).map(([name, { unit, port = null }]) => ({ name, unit, port }));

export function declaredBy({ package: found, role }: Install): Service[] {
  return Object.entries(found?.manifest.services ?? {})
    .filter(([, { roles }]) => !Array.isArray(roles) || roles.includes(role))
    .map(([name, { unit, port }]) => ({ name, unit: asText(unit), port: typeof port === 'number' ? port : null }));
}
