import { isDeepStrictEqual } from 'node:util';
import { Skip, type Outcome, type StepContext } from '../graph/step.js';
import { perform } from '../hosts/perform.js';
import { reboot } from '../hosts/reboot.js';
import { changedKeys } from '../render/digest.js';
import { installPlace } from '../runner/place.js';
import type { InstallRecord, Stored } from '../runner/record.js';
import type { Install } from '../settings/infra.js';
import { reaches } from '../settings/variables.js';
import { viewOf, type ClusterView } from './cluster-view.js';
import { awaitRecovery, awaitTurn, hostedClusters, taskservRollout, updateClaims } from './gates.js';
import { decide, followsFromReplacement, plannedOutcome, type Change } from './install-change.js';
import { canResume, descriptionOf, hasRunAll, installTask, unneededPaths } from './install-task.js';
import { readKept } from './kept.js';
import { founderOf, requireVirgin } from './membership/bootstrap.js';
import { departuresOf } from './membership/departures.js';
import { awaitTurnToJoin, enter, noteJoined, refuseRoleChange } from './membership/join.js';
import { requireOneCluster } from './membership/moves.js';
import { introducedBy } from './membership/newcomers.js';
import { sealOf, storedOf } from './outputs.js';
import { modeOf, renderNow } from './rendering.js';
import type { Run } from './run.js';
import { UNCHANGED } from './trivial.js';

/** Plans or makes one install. */
export class InstallStep {
  private readonly place: string;
  private readonly view: ClusterView | undefined;
  private hasSeized = false;

  constructor(
    private readonly run: Run,
    private readonly install: Install,
    private readonly context: StepContext,
  ) {
    const cluster = install.kind === 'cluster' ? run.infra.clusters.get(install.name) : undefined;
    this.place = installPlace(install);
    this.view = cluster && viewOf(run, cluster);
  }

  async plan(): Promise<Outcome> {
    const { run, install, view, context } = this;
    run.planned.set(install, 'unknown');
    if (run.fleet.machineOf(install.server)?.state === 'stopped' && !run.fresh.has(install.server)) {
      return {
        action: 'unknown',
        status: 'planned',
        reason: 'its server is stopped',
        library: install.package?.library,
      };
    }
    const change = await this.observe(await storedOf(run, install));
    run.planned.set(install, change.action);
    context.intend(change.action);
    if (view?.admits && founderOf(run, view) === install) await requireVirgin(run, view, install, context);
    return plannedOutcome(run, change);
  }

  async apply(): Promise<Outcome> {
    const { run, install } = this;
    try {
      return await this.converge();
    } finally {
      for (const { rollout } of hostedClusters(run, install.server)) rollout.introductions.delete(install.id);
    }
  }

  private async converge(): Promise<Outcome> {
    const { run, install, context } = this;
    const host = run.hosts.of(install.server);
    const need = { lock: true, patient: true, progress: (message: string) => context.progress(message) };
    for (;;) {
      const change = await this.observe(await host.use(need, (session) => session.stored(this.place)));
      const outcome = { action: change.action, reason: change.reason, library: install.package?.library };
      run.copies.update(change.rendering);
      if (
        host.reattached.delete(this.place) &&
        change.record?.digest === change.identity.digest &&
        !change.record.removing &&
        change.record.failed?.status !== 'cancelled'
      )
        return this.takeOver(change, change.record);
      if (change.action === 'none') return { ...(await this.leaveAlone(change)), ...outcome };
      const replaced = run.replacing?.server;
      if (replaced && replaced !== install.server && !followsFromReplacement(change, replaced.hostname)) {
        run.events.warn(
          `${install.id} has another change pending (${change.reason}), and is left for "provisioning apply"`,
        );
        return { action: change.action, status: 'skipped', reason: 'it has another change pending' };
      }
      context.intend(change.action);
      // The members' locks may show what another operator has done since the first look.
      if (await this.seizeClusters(change)) continue;
      await this.carryOut(change);
      return { ...outcome, status: 'changed' };
    }
  }

  private async observe(stored: Stored | undefined): Promise<Change> {
    const { run, install, context } = this;
    const record = stored?.record;
    try {
      const rendering = await renderNow(run, install, modeOf(run, install, record), { context });
      const joins = this.wayIn();
      if (this.view?.admits && record && joins === undefined) refuseRoleChange(install, record);
      return decide(run, rendering, stored, joins);
    } catch (error) {
      // The other members must not go on to a version that this one cannot follow.
      if (!(error instanceof Skip)) (this.view?.rollout ?? taskservRollout(run, install.name).rollout).fail(install.id);
      throw error;
    }
  }

  /** Undefined unless this is a newcomer to a cluster that admits its members. */
  private wayIn(): string | undefined {
    const { run, view, install } = this;
    if (!view?.admits) return undefined;
    // Whatever an earlier look found, this step has reached its server.
    view.unreached.delete(install.server);
    requireOneCluster(view, install.server);
    if (founderOf(run, view) === install) return 'starts the cluster';
    const isLeaving =
      run.phase === 'plan' && departuresOf(run, view).some(({ entry }) => entry.hostname === install.server.hostname);
    const staysMember = view.isMember(install.server) && !isLeaving && !(run.phase === 'plan' && founderOf(run, view));
    return staysMember ? undefined : 'joins the cluster';
  }

  private async leaveAlone({ rendering, record }: Change): Promise<Outcome> {
    const description = descriptionOf(rendering);
    const isCurrent = Object.entries(description).every(([key, value]) =>
      isDeepStrictEqual(JSON.parse(JSON.stringify(value)), record?.[key as keyof typeof description]),
    );
    const host = this.run.hosts.of(this.install.server);
    if (!isCurrent) await host.use({ lock: true }, (session) => session.amend(this.place, description));
    const stored = host.records?.get(this.place);
    if (stored && stored.outputs !== '' && !stored.record.seal) {
      // Its record is from before outputs were sealed.
      await readKept(this.run, this.install.server, this.place, stored.record);
      await host.use({ lock: true }, (session) => session.amend(this.place, { seal: sealOf(this.run, stored) }));
    }
    this.view?.rollout.awaited.delete(this.install.server.hostname);
    this.context.handOff(this.context.behind());
    return UNCHANGED;
  }

  /** True if it had to wait, so that the step should look again. */
  private async seizeClusters(change: Change): Promise<boolean> {
    const views = [
      ...hostedClusters(this.run, this.install.server),
      ...(this.view?.admits && change.action === 'create' ? [this.view] : []),
    ];
    if (this.hasSeized || views.length === 0) return false;
    await this.context.caughtUp();
    this.context.progress("taking the members' locks");
    await Promise.all(views.map((view) => view.seize()));
    return (this.hasSeized = true);
  }

  private async carryOut(change: Change): Promise<void> {
    const { run, install, context, view } = this;
    const { server } = install;
    const joining = view?.admits && change.action === 'create' ? view : undefined;
    const hosted = hostedClusters(run, server).filter((each) => each !== joining);
    const claims = change.action === 'update' ? await updateClaims(run, install) : [];
    const isGated = joining !== undefined || hosted.length + claims.length > 0;
    if (isGated) await context.caughtUp();
    await (joining
      ? awaitTurnToJoin(run, context, joining, install, hosted)
      : awaitTurn(run, context, server, hosted, claims, { excused: introducedBy(run, change, hosted) }));

    const hasRun = (admission: string): boolean => canResume(run, change, admission) && hasRunAll(change);
    const entrance = joining && (await enter(run, context, joining, install, hasRun));
    const task = installTask(run, change, entrance, await this.earlierSecrets(change));
    const host = run.hosts.of(server);
    await perform(task, {
      host,
      watcher: context,
      lane: isGated ? undefined : context,
      reboot: (boot) => reboot(run.fleet, host, boot, context),
    });
    const unneeded = unneededPaths(change, task);
    if (unneeded.length > 0) await host.discard(`rm -rf ${unneeded.join(' ')}`);
    await this.markAvailable(joining !== undefined);
    await awaitRecovery(
      run,
      context,
      server,
      hosted.filter((each) => each !== view),
    );
  }

  /** A log that is continued may hold what the attempt before was handed, and a rotation may print what it replaces. */
  private async earlierSecrets({ record, identity, rendering }: Change): Promise<string[]> {
    const { run, install } = this;
    if (!record) return [];
    if (Object.keys(record.parts.vars).some((name) => !reaches(install, name))) {
      // The server must keep no copy of a variable that its role no longer gets. This run still masks them all.
      await readKept(run, install.server, this.place, record);
      return [];
    }
    const isDone = record.state === 'done';
    const isSecret = (name: string): boolean => run.values.secretsIn(rendering.vars[name]).length > 0;
    if (isDone && !changedKeys(record.parts.vars, identity.parts.vars).some(isSecret)) return [];
    const { secrets, former = [] } = await readKept(run, install.server, this.place, record);
    return isDone ? secrets : [...secrets, ...former];
  }

  /** Goes on with the attempt whose script this run found still running, as if it had started that itself. */
  private async takeOver(change: Change, record: InstallRecord): Promise<Outcome> {
    const { run, install, context } = this;
    const action = record.installed ? 'update' : 'create';
    const host = run.hosts.of(install.server);
    context.intend(action);
    await context.caughtUp();
    await readKept(run, install.server, this.place, record);
    const task = {
      ...installTask(run, change, undefined, []),
      journal: record,
      home: { place: this.place, folder: record.folder },
    };
    // What admit.sh handed over went with the run that was killed, so a newcomer with scripts left starts them anew.
    const isNewcomer = this.view?.admits === true && !record.installed;
    if (isNewcomer && !hasRunAll(change) && !record.failed) return this.converge();
    await perform(isNewcomer ? { ...task, retries: 0 } : task, {
      host,
      watcher: context,
      reboot: (boot) => reboot(run.fleet, host, boot, context),
    });
    if (isNewcomer) await this.view?.seize();
    await this.markAvailable(isNewcomer);
    return {
      action,
      status: 'changed',
      reason: 'reattached to the script of an earlier run',
      library: install.package?.library,
    };
  }

  private async markAvailable(hasJoined: boolean): Promise<void> {
    const { view, install } = this;
    if (view && hasJoined) await noteJoined(view, install);
    view?.rollout.down.delete(install.server.hostname);
    view?.rollout.awaited.delete(install.server.hostname);
  }
}
