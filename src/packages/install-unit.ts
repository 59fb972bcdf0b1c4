import { existsSync } from 'node:fs';
import type { InstallMode } from '../../schemas/source/definitions.js';
import type { Admission, Disruption } from '../engine/disruption.js';
import { joinReasons } from '../engine/driver.js';
import type { Io, Links, Preview, Unit } from '../engine/unit.js';
import type { Outcome } from '../engine/graph/step.js';
import { readKept } from '../hosts/kept.js';
import { isBlank, isStarting } from '../hosts/workspace.js';
import { isResolved, referencesIn } from '../config/references/deferred.js';
import { childOf } from '../config/yaml/tree.js';
import { identify } from '../render/digest.js';
import { keptOf } from '../render/environment.js';
import type { RenderedInstall } from '../render/renderer.js';
import { hasDamagedOutputs } from '../remote/runner/outputs.js';
import { installPlace, randomId } from '../remote/runner/place.js';
import type { InstallRecord } from '../remote/runner/record.js';
import type { Install } from '../config/settings/infra.js';
import { variablesOf } from '../config/settings/variables.js';
import { list } from '../base/text/words.js';
import {
  decideInstall,
  describeCause,
  followsFromServer,
  type Entry,
  type InstallChange,
  type InstallFacts,
} from './decide.js';
import { templatesListServers } from './dependencies.js';
import {
  canResume,
  hasRunAll,
  refreshRecord,
  runInstall,
  takeOver,
  type JoinDetails,
  type Attempt,
} from './install.js';
import { fetchFolderOf, type Packages } from './packages.js';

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

export interface InstallOptions {
  membership?: Membership;
  /** What the offline check has rendered. */
  checked?: RenderedInstall;
  /** For a server that is being replaced: the mode in the record that goes with it. */
  formerMode?: InstallMode;
  /** For any other server: the hostnames of those that are new. The install takes only what follows from that. */
  onlyFollowing?: string[];
}

/** Undefined where a plan cannot look: it would have started the server, or replaced it in an earlier round. */
type Seen = (InstallFacts & Attempt) | undefined;

/** One package on one server. */
export function installUnit(
  packages: Packages,
  install: Install,
  links: Links,
  options: InstallOptions,
): Unit<Seen, InstallChange> {
  const { workspace } = packages;
  const { membership, onlyFollowing } = options;
  const { server } = install;
  const host = workspace.hosts.of(server);
  const place = installPlace(install);

  const followsFrom = (seen: InstallFacts, hostnames: string[]): boolean =>
    followsFromServer(seen, (name) => {
      const references = referencesIn(childOf(variablesOf(install), name));
      return references.some(({ path }) => path[0] === 'servers' && hostnames.includes(String(path[1])));
    });

  return {
    ...links,
    library: install.package?.library,

    check(): Outcome {
      const { unknown = [], note } = options.checked ?? {};
      if (options.checked) packages.copies.update(options.checked);
      const unchecked = unknown.length > 0 ? `not checked: what depends on ${list(unknown, 3)}` : undefined;
      return { action: 'unknown', status: 'planned', reason: joinReasons(unchecked, note) };
    },

    async observe(io): Promise<Seen> {
      const isEmpty = isBlank(workspace, server);
      const isRemade = isEmpty && onlyFollowing !== undefined;
      if (isRemade || isStarting(workspace, server)) return undefined;
      const stored = isEmpty ? undefined : await host.use(io.access, (session) => session.stored(place));
      const record = stored?.record;
      const named = onlyFollowing === undefined ? packages.namedMode(install) : install.mode;
      const mode = named ?? record?.mode ?? options.formerMode ?? 'library';
      const rendering = await packages.render(install, mode, { io });
      const wanted = identify(rendering, record?.salt ?? randomId() + randomId() + randomId());
      const attempt: Attempt = { rendering, record, wanted, isForced: packages.isForced(install) };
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
        ...attempt,
      };
    },

    decide(seen): InstallChange {
      if (!seen && onlyFollowing !== undefined) return { action: 'none', causes: [] };
      if (!seen) return { action: 'unknown', causes: [{ type: 'serverStopped' }] };
      const change = decideInstall(seen);
      if (onlyFollowing === undefined || change.action === 'none' || seen.canTakeOver) return change;
      return followsFrom(seen, onlyFollowing) ? change : { ...change, isSkipped: true };
    },

    describe(change, seen): string | undefined {
      const { unknown = [], note } = seen?.rendering ?? {};
      const pending =
        unknown.length > 0 ? `${list(unknown, 2)} ${unknown.length === 1 ? 'is' : 'are'} not known yet` : undefined;
      const reason = joinReasons(...change.causes.map(describeCause), pending, note);
      if (!change.isSkipped) return reason;
      workspace.events.warn(
        `${install.id} has another change pending (${reason}), and is left for "provisioning apply"`,
      );
      return describeCause({ type: 'otherChange' });
    },

    disrupts({ action, entry }, seen): Disruption | undefined {
      if (!seen || seen.canTakeOver || (action !== 'create' && action !== 'update')) return undefined;
      const listsServers = (): boolean => install.kind === 'taskserv' && templatesListServers(workspace.infra, install);
      return {
        type: 'install',
        server,
        install,
        isUpdate: action === 'update',
        admission: entry && membership?.admission(install),
        introduces: (hostname) => listsServers() && followsFrom(seen, [hostname]),
      };
    },

    vet: ({ entry }, _seen, io) => entry && membership?.vet(install, io),

    async preview({ action }, seen): Promise<Preview<InstallChange>> {
      if (!seen || action === 'none') return {};
      const { values } = workspace;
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
      return { content, diff: (await import('../render/diff.js')).diffOf(before, now) };
    },

    async apply({ action, entry }, seen, io): Promise<void> {
      if (!seen) return;
      host.lock.reattached.delete(place);
      packages.copies.update(seen.rendering);
      if (action === 'none') return refreshRecord(workspace, seen, io);
      if (seen.canTakeOver && seen.record) {
        const isNewcomer = membership !== undefined && !seen.record.installed;
        await takeOver(workspace, seen, seen.record, io, { mayRetry: !isNewcomer });
        if (isNewcomer) await membership.noteJoined(install);
        return;
      }
      const hasRun = (admission: string): boolean => canResume(seen, admission) && hasRunAll(seen);
      const joining = entry && (await membership?.enter(install, io, hasRun));
      await runInstall(workspace, seen, joining, io);
      if (joining) await membership?.noteJoined(install);
    },
  };
}

function unknownIn({ unknown, vars, unknownFiles, addresses }: RenderedInstall): InstallFacts['unknown'] {
  if (unknown.length === 0 && addresses.known) return undefined;
  const variables = Object.keys(vars).filter((name) => !isResolved(vars[name]));
  return { variables, files: unknownFiles, address: !addresses.known };
}
