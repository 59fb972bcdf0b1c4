import type { Outcome, Step } from '../graph/step.js';
import { serverStepId, type Server } from '../settings/infra.js';

export const UNCHANGED: Outcome = { action: 'none', status: 'unchanged' };

export const IN_MAINTENANCE: Outcome = { action: 'none', status: 'skipped', reason: 'the server is in maintenance' };

/** How a server's own step is named in the graph and in reports. */
export const aboutServer = ({ hostname }: Server): Pick<Step, 'id'> & { info: NonNullable<Step['info']> } => ({
  id: serverStepId(hostname),
  info: { kind: 'server', name: hostname, server: hostname },
});

export const leftInMaintenance = (servers: Server[]): Step[] =>
  servers
    .filter(({ maintenance }) => maintenance)
    .map((server) => ({ ...aboutServer(server), run: () => IN_MAINTENANCE }));
