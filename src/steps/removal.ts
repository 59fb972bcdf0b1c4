import { ProvisioningError } from '../errors/error.js';
import { orderByNeeds } from '../graph/order.js';
import type { Outcome, Step, StepContext } from '../graph/step.js';
import { runningTimeoutOf } from '../hosts/host.js';
import type { Machine } from '../providers/provider.js';
import type { InstallRecord } from '../runner/record.js';
import { installId, serverStepId, type Server } from '../settings/infra.js';
import { allEdgesOf, dependenciesOf } from './dependencies.js';
import { pacingClaims } from './gates.js';
import { evictionId, type Departure } from './membership/departures.js';
import { evictionSteps } from './membership/evict.js';
import type { Run } from './run.js';
import { UNCHANGED } from './trivial.js';
import { uninstall, type Removal } from './uninstall.js';

interface Deletion {
  server: Server;
  reason: string | undefined;
}

export interface Removals {
  departures: Departure[];
  packages: Removal[];
  servers: Deletion[];
}

/** An orphan may share its hostname with a server that has moved to another account. */
function nameOf(run: Run, server: Server): string {
  return server.orphan && run.infra.servers.has(server.hostname)
    ? `${server.hostname}@${server.account.name}`
    : server.hostname;
}

export const removalId = (run: Run, { kind, name, server }: Removal): string =>
  installId(kind, name, nameOf(run, server));

/** Evicts, uninstalls, then deletes: the reverse of the order in which it all was made. */
export function removalSteps(run: Run, { departures, packages, servers }: Removals): Step[] {
  const evictionsOf = (server: Server, cluster?: string): string[] =>
    departures
      .filter(
        ({ entry, view }) => entry.hostname === server.hostname && (cluster ?? view.cluster.name) === view.cluster.name,
      )
      .map(evictionId);
  const leaving = new Map<Server, Set<string>>();
  for (const { server, place } of packages) leaving.set(server, (leaving.get(server) ?? new Set<string>()).add(place));
  const lastOn = new Map<Server, string>();
  const uninstalls = inReverse(run, packages).map(({ id, needs, removal }): Step => {
    if (!removal) return { id, needs, run: () => UNCHANGED };
    const { server, kind, name } = removal;
    const before = lastOn.get(server);
    lastOn.set(server, id);
    return {
      id,
      info: { kind, name, server: server.hostname },
      needs: [
        ...needs,
        ...(before === undefined ? [] : [before]),
        ...evictionsOf(server, kind === 'cluster' ? name : undefined),
      ],
      loss: { text: `uninstall the ${kind} ${name} from ${server.hostname}` },
      target: run.hosts.of(server).records?.get(removal.place)?.record.attempt,
      run: (context) => uninstall(run, removal, leaving.get(server) ?? new Set(), context),
    };
  });
  const lastIds = [...lastOn.values(), ...departures.map(evictionId)];
  const deletions = servers.map(({ server, reason }): Step => {
    const { hostname } = server;
    const behind = servers
      .map((each) => each.server)
      .filter((other) => other !== server && bastionOf(other) === hostname);
    const isBastion = [...run.infra.servers.values()].some(
      (other) => other !== server && bastionOf(other) === hostname,
    );
    return {
      id: serverStepId(nameOf(run, server)),
      info: { kind: 'server', name: hostname, server: hostname },
      needs: [
        lastOn.get(server) ?? [],
        evictionsOf(server),
        isBastion ? lastIds : [],
        behind.map((other) => serverStepId(nameOf(run, other))),
      ].flat(),
      loss: {
        text: `delete the server ${hostname}${run.options.deleteVolumes ? ` with its volumes${volumesOf(run, server)}` : ''}`,
        isData: true,
      },
      target: [machineIfKnown(run, server)?.id, run.options.deleteVolumes ? volumesOf(run, server) : ''],
      run: (context) => deleteServer(run, server, reason, context),
    };
  });
  return [...evictionSteps(run, departures), ...uninstalls, ...deletions];
}

const machineIfKnown = (run: Run, server: Server): Machine | undefined =>
  run.phase === 'check' || run.fleet.failureOf(server) ? undefined : run.fleet.machineOf(server);

/** The names of a server's volumes in brackets, or nothing if it has none. */
export function volumesOf(run: Run, server: Server): string {
  const names = machineIfKnown(run, server)?.volumes?.map(({ name }) => name) ?? [];
  return names.length > 0 ? ` (${names.join(', ')})` : '';
}

/** The installs that cannot be made while this one is still there. */
export function rivalsOf({ server, kind, install }: Removal): string[] {
  const names = kind === 'taskserv' && install ? [install.name, ...(install.package?.manifest.provides ?? [])] : [];
  const excludes = install?.package?.manifest.conflicts ?? [];
  return server.installs
    .filter(({ absent, name, package: found }) => {
      const { conflicts = [], provides = [] } = found?.manifest ?? {};
      return (
        !absent &&
        (conflicts.some((each) => names.includes(each)) || [name, ...provides].some((each) => excludes.includes(each)))
      );
    })
    .map(({ id }) => id);
}

const bastionOf = ({ settings }: Server): unknown => (settings.ssh as { bastion?: unknown } | undefined)?.bastion;

/** The removals, each after those that depended on it, with the points that join them. */
function inReverse(run: Run, packages: Removal[]): { id: string; needs: string[]; removal: Removal | undefined }[] {
  const recordOf = ({ server, place }: Removal): InstallRecord | undefined =>
    run.hosts.of(server).records?.get(place)?.record;
  // One that makes room for an install goes first, since those behind it may have to wait for that install.
  const makesRoom = new Set(packages.filter((removal) => rivalsOf(removal).length > 0));
  const newestFirst = packages
    .toReversed()
    .sort(
      (a, b) =>
        Number(makesRoom.has(b)) - Number(makesRoom.has(a)) ||
        Number(b.kind === 'cluster') - Number(a.kind === 'cluster') ||
        (recordOf(b)?.since ?? 0) - (recordOf(a)?.since ?? 0),
    );
  const removals = new Map(newestFirst.map((removal) => [removalId(run, removal), removal]));
  const dependents = new Map<string, string[]>([...removals.keys()].map((id) => [id, []]));
  const edges = packages.length > 1 ? dependenciesOf(run.infra, new Map()) : new Map<string, never>();
  const reversed = (id: string): string => (edges.get(id)?.isJoin ? `removed/${id}` : id);
  for (const [id, { isJoin }] of edges) if (isJoin) dependents.set(reversed(id), []);
  for (const [id, own] of edges) {
    for (const need of dependents.has(reversed(id)) ? allEdgesOf(run.infra, id, own) : [])
      dependents.get(reversed(need))?.push(reversed(id));
  }
  const fromSettings = orderByNeeds(dependents.keys(), (id) => dependents.get(id) ?? []);
  // The records know what was required when the settings no longer do.
  const requiredBy = (id: string): string[] => {
    const removal = removals.get(id);
    if (removal?.kind !== 'taskserv' || removal.install?.absent === false) return [];
    return newestFirst
      .filter((other) => other.server === removal.server && recordOf(other)?.requires.includes(removal.name))
      .map((other) => removalId(run, other));
  };
  const fromBoth = orderByNeeds(dependents.keys(), (id) => [...(dependents.get(id) ?? []), ...requiredBy(id)]);
  const order = 'order' in fromBoth ? fromBoth.order : 'order' in fromSettings ? fromSettings.order : [];
  return order.map((id) => ({ id, needs: dependents.get(id) ?? [], removal: removals.get(id) }));
}

export function protectionOf(run: Run, server: Server): ProvisioningError | undefined {
  const isMarked = run.phase !== 'check' && !run.fleet.failureOf(server) && run.fleet.machineOf(server)?.marks.protect;
  if (!server.protect && !(isMarked && (server.orphan === true || server.settings.protect !== false))) return undefined;
  return new ProvisioningError('protected', `${server.hostname} is protected`, {
    hint: `Write "protect: false" for it in the settings${server.orphan ? ', with "state: absent"' : ''}.`,
  });
}

export async function deleteServer(
  run: Run,
  server: Server,
  reason: string | undefined,
  context: StepContext,
): Promise<Outcome> {
  context.intend('delete');
  if (run.phase === 'check') return { action: 'delete', status: 'planned', reason };
  const machine = run.fleet.machineOf(server);
  if (!machine) return { action: 'none', status: 'unchanged', reason: 'it does not exist' };
  if (run.phase === 'plan') return { action: 'delete', status: 'planned', reason };
  const host = run.hosts.of(server);
  await context.hold([run.serverLimit.claim(server.hostname), ...pacingClaims(run, server)]);
  // Not under another run's hands; but a server that does not answer must still be deletable.
  await host.reach({ lock: true, progress: (message) => context.progress(message) });
  context.progress('deleting');
  await host.expectBoot();
  host.forgetRecords();
  await run.fleet.change(server, (account) =>
    account.delete(machine, runningTimeoutOf(server), { deleteVolumes: run.options.deleteVolumes }),
  );
  return { action: 'delete', status: 'changed', reason };
}
