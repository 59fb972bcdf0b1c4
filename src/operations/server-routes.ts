import { toProvisioningError } from '../errors/error.js';
import type { Server } from '../settings/infra.js';
import { SshConfig } from '../ssh/config/lookup.js';
import { findRoute, type Route } from '../ssh/route.js';
import type { Run } from '../steps/run.js';

/** How each server is reached, for other tools. One that cannot be, such as a stopped one, is left out with a warning. */
export async function serverRoutes({ hosts, fleet, events }: Run, servers: Server[]): Promise<Map<Server, Route>> {
  const config = new SshConfig();
  const routes = new Map<Server, Route>();
  for (const server of servers.filter((each) => !fleet.failureOf(each))) {
    try {
      routes.set(server, await findRoute(config, await hosts.targets.of(server)));
    } catch (error) {
      events.warn(`left out: ${toProvisioningError(error).message}`);
    }
  }
  if ([...routes.values()].some(({ target }) => target.keyText !== undefined))
    events.warn('a key that is given as text is left out: add it to an agent with "ssh-add -"');
  return routes;
}
