// Starting, stopping, restarting and deleting machines.
import type { Disruption } from '../engine/disruption.js';
import type { Io, Links, Unit } from '../engine/unit.js';
import { ProvisioningError } from '../base/errors/error.js';
import { undrain } from '../hosts/drain.js';
import { runningTimeoutOf } from '../hosts/host.js';
import { reboot, restartThroughProvider } from '../hosts/reboot.js';
import type { Workspace } from '../hosts/workspace.js';
import type { Account } from '../providers/account.js';
import type { Machine } from '../providers/provider.js';
import type { Server } from '../config/settings/infra.js';

export type Power = 'start' | 'stop' | 'restart';

const DONE = { start: 'started', stop: 'stopped', restart: 'restarted' };

/** Runs something at the provider after which the server boots. */
export async function boot(
  { fleet, hosts }: Workspace,
  server: Server,
  doing: string,
  io: Io,
  work: (account: Account) => Promise<void>,
): Promise<void> {
  io.progress(doing);
  await fleet.change(server, work);
  await hosts.of(server).expectBoot();
}

export async function deleteMachine(
  { fleet, hosts }: Workspace,
  server: Server,
  machine: Machine,
  deleteVolumes: boolean | undefined,
  io: Io,
): Promise<void> {
  io.progress('deleting');
  await hosts.of(server).expectBoot();
  hosts.of(server).lock.forgetRecords();
  hosts.of(server).drained.clear();
  hosts.of(server).servedWith = undefined;
  await fleet.change(server, (account) => account.delete(machine, runningTimeoutOf(server), { deleteVolumes }));
}

/** `whole` names the clusters of which every member is switched too. */
export function powerUnit(
  workspace: Workspace,
  server: Server,
  power: Power,
  links: Links,
  whole: string[],
): Unit<Machine | undefined> {
  const { fleet, hosts } = workspace;
  const host = hosts.of(server);
  const timeoutMs = runningTimeoutOf(server);
  const disruptions: Record<Power, Disruption> = {
    start: { type: 'work', server },
    stop: { type: 'stop', server, whole },
    restart: { type: 'restart', server },
  };
  const switchTo: Record<Power, (machine: Machine, io: Io) => Promise<void>> = {
    start: (machine, io) => boot(workspace, server, 'starting', io, (account) => account.start(machine, timeoutMs)),
    async stop(machine, io) {
      io.progress('stopping');
      await host.expectBoot();
      await fleet.change(server, (account) => account.stop(machine, timeoutMs));
    },
    async restart(_machine, io) {
      io.progress('restarting');
      // The provider's restart also works for a server that hangs.
      if (server.account.type.traits.ownsServers) await restartThroughProvider(fleet, host, io);
      else await reboot(fleet, host, await host.use({}, (session) => session.boot), io);
    },
  };
  return {
    ...links,
    intent: 'update',
    check: () => ({ action: 'update', status: 'planned', reason: power }),
    observe: () => fleet.machineOf(server),
    decide(machine) {
      if (!machine && power !== 'stop') {
        throw new ProvisioningError('server_missing', `${server.hostname} does not exist`, {
          hint: '"provisioning server create" makes it.',
        });
      }
      if (power === 'start' && machine?.state === 'running') return { action: 'none' };
      if (power === 'stop' && (!machine || machine.state === 'stopped')) return { action: 'none' };
      return { action: 'update' };
    },
    describe({ action }, machine) {
      if (action !== 'none') return DONE[power];
      if (power === 'start') return 'it runs already';
      return machine ? 'it is stopped already' : 'it does not exist';
    },
    disrupts: ({ action }) => (action === 'none' ? undefined : disruptions[power]),
    async apply({ action }, machine, io) {
      if (machine && action !== 'none') await switchTo[power](machine, io);
      if (power !== 'stop') await host.connect({ ...io.access, lock: false });
      // It drained when it was stopped. It may have to wait for peers that are still down, so that is no failure.
      const blocker = power === 'start' ? await undrain(workspace, server, io, { wait: true }) : undefined;
      if (blocker) workspace.events.warn(`${blocker.message}. The next "provisioning apply" undrains it once it can`);
    },
  };
}
