// The hook before_rollout. The first member's step to change anything starts it. The server that runs it records the
// files and variables that it ran for, so that it does not run twice for one release.
import type { Install } from '../config/settings/infra.js';
import { Skip } from '../engine/graph/step.js';
import type { Io } from '../engine/unit.js';
import { toProvisioningError } from '../base/errors/error.js';
import { newRecord } from '../hosts/job.js';
import { isBlank } from '../hosts/workspace.js';
import { runAction } from '../packages/action.js';
import type { BeforeRollout } from '../packages/install-unit.js';
import { changedParts } from '../packages/releases.js';
import { parseOutputs } from '../remote/runner/outputs.js';
import { hookPlace, newSalt } from '../remote/runner/place.js';
import { isInstalled, isRanKey, type InstallRecord, type JobRecord, type Stored } from '../remote/runner/record.js';
import { releaseHash } from '../render/digest.js';
import { findScript } from '../render/folders.js';
import type { RenderedInstall } from '../render/renderer.js';
import type { ClusterState } from './cluster-state.js';
import { onLeader } from './leader.js';

interface HookRecord extends JobRecord {
  at: number;
  salt: string;
  /** Of the members' files and variables. */
  hashes: string[];
}

/** Undefined for a cluster without that hook. */
export function beforeRolloutOf(state: ClusterState): BeforeRollout | undefined {
  const { workspace, packages, cluster } = state;
  const path = cluster.package?.manifest.hooks?.before_rollout;
  if (path === undefined) return undefined;
  const place = hookPlace(cluster.name);
  let renderings: Promise<RenderedInstall[]> | undefined;
  let running: { id: string; ended: Promise<void> } | undefined;

  const renderMembers = async (): Promise<RenderedInstall[]> => {
    const render = (member: Install): Promise<RenderedInstall | undefined> =>
      packages.renderAhead(member, state.storedOn(member.server)?.record);
    return (await Promise.all(cluster.members.map(render))).filter((each) => each !== undefined);
  };

  /** A script that has succeeded counts, even if its run was killed before it saw that. */
  const lastFinished = (): Stored<HookRecord> | undefined => {
    const held = state.entries.filter(({ server }) => !isBlank(workspace, server));
    const all = held.flatMap(
      ({ server }) => (workspace.hosts.of(server).records?.get(place) as Stored<JobRecord> | undefined) ?? [],
    );
    const finished = all.filter(({ record }) => Object.keys(record).some(isRanKey));
    return (finished as Stored<HookRecord>[]).sort((a, b) => b.record.at - a.record.at)[0];
  };

  const hasRunFor = (rendering: RenderedInstall, last: HookRecord | undefined): boolean =>
    last?.hashes?.includes(releaseHash(rendering, last.salt)) === true;

  /** A member's record, if it has this very release installed. */
  const recordAt = (rendering: RenderedInstall): InstallRecord | undefined => {
    const record = state.storedOn(rendering.install.server)?.record;
    return record && isInstalled(record) && changedParts(record, rendering).length === 0 ? record : undefined;
  };

  const isDue = async (own: RenderedInstall): Promise<boolean> => {
    await state.read();
    const last = lastFinished()?.record;
    const isNew = (rendering: RenderedInstall): boolean => !hasRunFor(rendering, last);
    if (!state.entries.some(({ server }) => isInstalled(state.storedOn(server)?.record))) return isNew(own);
    return [own, ...(await (renderings ??= renderMembers()))].some((rendering) => {
      const record = state.storedOn(rendering.install.server)?.record;
      return record && isInstalled(record) && isNew(rendering) && changedParts(record, rendering).length > 0;
    });
  };

  /** A member of the first role, and a healthy one if there is any. */
  const chooseMember = (own: RenderedInstall, all: RenderedInstall[]): RenderedInstall => {
    const installed = all.filter(({ install }) => isInstalled(state.storedOn(install.server)?.record));
    // A newcomer does not know what the members run, such as the digest behind a tag.
    const isOwnInstalled = installed.some(({ install }) => install === own.install);
    const firstRole = (isOwnInstalled ? [own, ...installed] : [...installed, own]).filter(
      ({ install }) => install.role === cluster.members[0]?.role,
    );
    return firstRole.find(({ install }) => !state.budget.down.has(install.server.hostname)) ?? firstRole[0] ?? own;
  };

  const run = async (own: RenderedInstall, io: Io): Promise<void> => {
    const all = await renderMembers();
    const member = chooseMember(own, all);
    const script = findScript(member.folders, path);
    if (!script) return;
    const salt = newSalt();
    const hashes = new Set([own, ...all].map((rendering) => releaseHash(rendering, salt)));
    await workspace.hosts.of(member.install.server).use({ lock: true }, (session) => session.move(place));
    const record: HookRecord = { ...newRecord(), at: Date.now(), salt, hashes: [...hashes] };
    await runAction(workspace, member, script, onLeader(io, member), { keeps: { place, record } }).catch(
      (error: unknown) => {
        const failure = toProvisioningError(error);
        if (io.signal.aborted) throw error;
        throw failure.with({ message: `before_rollout failed, so no member has changed: ${failure.message}` });
      },
    );
  };

  return {
    isDue: async (own) => !running && isDue(own),
    async ensure(own, io) {
      await io.caughtUp();
      // The members' locks keep out another operator, and wait for a hook that a killed run has left going.
      await state.assess();
      if (!running && (await isDue(own))) running ??= { id: io.id, ended: run(own, io) };
      await running?.ended.catch((error: unknown) => {
        throw running?.id === io.id || io.signal.aborted ? error : new Skip(running?.id ?? '');
      });
    },
    async outputsFor(own) {
      // A repair keeps what its server has. The members' records serve once the hook's server has gone.
      const installed = recordAt(own);
      if (installed) return installed.rollout;
      const all = [own, ...(await (renderings ??= renderMembers()))];
      const last = lastFinished();
      if (!last || !all.some((rendering) => hasRunFor(rendering, last.record)))
        return all.map((rendering) => recordAt(rendering)?.rollout).find(Boolean);
      return last.outputs === '' ? undefined : Object.fromEntries(parseOutputs(last.outputs).values);
    },
  };
}
