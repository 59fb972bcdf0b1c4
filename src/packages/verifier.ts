import { groupBy } from '../base/group.js';
import { list } from '../base/text/words.js';
import type { Install } from '../config/settings/infra.js';
import { readingUnit } from '../engine/simple-units.js';
import type { Unit } from '../engine/unit.js';
import { isInService, type Workspace } from '../hosts/workspace.js';
import { installPlace } from '../remote/runner/place.js';
import type { InstallRecord } from '../remote/runner/record.js';
import { compareWatched, describeFinding } from '../remote/runner/survey.js';
import { inspect, type Inspection } from './drift.js';

/** The drift that a run with --verify has found. */
export class Verifier {
  private readonly found = new Map<Install, Inspection>();

  constructor(private readonly workspace: Workspace) {}

  /** Looks at all servers. It goes before the other units, whose changes could pass for drift. */
  unit(installs: Iterable<Install>): Unit {
    const { workspace } = this;
    return readingUnit({ id: 'verify' }, (io) =>
      // A server that cannot be asked now is asked again by its own steps, which then report why.
      Promise.allSettled(
        [...groupBy(installs, ({ server }) => server)].map(async ([server, own]) => {
          if (!isInService(workspace, server)) return;
          await workspace.hosts.of(server).connect({ ...io.access, waits: false });
          const inspections = await inspect(workspace, server, own.map(installPlace));
          for (const install of own) {
            const inspection = inspections.get(installPlace(install));
            if (inspection) this.found.set(install, inspection);
          }
        }),
      ),
    );
  }

  /** Undefined where the install has not drifted. */
  async driftOf(install: Install, record: InstallRecord): Promise<Inspection | undefined> {
    const { upstream } = this.workspace.driver;
    let inspection = this.found.get(install);
    const isStale = inspection !== undefined && inspection.attempt !== record.attempt;
    // Another step may have repaired it by now, as when an app's database has been started.
    const mayBeRepaired = Boolean(inspection?.drift.length) && upstream.hasChanged();
    if (!inspection || isStale || mayBeRepaired) inspection = await this.lookAgain(install);
    return inspection?.drift.length ? inspection : undefined;
  }

  /** Warns of what a repair has left as it was. That has been recorded, and is no drift from now on. */
  async confirmRepair(install: Install, before: Inspection): Promise<void> {
    const watched = before.drift.filter(({ type }) => type !== 'check');
    const after = watched.length > 0 ? await this.lookAgain(install) : undefined;
    if (!after) return;
    const remaining = new Set(
      [...compareWatched(before.survey.was, after.survey.now), ...after.drift].map(describeFinding),
    );
    const touched = new Set(compareWatched(before.survey.now, after.survey.now).map(({ name }) => name));
    const left = watched
      .filter(({ name }) => !touched.has(name))
      .map(describeFinding)
      .filter((each) => remaining.has(each));
    if (left.length > 0)
      this.workspace.events.warn(
        `the scripts of ${install.id} left this as it was, so it now counts as wanted: ${list(left)}`,
      );
  }

  private async lookAgain(install: Install): Promise<Inspection | undefined> {
    const place = installPlace(install);
    const inspection = (await inspect(this.workspace, install.server, [place])).get(place);
    if (inspection) this.found.set(install, inspection);
    return inspection;
  }
}
