import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode, ProvisioningError, unlessThrows } from '../base/errors/error.js';
import * as requests from '../remote/runner/requests.js';
import { formatDuration } from '../base/text/duration.js';
import { startTimeOf } from '../base/this-machine.js';
import type { Fleet } from './fleet.js';
import { runningTimeoutOf, type Host } from './host.js';
import type { Watcher } from './perform.js';

const POLL_MS = 500;

/** Reboots the server if it is still in the boot `boot`, and waits until it is ready in another. */
export async function reboot(fleet: Fleet, host: Host, boot: string, watcher: Watcher): Promise<void> {
  const { server } = host;
  if (server.account.type.traits.onOperatorMachine) return restartThroughProvider(fleet, host, watcher);
  if (boot === ownBoot()) {
    const message = `${server.hostname} is the machine that runs provisioning, and is not rebooted`;
    throw new ProvisioningError('reboot_failed', message, { hint: 'Reboot it yourself, and run the command again.' });
  }
  const need = { waits: true, progress: (message: string) => watcher.progress(message) };
  await host.use({ ...need, lock: true }, async (session) => {
    if (session.boot !== boot) return;
    const reply = await session.channel.request(requests.reboot()).catch((error: unknown) => {
      if (!hasCode(error, 'connection_lost')) throw error;
    });
    // A status above 128 means that the shutdown killed the command.
    if (!reply || reply.status === 0 || reply.status > 128) return;
    throw new ProvisioningError('reboot_failed', `cannot reboot: ${reply.bytes.toString().trim()}`, {
      hint: 'A reboot needs root.',
    });
  });
  const timeoutMs = runningTimeoutOf(server);
  const deadline = Date.now() + timeoutMs;
  while (Date.now() < deadline) {
    await host.expectBoot();
    await sleep(POLL_MS, undefined, { signal: watcher.signal });
    if ((await host.use(need, (session) => session.boot)) !== boot) return;
  }
  const message = `${server.hostname} has not rebooted after ${formatDuration(timeoutMs)}`;
  throw new ProvisioningError('reboot_failed', message);
}

export async function restartThroughProvider(fleet: Fleet, host: Host, watcher: Watcher): Promise<void> {
  const { server } = host;
  await host.expectBoot();
  await fleet.change(server, async (account) => {
    const running = fleet.machineOf(server);
    if (running && running.state !== 'stopped') await account.stop(running, runningTimeoutOf(server));
    const stopped = fleet.machineOf(server);
    if (stopped) await account.start(stopped, runningTimeoutOf(server));
  });
  await host.connect({ waits: true, progress: (message) => watcher.progress(message) });
}

/** The id of this machine's current boot, in the form that runner.sh gives. */
function ownBoot(): string | undefined {
  return unlessThrows(() => `${readFileSync('/proc/sys/kernel/random/boot_id', 'latin1').trim()}.${startTimeOf(1)}`);
}
