// Finishes the job on a server that an earlier run has left drained.
import { serverStepId, type Server } from '../config/settings/infra.js';
import { presentInstalls } from '../config/settings/select.js';
import { UNCHANGED } from '../engine/simple-units.js';
import type { Unit } from '../engine/unit.js';
import { findUndrainBlocker, isDrained, undrain } from '../hosts/drain.js';
import { failOrWarn } from '../hosts/health.js';
import { isBlank, isStarting, type Workspace } from '../hosts/workspace.js';

const mayBeDrained = ({ installs }: Server): boolean =>
  installs.some(({ package: found }) => found?.manifest.hooks?.drain ?? found?.manifest.hooks?.undrain);

/** The units on one server, which go in this order, between two that finish a drain. */
export function betweenUndrains(workspace: Workspace, server: Server, units: Unit[]): Unit[] {
  if (server.maintenance || !mayBeDrained(server)) return units;
  const early = earlyUndrainUnit(workspace, server);
  const [first] = units;
  if (first) first.after = [...(first.after ?? []), early.id];
  return [
    early,
    ...units,
    lateUndrainUnit(
      workspace,
      server,
      units.map(({ id }) => id),
    ),
  ];
}

/** Goes before the server's installs, and undrains it if it is healthy already. Its clusters can then spare another. */
function earlyUndrainUnit(workspace: Workspace, server: Server): Unit<{ isDue: boolean; wasStarted: boolean }> {
  const { hostname } = server;
  const { upstream } = workspace.driver;
  return {
    id: `undrain/${hostname}`,
    info: { kind: 'undrain', name: hostname, server: hostname, quiet: true },
    needs: [serverStepId(hostname)],
    check: () => UNCHANGED,
    async observe() {
      const wasStarted = upstream.wasChanged(serverStepId(hostname));
      if (isBlank(workspace, server) || isStarting(workspace, server) || !isDrained(workspace, server))
        return { isDue: false, wasStarted };
      return { isDue: !(await findUndrainBlocker(workspace, server, { wait: false })), wasStarted };
    },
    // Where the server's own step has just started it, undraining is part of that change.
    decide: ({ isDue, wasStarted }) => ({ action: isDue && !wasStarted ? 'update' : 'none' }),
    describe: () => 'an earlier run has left it drained',
    async apply(_change, { isDue }, io) {
      if (isDue) await undrain(workspace, server, io, { wait: false });
    },
  };
}

/**
 * Goes after these installs, which may have repaired it. If the server has to stay drained, that fails a command that
 * covers all of its packages. Any other only warns.
 */
function lateUndrainUnit(workspace: Workspace, server: Server, installs: string[]): Unit<undefined> {
  const { hostname } = server;
  const coversAll = presentInstalls([server]).every(({ id }) => installs.includes(id));
  const hint = '"provisioning apply --verify" repairs what has drifted.';
  return {
    id: `undrain/${hostname}/again`,
    info: { kind: 'undrain', name: hostname, server: hostname, quiet: true },
    needs: [`undrain/${hostname}`, ...installs],
    check: () => UNCHANGED,
    async observe(io) {
      if (!coversAll || workspace.driver.upstream.hasPending(hostname) || !isDrained(workspace, server))
        return undefined;
      const blocker = await findUndrainBlocker(workspace, server, { wait: io.access.waits, progress: io.progress });
      if (blocker) failOrWarn(workspace, server, blocker.with({ hint }));
      return undefined;
    },
    decide: () => ({ action: 'none' }),
    async apply(_change, _seen, io) {
      const blocker = await undrain(workspace, server, io, { wait: coversAll });
      if (blocker && coversAll) throw blocker.with({ hint });
      if (blocker) workspace.events.warn(blocker.message);
    },
  };
}
