import { posix } from 'node:path';
import { serverStepId, type Server } from '../config/settings/infra.js';
import { UNCHANGED } from '../engine/simple-units.js';
import type { Unit } from '../engine/unit.js';
import { isBlank, isStarting, type Workspace } from '../hosts/workspace.js';
import * as requests from '../remote/runner/requests.js';

/** Moves a renamed server's records to its new hostname. Until then they are used where they are. */
export function moveRecordsUnit(workspace: Workspace, server: Server): Unit<boolean> {
  const { hostname } = server;
  const host = workspace.hosts.of(server);
  return {
    id: `rename/${hostname}`,
    info: { kind: 'rename', name: hostname, server: hostname, quiet: true },
    needs: [serverStepId(hostname)],
    check: () => UNCHANGED,
    observe(io) {
      if (isBlank(workspace, server) || isStarting(workspace, server)) return false;
      return host.use(io.access, ({ folders }) => posix.basename(folders.home) !== hostname);
    },
    decide: (isDue) => ({ action: isDue ? 'update' : 'none' }),
    describe: () => `takes over the records of ${server.renamedFrom}`,
    async apply(_change, isDue, io) {
      if (!isDue) return;
      await host.use(io.access, (session) => session.change(requests.moveHome(hostname)));
      await host.disconnect();
      await host.connect(io.access);
    },
  };
}
