// Work inside a server that its provider's API cannot do. A mark on the server stands for each job until it is done,
// so that the next run finishes what a killed one began.
import { readFileSync } from 'node:fs';
import { hasCode, ProvisioningError } from '../base/errors/error.js';
import { fingerprintOfKey } from '../base/text/ssh-wire.js';
import { packagePath } from '../base/package-root.js';
import { retry } from '../base/retry.js';
import { quote } from '../base/text/shell.js';
import type { Server } from '../config/settings/infra.js';
import type { Io } from '../engine/unit.js';
import { inlineTask, runJob } from '../hosts/job.js';
import type { Workspace } from '../hosts/workspace.js';
import { parsePublicKey } from '../providers/cloud/public-keys.js';
import * as requests from '../remote/runner/requests.js';

const SSHD_RESTART = { firstMs: 100, longestMs: 2000, attempts: 12 };

/**
 * Replaces the host key that came in the user data, which any process on the server can read.
 * The marks name both keys while sshd changes over, so that a kill at any point leaves the server reachable.
 */
export async function replaceFirstHostKey(workspace: Workspace, server: Server, io: Io): Promise<void> {
  const { fleet, events } = workspace;
  const machine = fleet.machineOf(server);
  const first = machine?.marks.firstHostKey;
  if (!machine || !first) return;
  io.progress('replacing its first host key');
  const account = fleet.accountOf(server);
  // The name includes the first key's, so that a server made from a snapshot of this one makes a key of its own.
  const next = `/etc/ssh/ssh_host_ed25519_key.after-${first.replace(/^SHA256:|\W/g, '').slice(0, 12)}`;

  const { key, impossible } = await runScript(workspace, server, 'new-host-key.sh', { first, next }, io);
  if (impossible) {
    // A key that the operator has accepted with `server trust` counts for more.
    const { hostKey = first } = machine.marks;
    if (hostKey === first)
      events.warn(`${server.hostname} keeps the host key from its user data, where it can be read: ${impossible}`);
    return account.mark(machine, { hostKey, firstHostKey: undefined });
  }
  const publicKey = parsePublicKey(key ?? '');
  if (!publicKey) throw new ProvisioningError('script_failed', 'ssh-keygen on the server printed no public key');
  const hostKey = fingerprintOfKey(publicKey);
  await account.mark(machine, { hostKey });
  await runScript(workspace, server, 'use-host-key.sh', { next }, io);
  await expectHostKey(workspace, server, hostKey, io);
  await account.mark(machine, { hostKey, firstHostKey: undefined });
}

/** Gives the root file system the room that its disk has gained. */
export async function growRoot(
  { fleet, hosts, events }: Workspace,
  server: Server,
  sizeGb: number,
  io: Io,
): Promise<void> {
  io.progress('growing its root file system');
  // This is no job, and takes no lock, since both would have to be written to the disk that may be full.
  const request = requests.script(scriptOf('grow-root.sh', { size_gb: String(sizeGb) }));
  const { status, bytes } = await hosts
    .of(server)
    .use({ ...io.access, lock: false }, ({ channel }) => channel.request(request));
  const output = bytes.toString();
  if (status !== 0) {
    const details = output.trim().split('\n').slice(-5);
    throw new ProvisioningError('script_failed', 'its root file system could not be grown', { details });
  }
  const { impossible } = valuesIn(output);
  if (impossible) events.warn(`grow the root file system of ${server.hostname} yourself, since ${impossible}`);
  await fleet.accountOf(server).mark(fleet.machineOf(server)!, { growsRoot: undefined });
}

/** Connects anew, and takes only this key. */
async function expectHostKey({ hosts }: Workspace, server: Server, hostKey: string, { signal }: Io): Promise<void> {
  const [dialer, target] = await Promise.all([hosts.dialer(), hosts.targets.of(server)]);
  const connect = async (): Promise<void> => {
    const connection = await dialer.connect(
      { ...target, hostKeys: { ...target.hostKeys, expected: [hostKey] } },
      signal,
    );
    connection.close();
  };
  const shouldRetry = (error: unknown, attempt: number): boolean =>
    attempt < SSHD_RESTART.attempts && hasCode(error, 'ssh_unreachable', 'host_key_changed');
  await retry(connect, { ...SSHD_RESTART, signal, shouldRetry });
}

/** Runs a script of guest/ with these shell variables, and returns its outputs. They are safe to run twice at once. */
async function runScript(
  workspace: Workspace,
  server: Server,
  name: string,
  variables: Record<string, string>,
  io: Io,
): Promise<Record<string, string | undefined>> {
  const task = { ...inlineTask(workspace, server, { name, text: scriptOf(name, variables) }), locked: false };
  return valuesIn((await runJob(workspace, server, task, io)).outputs);
}

function scriptOf(name: string, variables: Record<string, string>): string {
  const assignments = Object.entries(variables).map(([key, value]) => `${key}=${quote(value)}\n`);
  return assignments.join('') + readFileSync(packagePath(`src/servers/guest/${name}`), 'utf8');
}

const valuesIn = (text: string): Record<string, string | undefined> =>
  Object.fromEntries([...text.matchAll(/^(\w+)=(.*)$/gm)].map(([, key = '', value]) => [key, value]));
