import { list } from '../base/text/words.js';
import { serverStepId, type Server } from '../config/settings/infra.js';
import { presentInstalls } from '../config/settings/select.js';
import { Skip } from '../engine/graph/step.js';
import { UNCHANGED } from '../engine/simple-units.js';
import type { Change, Unit } from '../engine/unit.js';
import { missingTraffic, startTraffic, trafficStepId } from '../hosts/traffic.js';
import { isBlank, type Workspace } from '../hosts/workspace.js';
import { installPlace } from '../remote/runner/place.js';

/** Sends clients to the server once the units `earlier` have made it ready. Empty if nothing should lead to it. */
export function trafficUnits(workspace: Workspace, server: Server, earlier: Unit[]): Unit[] {
  const { hostname } = server;
  const steps = workspace.traffic.flatMap((source) => source.stepsOf(workspace, server));
  if (server.maintenance || steps.length === 0) return [];
  const ids = earlier.map(({ id }) => id);
  const others = presentInstalls([server]).filter(({ id, standsAlone }) => !standsAlone && !ids.includes(id));

  const unit: Unit<string[], Change & { missing: string[] }> = {
    id: trafficStepId(hostname),
    info: { kind: 'traffic', name: hostname, server: hostname, quiet: true },
    needs: [serverStepId(hostname)],
    // It is skipped after a failure only if there is something to do, so that one failure is not reported twice.
    after: [...steps, ...ids],
    check: () => UNCHANGED,
    async observe(io) {
      const isDone = (place: string): boolean => workspace.hosts.of(server).record(place)?.state === 'done';
      // A command that leaves packages to a later one leaves this to it too.
      const lacksOthers = others.length > 0 && (isBlank(workspace, server) || !others.map(installPlace).every(isDone));
      const missing = lacksOthers ? [] : await missingTraffic(workspace, server);
      const cause = ids.map((id) => io.failureOf(id)).find((id) => id !== undefined);
      if (missing.length > 0 && cause !== undefined) throw new Skip(cause);
      return missing;
    },
    decide: (missing) => ({ action: missing.length > 0 ? 'update' : 'none', missing }),
    describe: ({ missing }) => (missing.length > 0 ? `it joins ${list(missing)}` : undefined),
    async apply({ action }, _missing, io) {
      const blocker = action === 'none' ? undefined : await startTraffic(workspace, server, io, { wait: true });
      if (blocker) throw blocker.with({ hint: '"provisioning apply --verify" repairs what has drifted.' });
    },
  };
  return [unit];
}
