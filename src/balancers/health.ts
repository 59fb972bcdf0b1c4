import { ProvisioningError } from '../base/errors/error.js';
import { firstErrorOf } from '../base/errors/problems.js';
import { hostnamesOf, list } from '../base/text/words.js';
import { balancerStepId, type LoadBalancer } from '../config/settings/balancers.js';
import type { Server } from '../config/settings/infra.js';
import type { Workspace } from '../hosts/workspace.js';
import { findTarget } from '../providers/balancers.js';

/** For `status`: what is wrong with the balancers that exist. What is still to be made is among its pending changes. */
export async function balancerTrouble(workspace: Workspace): Promise<{ step: string; error: ProvisioningError }[]> {
  const present = [...workspace.infra.balancers.values()].filter(({ absent }) => !absent);
  const found = present.map(async (declared) => {
    const error = await troubleOf(workspace, declared).catch(firstErrorOf);
    return error ? [{ step: balancerStepId(declared.name), error }] : [];
  });
  return (await Promise.all(found)).flat();
}

async function troubleOf({ fleet }: Workspace, declared: LoadBalancer): Promise<ProvisioningError | undefined> {
  const balancer = await fleet.balancerOf(declared);
  if (!balancer) return undefined;
  if (balancer.isUnfinished) return new ProvisioningError('unhealthy', 'it is not in service');
  if (balancer.targets.length === 0) return new ProvisioningError('unhealthy', 'it has no targets');
  const fails = (server: Server): boolean => {
    const machine = fleet.knownMachine(server);
    return !server.maintenance && machine !== undefined && findTarget(balancer, machine)?.isHealthy === false;
  };
  const failing = hostnamesOf(declared.targets.filter(fails));
  return failing.length > 0 ? new ProvisioningError('unhealthy', `its checks fail on ${list(failing, 3)}`) : undefined;
}
