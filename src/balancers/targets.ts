// Puts servers behind load balancers, and takes them out.
import { readFileSync } from 'node:fs';
import { isIPv4 } from 'node:net';
import { hasCode, ProvisioningError } from '../base/errors/error.js';
import { packagePath } from '../base/package-root.js';
import { poll } from '../base/retry.js';
import { durationOr, formatDuration } from '../base/text/duration.js';
import { balancersOf, balancerStepId, type LoadBalancer } from '../config/settings/balancers.js';
import type { AccountDeclaration, Server } from '../config/settings/infra.js';
import { inlineTask, runJob } from '../hosts/job.js';
import type { Watcher } from '../hosts/perform.js';
import type { TrafficSource } from '../hosts/traffic.js';
import { isBlank, type Workspace } from '../hosts/workspace.js';
import type { BalancerAccount } from '../providers/balancer-account.js';
import { findTarget, type Balancer, type BalancerTarget } from '../providers/balancers.js';

/** For one job at the provider. Making a balancer takes minutes at some. */
export const TIMEOUT_MS = 20 * 60_000;
const HEALTHY_TIMEOUT_MS = 5 * 60_000;
const DRAIN_TIMEOUT_MS = 30_000;

/** Throws if the account could not be asked. The settings have been checked to name only accounts that have balancers. */
export const accountOf = ({ fleet }: Workspace, balancer: Pick<LoadBalancer, 'account'>): BalancerAccount =>
  fleet.accountOf(balancer).balancers as BalancerAccount;

/** Empty for an account that could not be opened, which its servers report. */
export async function listAt({ fleet, infra }: Workspace, account: AccountDeclaration): Promise<Balancer[]> {
  const balancers = fleet.failureOf({ account }) ? undefined : fleet.accountOf({ account }).balancers;
  try {
    return (await balancers?.all()) ?? [];
  } catch (error) {
    // An infra with no balancers needs no right to list them.
    if (hasCode(error, 'provider_denied') && infra.balancers.size === 0) return [];
    throw error;
  }
}

export const balancerTraffic: TrafficSource = {
  stepsOf: ({ infra }, server) => balancersOf(infra, server).map(({ name }) => balancerStepId(name)),

  async missing(workspace, server) {
    return (await lacking(workspace, server)).map(({ name }) => `the load balancer ${name}`);
  },

  async add(workspace, server, watcher) {
    await Promise.all((await lacking(workspace, server)).map((each) => addTarget(workspace, each, server, watcher)));
  },

  async remove(workspace, server, absence, watcher) {
    const machine = workspace.fleet.knownMachine(server);
    if (!machine) return false;
    const removals = (await listAt(workspace, server.account)).map(async (balancer) => {
      const declared = workspace.infra.balancers.get(balancer.name);
      const target = findTarget(balancer, machine);
      // Nothing would put it back into a balancer that is not wanted.
      if (!target || (absence !== 'end' && (!declared || declared.absent))) return false;
      // With no other target, clients would have nowhere to go.
      if (absence === 'pause' && balancer.targets.length === 1) return false;
      await removeTarget(workspace, server.account, balancer, { target, server }, watcher);
      return true;
    });
    return (await Promise.all(removals)).includes(true);
  },
};

/** The balancers that should have this server as a target, and do not. */
async function lacking(workspace: Workspace, server: Server): Promise<LoadBalancer[]> {
  const { infra, fleet, driver } = workspace;
  const found = balancersOf(infra, server).map(async (declared) => {
    const planned = driver.upstream.pending(balancerStepId(declared.name))?.action;
    if (planned === 'create' || planned === 'replace') return [declared];
    const balancer = await fleet.balancerOf(declared);
    const machine = isBlank(workspace, server) ? undefined : fleet.machineOf(server);
    return balancer && !(machine && findTarget(balancer, machine)) ? [declared] : [];
  });
  return (await Promise.all(found)).flat();
}

/** Waits until the balancer's own checks pass, so that the next server is not taken out before this one serves. */
async function addTarget(
  workspace: Workspace,
  declared: LoadBalancer,
  server: Server,
  watcher: Watcher,
): Promise<void> {
  const { name } = declared;
  const account = accountOf(workspace, declared);
  const machine = workspace.fleet.machineOf(server);
  const { id = '', privateIp: address } = machine ?? {};
  if (!machine || !address) {
    throw new ProvisioningError(
      'no_address',
      `${server.hostname} has no private address for the load balancer ${name}`,
      {
        hint: `"provisioning server replace ${server.hostname}" makes it anew, on the account's network.`,
      },
    );
  }
  watcher.progress(`joining the load balancer ${name}`);
  await account.change((balancers) => balancers.addTarget(name, { id, address }, TIMEOUT_MS));
  const passes = async (): Promise<boolean> => {
    const balancer = (await account.refresh()).find((each) => each.name === name);
    const target = balancer && findTarget(balancer, machine);
    return target !== undefined && target.isHealthy !== false;
  };
  const timeoutMs = durationOr(server.settings.running_timeout as string | undefined, HEALTHY_TIMEOUT_MS);
  if (await poll(passes, { firstMs: 250, longestMs: 3000, timeoutMs, signal: watcher.signal })) return;
  const message = `${server.hostname} fails the checks of the load balancer ${name} after ${formatDuration(timeoutMs)}`;
  const ports = [...new Set(declared.services.map(({ health }) => health.port))].join(', ');
  throw new ProvisioningError('unhealthy', message, { hint: `They go to ${address}, on the ports ${ports}.` });
}

/** `server` is missing for a target that is none of the infra's. Its connections cannot be watched. */
export async function removeTarget(
  workspace: Workspace,
  account: AccountDeclaration,
  balancer: Balancer,
  { target, server }: { target: BalancerTarget; server: Server | undefined },
  watcher: Watcher,
): Promise<void> {
  const { name } = balancer;
  watcher.progress(`leaving the load balancer ${name}`);
  await accountOf(workspace, { account }).change((balancers) => balancers.removeTarget(name, target, TIMEOUT_MS));
  if (server) await awaitConnections(workspace, balancer, server, watcher);
}

/** Waits until the server has no connection on the balancer's target ports, or `drain_timeout` is up. */
export async function awaitConnections(
  workspace: Workspace,
  balancer: Balancer,
  server: Server,
  watcher: Watcher,
): Promise<void> {
  const address = workspace.fleet.knownMachine(server)?.privateIp;
  if (!address || !isIPv4(address) || workspace.skipsDrain) return;
  if (await workspace.hosts.of(server).reach({ lock: true })) return;

  watcher.progress('waiting for its connections to end');
  const { drain_timeout: timeout } = workspace.infra.balancers.get(balancer.name)?.settings ?? {};
  const seconds = Math.ceil(durationOr(timeout, DRAIN_TIMEOUT_MS) / 1000);
  const ports = balancer.services.map(({ targetPort }) => targetPort);
  const script = readFileSync(packagePath('src/balancers/wait-for-connections.sh'), 'utf8');
  const text = `${script}\nwait_for_connections ${seconds} ${connectionPatterns(address, ports)
    .map((each) => `'${each}'`)
    .join(' ')}`;
  await runJob(workspace, server, inlineTask(workspace, server, { name: 'wait-for-connections', text }), watcher);
}

/** What an open connection to one of these ports looks like in /proc/net/tcp, and in /proc/net/nf_conntrack. */
function connectionPatterns(address: string, ports: number[]): string[] {
  const hex = (value: number | string, digits: number): string =>
    Number(value).toString(16).toUpperCase().padStart(digits, '0');
  const bytes = address.split('.').map((byte) => hex(byte, 2));
  return [
    `: [0-9A-F]*${bytes.reverse().join('')}:(${ports.map((port) => hex(port, 4)).join('|')}) [0-9A-F:]+ 01 `,
    `ESTABLISHED src=[^ ]+ dst=${address} sport=[0-9]+ dport=(${ports.join('|')}) `,
  ];
}
