import { existsSync } from 'node:fs';
import type { InstallMode } from '../../schemas/source/definitions.js';
import type { Admission, Disruption } from '../engine/disruption.js';
import { joinReasons } from '../engine/driver.js';
import type { Io, Links, Preview, Unit } from '../engine/unit.js';
import type { Outcome } from '../engine/graph/step.js';
import type { Host } from '../hosts/host.js';
import { readKept } from '../hosts/kept.js';
import { isBlank, isStarting } from '../hosts/workspace.js';
import { isResolved, referencesIn } from '../config/references/deferred.js';
import { childOf } from '../config/yaml/tree.js';
import { identify } from '../render/digest.js';
import { keptOf } from '../render/environment.js';
import type { RenderedInstall } from '../render/renderer.js';
import { hasDamagedOutputs } from '../remote/runner/outputs.js';
import { hookPlace, installPlace, newSalt } from '../remote/runner/place.js';
import type { InstallRecord, Stored } from '../remote/runner/record.js';
import type { Session } from '../remote/runner/session.js';
import type { Install } from '../config/settings/infra.js';
import { variablesOf } from '../config/settings/variables.js';
import { list } from '../base/text/words.js';
import {
  decideInstall,
  describeCause,
  followsFromServer,
  isOnlyRenamed,
  type Entry,
  type InstallChange,
  type InstallFacts,
} from './decide.js';
import { templatesListServers } from './dependencies.js';
import type { Inspection } from './drift.js';
import {
  canResume,
  hasRunAll,
  refreshRecord,
  runInstall,
  takeOver,
  type JoinDetails,
  type Attempt,
} from './install.js';
import { revertUpdate } from './on-failure.js';
import { fetchFolderOf, type Packages } from './packages.js';
import type { Verifier } from './verifier.js';

/** What a cluster with a roster adds to the install of a member. */
export interface Membership {
  /** Undefined for a member in good standing. Throws if the server cannot be a member as the settings say. */
  entryOf(install: Install, record: InstallRecord | undefined): Entry | undefined;
  admission(install: Install): Admission;
  /** Throws if the server must not start or join the cluster now. */
  vet(install: Install, io: Io): Promise<void>;
  /** Starts the roster, or has a leader admit the server. `hasRun` says which admission needs no more scripts. */
  enter(install: Install, io: Io, hasRun: (admission: string) => boolean): Promise<JoinDetails>;
  noteJoined(install: Install): Promise<void>;
}

/** What a cluster with the hook before_rollout adds. */
export interface BeforeRollout {
  isDue(own: RenderedInstall): Promise<boolean>;
  /** Runs it if it is due, or waits for the step that runs it. */
  ensure(own: RenderedInstall, io: Io): Promise<void>;
  /** What it wrote to $PROVISIONING_OUTPUT for this release. Undefined if nothing, or if no server knows any more. */
  outputsFor(own: RenderedInstall): Promise<Record<string, string> | undefined>;
}

export interface InstallOptions {
  beforeRollout?: BeforeRollout;
  /** True for a second pass, which only drops the servers that have left from its lists. */
  isSecondPass?: boolean;
  membership?: Membership;
  /** What the offline check has rendered. */
  checked?: RenderedInstall;
  /** For a server that is being replaced: the mode in the record that goes with it. */
  formerMode?: InstallMode;
  /** For any other server: the hostnames of those that are new. The install takes only what follows from that. */
  onlyFollowing?: string[];
}

/** Undefined where a plan cannot look: it would have started the server, or replaced it in an earlier round. */
type Seen = (InstallFacts & Attempt & { inspection?: Inspection }) | undefined;

/** One package on one server. */
export function installUnit(packages: Packages, install: Install, links: Links, options: InstallOptions): Unit {
  return Object.assign(new InstallUnit(packages, install, options), links);
}

/** A class, so that the 100,000 installs of a large fleet share these methods. */
class InstallUnit implements Omit<Unit<Seen, InstallChange>, 'id'> {
  readonly library: string | undefined;
  private readonly host: Host;
  private readonly verifier: Verifier | undefined;

  constructor(
    private readonly packages: Packages,
    private readonly install: Install,
    private readonly options: InstallOptions,
  ) {
    this.library = install.package?.library;
    this.host = packages.workspace.hosts.of(install.server);
    this.verifier = options.isSecondPass || options.onlyFollowing ? undefined : packages.verifier;
  }

  check(): Outcome {
    const { packages, options } = this;
    const { unknown = [], note } = options.checked ?? {};
    if (options.checked) packages.copies.update(options.checked);
    const unchecked = unknown.length > 0 ? `not checked: what depends on ${list(unknown, 3)}` : undefined;
    return { action: 'unknown', status: 'planned', reason: joinReasons(unchecked, note) };
  }

  async observe(io: Io): Promise<Seen> {
    const { packages, install, options, host, verifier } = this;
    const { membership, onlyFollowing, beforeRollout, isSecondPass } = options;
    const { workspace } = packages;
    const { server } = install;
    const place = installPlace(install);
    const isEmpty = isBlank(workspace, server);
    const isRemade = isEmpty && onlyFollowing !== undefined;
    if (isRemade || isStarting(workspace, server)) return undefined;
    const read = (session: Session): { stored?: Stored; isUnmoved: boolean } => ({
      stored: session.stored(place),
      isUnmoved: session.folderOf(place) !== place,
    });
    const { stored, isUnmoved } = isEmpty ? { isUnmoved: false } : await host.use(io.access, read);
    const record = stored?.record;
    const named = onlyFollowing === undefined ? packages.namedMode(install) : install.mode;
    const mode = named ?? record?.mode ?? options.formerMode ?? 'library';
    const rendering = await packages.render(install, mode, { io, withoutLeaving: isSecondPass });
    const wanted = identify(rendering, record?.salt ?? newSalt());
    const inspection = record && verifier && (await verifier.driftOf(install, record));
    const isForced = (packages.isForced(install) && !isSecondPass) || inspection !== undefined;
    const attempt: Attempt = { rendering, record, wanted, isForced };
    const isRunning = host.lock.reattached.has(place) && record?.digest === wanted.digest && !record.removing;
    // What admit.sh handed over went with the run that was killed, so a newcomer with scripts left starts anew.
    const lostItsAdmission = membership && !record?.installed && !record?.failed && !hasRunAll(attempt);
    return {
      packageName: install.packageName,
      entry: membership?.entryOf(install, record),
      unknown: unknownIn(rendering),
      canTakeOver: isRunning && record.failed?.status !== 'cancelled' && !lostItsAdmission,
      hasDamagedOutputs: stored && hasDamagedOutputs(stored),
      lacksFetchedFiles: rendering.mode === 'getfile' && !existsSync(fetchFolderOf(workspace.infra, install)),
      allowsDowngrade: packages.options.allowDowngrade,
      inspection,
      drift: inspection?.drift,
      renamedFrom: isUnmoved ? install.entry.renamed_from : undefined,
      runsBeforeRollout: beforeRollout && record?.digest !== wanted.digest && (await beforeRollout.isDue(rendering)),
      ...attempt,
    };
  }

  decide(seen: Seen): InstallChange {
    const { onlyFollowing } = this.options;
    if (!seen && onlyFollowing !== undefined) return { action: 'none', causes: [] };
    if (!seen) return { action: 'unknown', causes: [{ type: 'serverStopped' }] };
    const change = decideInstall(seen);
    if (onlyFollowing === undefined || change.action === 'none' || seen.canTakeOver) return change;
    return this.followsFrom(seen, onlyFollowing) ? change : { ...change, isSkipped: true };
  }

  describe(change: InstallChange, seen: Seen): string | undefined {
    const { unknown = [], note } = seen?.rendering ?? {};
    const pending =
      unknown.length > 0 ? `${list(unknown, 2)} ${unknown.length === 1 ? 'is' : 'are'} not known yet` : undefined;
    const reason = joinReasons(...change.causes.map(describeCause), pending, note);
    if (!change.isSkipped) return reason;
    this.packages.workspace.events.warn(
      `${this.install.id} has another change pending (${reason}), and is left for "provisioning apply"`,
    );
    return describeCause({ type: 'otherChange' });
  }

  disrupts(change: InstallChange, seen: Seen): Disruption | undefined {
    const { packages, install, options } = this;
    const { server } = install;
    const { action, entry, causes } = change;
    if (!seen || isOnlyRenamed(change) || (action !== 'create' && action !== 'update')) return undefined;
    // An earlier run has taken down whatever its script needs.
    if (seen.canTakeOver) return { type: 'work', server, repairs: install };
    // Starting what has stopped takes nothing away, and members that need a quorum can only start together.
    const isStopped = seen.inspection?.failure && seen.drift?.some((each) => each.type === 'unit' && !each.isRunning);
    if (isStopped && causes.length === 1 && causes[0]?.type === 'drift')
      return { type: 'work', server, repairs: install };
    const listsServers = (): boolean =>
      install.kind === 'taskserv' && templatesListServers(packages.workspace.infra, install);
    const disruptive = install.package?.manifest.disruptive;
    const isUpdate = action === 'update';
    return {
      type: 'install',
      server,
      install,
      isUpdate,
      drains: isUpdate && disruptive === true,
      isHarmless: isUpdate && disruptive === false && this.followsFrom(seen, []),
      admission: entry && options.membership?.admission(install),
      introduces: (hostname) => listsServers() && this.followsFrom(seen, [hostname]),
    };
  }

  vet({ entry }: InstallChange, _seen: Seen, io: Io): Promise<void> | undefined {
    return entry && this.options.membership?.vet(this.install, io);
  }

  async preview({ action }: InstallChange, seen: Seen): Promise<Preview<InstallChange>> {
    if (!seen || action === 'none') return {};
    const { packages, install } = this;
    const { workspace } = packages;
    const { values } = workspace;
    const { server } = install;
    const place = installPlace(install);
    const { rendering, record } = seen;
    const { shown } = keptOf(rendering, values.secretsIn(rendering.vars));
    const sources = rendering.sources.map(({ source, files }) => [
      source,
      files.map(({ path, executable, hash }) => [path, executable, hash]),
    ]);
    const readsSecrets = referencesIn(variablesOf(install)).some(({ path }) => path[0] === 'secrets');
    const content = [shown, sources, record?.attempt, readsSecrets && values.secretsFingerprint()];
    if (!packages.options.diff) return { content };
    const before = record ? (await readKept(workspace, server, place, record)).shown : {};
    const now = keptOf({ ...rendering, folders: rendering.markedFolders() }, values.secretsIn(rendering.vars)).shown;
    const diffs = [(await import('../render/diff.js')).diffOf(before, now)];
    if (seen.inspection) {
      diffs.push(await (await import('./drift-diff.js')).diffOfDrift(workspace, server, place, seen.inspection));
    }
    return { content, diff: diffs.filter(Boolean).join('\n') };
  }

  prepare(change: InstallChange, seen: Seen, io: Io): Promise<void> | undefined {
    const runsScripts = change.action !== 'none' && !isOnlyRenamed(change);
    return seen && runsScripts ? this.options.beforeRollout?.ensure(seen.rendering, io) : undefined;
  }

  async apply(change: InstallChange, seen: Seen, io: Io): Promise<void> {
    const { packages, install, host, verifier } = this;
    const { membership, beforeRollout } = this.options;
    const { workspace } = packages;
    const { action, entry } = change;
    if (!seen) return;
    if (seen.renamedFrom !== undefined) await this.moveRecord(seen.rendering, io);
    host.lock.reattached.delete(installPlace(install));
    packages.copies.update(seen.rendering);
    if (action === 'none' || isOnlyRenamed(change)) return refreshRecord(workspace, seen, io);
    if (seen.canTakeOver && seen.record) {
      const isNewcomer = membership !== undefined && !seen.record.installed;
      await takeOver(workspace, seen, seen.record, io, { mayRetry: !isNewcomer });
      if (isNewcomer) await membership.noteJoined(install);
      return;
    }
    const hasRun = (admission: string): boolean => canResume(seen, admission) && hasRunAll(seen);
    const joining = entry && (await membership?.enter(install, io, hasRun));
    seen.rendering.rollout = await beforeRollout?.outputsFor(seen.rendering);
    await runInstall(packages, seen, joining, io);
    if (joining) await membership?.noteJoined(install);
    if (seen.inspection) await verifier?.confirmRepair(install, seen.inspection);
  }

  async revert(error: unknown, seen: Seen, io: Io): Promise<Error | undefined> {
    return seen?.record && revertUpdate(this.packages, this.install, seen.record, error, io);
  }

  private followsFrom(seen: InstallFacts, hostnames: string[]): boolean {
    return followsFromServer(seen, (name) => {
      const references = referencesIn(childOf(variablesOf(this.install), name));
      return references.some(({ path }) => path[0] === 'servers' && hostnames.includes(String(path[1])));
    });
  }

  private async moveRecord({ installedAs }: RenderedInstall, io: Io): Promise<void> {
    const { install } = this;
    const place = installPlace(install);
    await io.caughtUp();
    await this.host.use(io.access, async (session) => {
      await session.amend(place, { installedAs });
      await session.move(place);
      if (install.kind === 'cluster') await session.move(hookPlace(install.name));
    });
  }
}

function unknownIn({ unknown, vars, unknownFiles, addresses }: RenderedInstall): InstallFacts['unknown'] {
  if (unknown.length === 0 && addresses.known) return undefined;
  const variables = Object.keys(vars).filter((name) => !isResolved(vars[name]));
  return { variables, files: unknownFiles, address: !addresses.known };
}
