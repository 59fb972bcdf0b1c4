import { junction, maintenanceUnit } from '../engine/simple-units.js';
import type { Change, Io, Links, Unit } from '../engine/unit.js';
import { ProvisioningError } from '../base/errors/error.js';
import { checkHealth } from '../hosts/health.js';
import { inlineTask, runJob } from '../hosts/job.js';
import { readKept } from '../hosts/kept.js';
import type { Workspace } from '../hosts/workspace.js';
import { allEdgesOf, dependenciesOf, reversed } from '../packages/dependencies.js';
import { maskOutputs } from '../packages/outputs.js';
import { installPlace } from '../remote/runner/place.js';
import type { InstallRecord } from '../remote/runner/record.js';
import type { Infra, Install, Server } from '../config/settings/infra.js';
import { quote } from '../base/text/shell.js';
import { list, namesOf } from '../base/text/words.js';
import { declaredBy, type Service, type ServiceGroup } from './registry.js';
import { unitStates } from './status.js';

export type Verb = 'start' | 'stop' | 'restart';

const DONE = { start: 'started', stop: 'stopped', restart: 'restarted' };

/** What systemd says of each service. Undefined where the package is not installed. */
type Seen = { record: InstallRecord; states: string[]; isUnhealthy: boolean } | undefined;

const isStopped = (state: string): boolean => state === 'inactive' || state === 'failed';

function isDue(verb: Verb, state: string): boolean {
  if (verb === 'start') return state !== 'active';
  return verb === 'restart' || !isStopped(state);
}

/** One unit per install, in the order of their installs. Stopping goes the other way round. */
export function serviceUnits(workspace: Workspace, verb: Verb, groups: ServiceGroup[]): Unit[] {
  const { infra } = workspace;
  const selected = new Map(groups.map((group) => [group.install.id, group]));
  const stops = (member: Install): boolean =>
    selected.has(member.id) || member.server.maintenance || declaredBy(member).length === 0;
  const whole = [...infra.clusters.values()]
    .filter(({ members }) => verb === 'stop' && members.every(stops))
    .map(({ name }) => name);
  const idOf = (id: string): string => {
    const install = selected.get(id)?.install;
    if (!install) return `order/${id}`;
    const { kind, name, server } = install;
    const hasNamesake = server.installs.some((other) => other.name === name && other.kind !== kind);
    return `service/${hasNamesake ? `${kind}.` : ''}${name}/${server.hostname}`;
  };
  const edges = verb === 'stop' ? [...reversed(installOrder(infra))].reverse() : [...installOrder(infra)];
  return edges.map(([id, earlier]) => {
    const group = selected.get(id);
    // What is not selected stays in the graph unseen, so that an order through it holds.
    if (!group) return junction({ id: idOf(id), needs: earlier.map(idOf) });
    const { name, server } = group.install;
    const links = { id: idOf(id), needs: earlier.map(idOf), info: { kind: 'service', name, server: server.hostname } };
    return server.maintenance ? maintenanceUnit(links) : serviceUnit(workspace, verb, group, links, whole);
  });
}

/** By step id: the steps that come before it in an apply, with the install before it on its server. */
function installOrder(infra: Infra): Map<string, string[]> {
  const order = new Map<string, string[]>();
  const lastOn = new Map<Server | undefined, string[]>();
  for (const [id, edges] of dependenciesOf(infra, new Map())) {
    const server = infra.installs.get(id)?.server;
    order.set(id, [...allEdgesOf(infra, id, edges), ...(lastOn.get(server) ?? [])]);
    if (server) lastOn.set(server, [id]);
  }
  return order;
}

/** Starts, stops or restarts the services of one install. `whole` names the clusters that stop on every member. */
function serviceUnit(
  workspace: Workspace,
  verb: Verb,
  { install, services, failure }: ServiceGroup,
  links: Links,
  whole: string[],
): Unit<Seen, Change & { due: Service[] }> {
  const { server } = install;
  const place = installPlace(install);
  return {
    ...links,
    intent: 'update',
    check: () => ({ action: 'update', status: 'planned', reason: `${verb} ${list(namesOf(services))}` }),

    async observe(io) {
      if (failure) throw failure;
      const stored = await workspace.hosts
        .of(server)
        .use({ ...io.access, waits: false }, (session) => session.stored(place));
      if (!stored) return undefined;
      // What a service logs may hold the install's secrets.
      maskOutputs(workspace, stored, install);
      await readKept(workspace, server, place, stored.record);
      const { record } = stored;
      const states = await unitStates(workspace, server, services);
      // A unit can be active while its program is down, as Debian's postgresql is, which only starts others.
      const seemsUp = verb === 'start' && states.every((state) => state === 'active');
      return {
        record,
        states,
        isUnhealthy: seemsUp && (await checkHealth(workspace, server, place, record)) !== undefined,
      };
    },

    decide(seen) {
      if (!seen && verb !== 'stop')
        throw new ProvisioningError('not_installed', `${install.name} is not installed on ${server.hostname}`);
      const due = services.filter((_, index) => seen && (seen.isUnhealthy || isDue(verb, seen.states[index] ?? '')));
      return { action: due.length > 0 ? 'update' : 'none', due };
    },

    describe({ due }, seen) {
      if (!seen) return 'it is not installed';
      if (due.length > 0) return `${DONE[verb]} ${list(namesOf(due))}`;
      return verb === 'start' ? 'it runs already' : 'it is stopped already';
    },

    disrupts({ action }, seen) {
      if (action === 'none') return undefined;
      // Starting takes nothing away, and members that need a quorum can only start together.
      if (verb === 'start' || seen?.states.every(isStopped)) return { type: 'work', server, repairs: install };
      return {
        type: 'service',
        server,
        install,
        stops: verb === 'stop',
        whole,
        drains: verb === 'restart' && seen?.record.disruptive === true,
      };
    },

    async apply({ due }, seen, io) {
      if (!seen) return;
      await noteStopped(workspace, install, namesOf(services), verb === 'stop', io);
      if (due.length === 0) return;
      await systemctl(workspace, server, verb, verb === 'stop' ? due.toReversed() : due, io);
      if (verb === 'stop') return;
      const unhealthy = await checkHealth(workspace, server, place, seen.record, { wait: true, progress: io.progress });
      if (unhealthy) throw unhealthy;
    },
  };
}

/** Keeps in the record which services are stopped on purpose, so that `--verify` leaves them so. */
function noteStopped({ hosts }: Workspace, install: Install, names: string[], stops: boolean, io: Io): Promise<void> {
  const place = installPlace(install);
  return hosts.of(install.server).use(io.access, async (session) => {
    const { boot } = session;
    const { stopped } = session.stored(place)?.record ?? {};
    if (!stopped && !stops) return;
    const others = stopped?.boot === boot ? stopped.services.filter((name) => !names.includes(name)) : [];
    const services = stops ? [...others, ...names] : others;
    await session.amend(place, { stopped: services.length > 0 ? { boot, services } : null });
  });
}

async function systemctl(workspace: Workspace, server: Server, verb: Verb, services: Service[], io: Io): Promise<void> {
  const lines = services.map((service) => {
    const unit = quote(service.unit);
    return `systemctl --no-ask-password ${verb} -- ${unit} || { s=$?; journalctl -q -n 8 -u ${unit} || :; exit $s; }`;
  });
  await runJob(workspace, server, inlineTask(workspace, server, { name: 'systemctl', text: lines.join('\n') }), io);
}
