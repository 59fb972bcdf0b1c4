import { joinReasons } from '../engine/driver.js';
import type { Io, Links, Unit } from '../engine/unit.js';
import { runningTimeoutOf } from '../hosts/host.js';
import type { Workspace } from '../hosts/workspace.js';
import { addressMilestone } from '../packages/dependencies.js';
import { readFacts } from '../packages/outputs.js';
import { expectPlatform } from '../packages/platforms.js';
import type { Machine, MachineSpec } from '../providers/provider.js';
import type { Facts } from '../render/values.js';
import { serverStepId, type Install, type Server } from '../config/settings/infra.js';
import { serverReferences } from '../config/settings/variables.js';
import { formatPrice } from '../base/text/price.js';
import { checkCreatable } from './check.js';
import {
  decideServer,
  describeDifference,
  mustBeMade,
  needsRestart,
  type ServerChange,
  type ServerFacts,
} from './decide.js';
import { growRoot, replaceFirstHostKey } from './guest.js';
import { machineSpecOf } from './machine-spec.js';
import { boot, deleteMachine } from './power.js';
import { leaveNote, removeNote, type ReplacementNote } from './replacement-note.js';
import { volumeNames, describeVolumes } from './delete-unit.js';
import { isLive } from '../config/settings/target.js';

export interface ServerOptions {
  /** False where the server must exist already, and is only waited for. */
  manages: boolean;
  /** Those that follow in this run. */
  installs: Install[];
  /** Given for a server that is to be deleted first. */
  replace?: { deleteVolumes: boolean | undefined };
  /** Given by `server replace`, also for a server that it has replaced already. */
  note?: ReplacementNote;
  /** True for the other servers of that command. */
  keepsNote?: boolean;
}

/** Undefined for a server that is only waited for. */
type Seen = (ServerFacts & { spec: MachineSpec; facts: Facts }) | undefined;

/** How a server's own unit is named in the graph and in reports. */
export const serverLinks = ({ hostname }: Server): Links & { info: NonNullable<Links['info']> } => ({
  id: serverStepId(hostname),
  info: { kind: 'server', name: hostname, server: hostname },
});

/** Makes or changes one server, and waits until it is ready. */
export function serverUnit(
  workspace: Workspace,
  server: Server,
  links: Links,
  options: ServerOptions,
): Unit<Seen, ServerChange> {
  const { fleet, hosts, events, infra } = workspace;
  const { replace } = options;
  const timeoutMs = runningTimeoutOf(server);

  const connect = async (io: Io): Promise<void> => {
    io.reach(addressMilestone(server.hostname));
    // Taking the lock with the connection saves the installs a round trip.
    await hosts.of(server).connect({ ...io.access, lock: io.access.lock && options.installs.length > 0 });
  };

  const create = async ({ spec, facts, machine }: NonNullable<Seen>, io: Io): Promise<void> => {
    // Resolving again, strictly, throws the error that says which value is missing.
    const whole = spec.unknown?.length ? await machineSpecOf(workspace, server, facts) : spec;
    if (replace && machine) await deleteMachine(workspace, server, machine, replace.deleteVolumes, io);
    await boot(workspace, server, 'creating', io, (account) => account.create(whole, timeoutMs));
  };

  const rename = async (spec: MachineSpec, machine: Machine, io: Io): Promise<Machine | undefined> => {
    io.progress('renaming');
    await fleet.change(server, (account) => account.rename(spec, machine, timeoutMs));
    return fleet.machineOf(server);
  };

  const update = async (change: ServerChange, spec: MachineSpec, machine: Machine, io: Io): Promise<void> => {
    const account = fleet.accountOf(server);
    const resize = (): Promise<void> => account.update(spec, machine, change.inPlace, timeoutMs);
    if (change.marks) await account.mark(machine, change.marks);
    if (change.growsRoot) await account.mark(machine, { growsRoot: true });
    if (needsRestart(change)) await boot(workspace, server, 'resizing', io, resize);
    else if (change.inPlace.length > 0) await fleet.change(server, resize);
    const now = fleet.machineOf(server);
    if (now?.state === 'stopped') await boot(workspace, server, 'starting', io, () => account.start(now, timeoutMs));
    if (now?.state === 'pending') await boot(workspace, server, 'starting', io, () => account.create(spec, timeoutMs));
  };

  return {
    ...links,
    milestones: [addressMilestone(server.hostname)],

    async observe(io) {
      if (!options.manages || !server.account.type.traits.ownsServers) return undefined;
      const machine = fleet.machineOf(server);
      const isNew = replace !== undefined || mustBeMade(machine);
      const references = serverReferences(server).filter(isLive);
      const facts = await readFacts(workspace, references, io).catch((error: unknown) => {
        // What counts only at creation need not be at hand for a server that exists.
        if (isNew) throw error;
        return fleet.facts;
      });
      const spec = await machineSpecOf(workspace, server, { ...facts, lenient: true });
      const differences = machine && !isNew ? await fleet.accountOf(server).differences(spec, machine) : [];
      const protect = server.settings.protect as boolean | undefined;
      const { bootsMachines } = server.account.type.traits;
      return {
        hostname: server.hostname,
        machine,
        differences,
        marks: spec.marks,
        protect,
        isReplaced: replace !== undefined,
        bootsMachines,
        spec,
        facts,
      };
    },

    decide: (seen) => (seen ? decideServer(seen) : { action: 'none', inPlace: [], needingReplacement: [] }),

    describe({ action, starts, marks, inPlace, needingReplacement, renamedFrom }, seen) {
      if (!seen?.machine || action === 'replace') return undefined;
      if (action === 'create') return 'half made';
      const waiting = joinReasons(...needingReplacement.map(describeDifference));
      if (waiting)
        events.warn(`${server.hostname}: ${waiting}. "provisioning server replace ${server.hostname}" does that`);
      const reasons = starts ? ['it is stopped'] : [];
      if (renamedFrom !== undefined) reasons.push(`renamed from ${renamedFrom}`);
      if (marks && 'origin' in marks)
        reasons.push(infra.topologies?.describeMove(seen.machine.marks, marks) ?? 'it leaves its topology');
      reasons.push(...inPlace.map(describeDifference));
      if (seen.machine.marks.growsRoot) reasons.push('its root file system has not grown yet');
      if (seen.machine.marks.firstHostKey) reasons.push('its first host key has not been replaced yet');
      if (marks?.protect !== undefined) reasons.push(`protect → ${marks.protect}`);
      return joinReasons(...reasons, waiting);
    },

    disrupts(change) {
      if (change.action === 'replace') return { type: 'replace', server };
      if (needsRestart(change)) return { type: 'restart', server };
      return change.action === 'create' || change.starts ? { type: 'work', server } : undefined;
    },

    async vet({ action }) {
      // The provider is asked again, since the plan may have sold out while earlier servers were replaced.
      if (action === 'replace') await checkCreatable(workspace, [server]);
    },

    async preview({ action, starts }, seen, io) {
      if (!seen || (action !== 'create' && action !== 'replace')) {
        // One that would have been started or made anew by now cannot be tried.
        if (starts || workspace.driver.upstream.pending(links.id)) return {};
        await connect(io);
        for (const install of options.installs) expectPlatform(workspace, install);
        return {};
      }
      if (action === 'replace') fleet.forgetAddresses(server);
      const price = await fleet.accountOf(server).price(seen.spec);
      const { authorizedKeys, user_data: userData, ...shown } = seen.spec;
      const lost = replace?.deleteVolumes ? volumeNames(seen.machine) : [];
      return {
        content: [shown, events.masker.text(userData ?? '')],
        note: joinReasons(
          seen.machine ? undefined : 'new',
          describeVolumes(lost),
          price && `${formatPrice(price)} a month`,
        ),
      };
    },

    async apply(change, seen, io) {
      // This comes before a replacement too, whose volumes are found by the hostname.
      if (seen?.machine && change.renamedFrom !== undefined) seen.machine = await rename(seen.spec, seen.machine, io);
      if (seen?.machine && change.action === 'update') await update(change, seen.spec, seen.machine, io);
      else if (seen && change.action !== 'none') await create(seen, io);
      if (change.growsRoot) await growRoot(workspace, server, seen?.spec.root_size_gb ?? 0, io);
      await connect(io);
      if (seen) await replaceFirstHostKey(workspace, server, io);
      for (const install of options.installs) expectPlatform(workspace, install);
      if (options.note) await leaveNote(workspace, server, options.note);
      // Remove the note of an unfinished `server replace`. Another command has changed the server, so the next starts anew.
      else if (!options.keepsNote) await removeNote(workspace, server);
      return change.action === 'create' && seen?.machine ? { reason: 'finished what an earlier run began' } : {};
    },
  };
}
