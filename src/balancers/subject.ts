// The load balancers, as a subject of `plan`, `apply` and `destroy`.
import { ProvisioningError } from '../base/errors/error.js';
import { Problems } from '../base/errors/problems.js';
import { asText, referencesIn } from '../config/references/deferred.js';
import { specOf, type LoadBalancer } from '../config/settings/balancers.js';
import type { AccountDeclaration, Server } from '../config/settings/infra.js';
import { serverReferences } from '../config/settings/variables.js';
import { positionOf } from '../config/yaml/tree.js';
import { fixedUnit, readingUnit } from '../engine/simple-units.js';
import type { Unit } from '../engine/unit.js';
import { ALL_RECORDS } from '../hosts/traffic.js';
import { addressMilestone } from '../packages/dependencies.js';
import type { Context } from '../planner/context.js';
import type { Subject, SubjectRequest } from '../planner/subject.js';
import type { Balancer, BalancerSpec } from '../providers/balancers.js';
import { decideBalancer } from './decide.js';
import { accountOf, listAt } from './targets.js';
import { balancerUnit, deletionUnit, linksOf, strayTargetsUnit } from './units.js';

interface Found {
  account: AccountDeclaration;
  balancer: Balancer;
}

export async function balancerSubject(context: Context, request: SubjectRequest): Promise<Subject> {
  const { infra, driver } = context;
  const { isDestroy, prune, problems } = request;
  const present = isDestroy ? [] : [...infra.balancers.values()].filter(({ absent }) => !absent);
  const specs = new Map<LoadBalancer, BalancerSpec>();
  for (const declared of present) specs.set(declared, await resolveSpec(context, declared, problems));
  const isLeaving = (server: Server): boolean => server.absent && (prune || !server.orphan);

  // A balancer goes only once what takes its place serves.
  const successors = [ALL_RECORDS, ...present.map(({ name }) => `${linksOf(name).id}/again`)];

  /** The units that delete balancers: those that are marked absent, or those that have left the settings. */
  const deletions = async (which: 'absent' | 'left over'): Promise<Unit[]> => {
    const areMarked = which === 'absent';
    const listed = await driver.unlessOffline(() => listAll(context));
    if (!listed) return areMarked ? listedDeletions(context, isDestroy) : [];
    const doomed = listed.found.filter(({ account, balancer }) => {
      const declared = infra.balancers.get(balancer.name);
      if (isDestroy || declared?.absent) return areMarked;
      return !areMarked && declared?.account !== account;
    });
    if (areMarked || prune) refuseProtected(context, doomed);
    const reason = areMarked ? 'it is marked absent' : 'it is no longer in the settings';
    const units = doomed.map(({ account, balancer }) => {
      const { name } = balancer;
      const hasTwin = listed.found.filter((each) => each.balancer.name === name).length > 1;
      const isTaken = hasTwin || present.some((each) => each.name === name);
      const links = { ...linksOf(isTaken ? `${name}@${account.name}` : name), needs: successors };
      // `destroy` does not wait for connections, since it leaves no server to which their clients could move.
      if (isDestroy) return deletionUnit(context, account, balancer, links, { drains: false });
      return deletionUnit(context, account, balancer, links, { reason, drains: true });
    });
    return areMarked ? [...listed.failures, ...units] : units;
  };

  return {
    canRehearse: true,
    async wanted() {
      const replaced = (await driver.unlessOffline(() => checkOnline(context, specs))) ?? [];
      const units = [...specs].flatMap(([declared, spec]) => [
        balancerUnit(context, declared, {
          spec,
          after: fixedAddresses(context, declared),
          mayReplace: replaced.includes(declared),
        }),
        strayTargetsUnit(context, declared, isLeaving),
      ]);
      // Return the deletions here, and not from `absent`. They wait for DNS, and servers' removals would then wait too.
      return [...units, ...(await deletions('absent'))];
    },
    absent: () => (isDestroy ? deletions('absent') : []),
    leftOver: () => deletions('left over'),
  };
}

async function resolveSpec({ values }: Context, declared: LoadBalancer, problems: Problems): Promise<BalancerSpec> {
  const { settings, targets, account } = declared;
  const zone = settings.zone ?? targets[0]?.settings.zone ?? account.type.defaults?.(account.settings).zone;
  await values.unlock([zone, settings.plan]);
  const read = (written: unknown): string | undefined => {
    const value = problems.attempt(() => values.resolve(written, { lenient: values.offline }));
    return value === undefined || referencesIn(value).length > 0 ? undefined : asText(value);
  };
  return { ...specOf(declared), zone: read(zone), plan: read(settings.plan) };
}

/** Servers with a fixed private address get theirs first, or the provider might give it to the balancer. */
function fixedAddresses({ infra }: Context, { account }: LoadBalancer): string[] {
  const fixed = [...infra.servers.values()].filter(
    (server) => server.account === account && server.settings.network_private_ip !== undefined,
  );
  const waitsForNothing = (server: Server): boolean =>
    serverReferences(server).every(({ path: [root] }) => root === 'env' || root === 'secrets');
  return fixed.filter(waitsForNothing).map(({ hostname }) => addressMilestone(hostname));
}

/** Refuses what cannot be ordered, or is protected. Returns the balancers that would be replaced. */
async function checkOnline(context: Context, specs: Map<LoadBalancer, BalancerSpec>): Promise<LoadBalancer[]> {
  const problems = new Problems();
  const replaced: LoadBalancer[] = [];
  for (const [declared, spec] of specs) {
    const { account, settings } = declared;
    // A failure to ask is left to the balancer's own step, so that the other steps go on.
    const found = await context.fleet.balancerOf(declared).catch(() => null);
    if (found === null) continue;
    const { action } = decideBalancer(spec, settings.zone !== undefined, found);
    if (found && action === 'replace') {
      problems.attempt(() => refuseProtected(context, [{ account, balancer: found }]));
      replaced.push(declared);
    }
    const isOrdered = action === 'create' || action === 'replace' || (spec.plan ?? found?.plan) !== found?.plan;
    const objections = isOrdered ? await accountOf(context, declared).provider.objections?.(spec) : [];
    for (const { key, message, hint } of objections ?? [])
      problems.add('invalid_value', message, { position: positionOf(settings, key), hint });
  }
  problems.throwIfAny();
  return replaced;
}

/** The infra's balancers at all of its accounts, and a failing unit for each account that would not tell. */
async function listAll(context: Context): Promise<{ found: Found[]; failures: Unit[] }> {
  const found: Found[] = [];
  const failures: Unit[] = [];
  for (const account of context.infra.accounts.values()) {
    try {
      for (const balancer of await listAt(context, account)) found.push({ account, balancer });
    } catch {
      context.signal.throwIfAborted();
      const links = { id: `account/${account.name}/load_balancers`, info: { kind: 'account', name: account.name } };
      failures.push(readingUnit(links, () => listAt(context, account)));
    }
  }
  return { found, failures };
}

/** For `--check`, which does not know what exists. */
function listedDeletions({ infra }: Context, isDestroy: boolean): Unit[] {
  const doomed = [...infra.balancers.values()].filter(({ absent }) => absent || isDestroy);
  return doomed.map(({ name }) => fixedUnit(linksOf(name), { action: 'delete', status: 'planned' }));
}

/** A balancer's own label protects it until the settings say `protect: false`. */
function refuseProtected({ infra }: Context, doomed: Found[]): void {
  const problems = new Problems();
  for (const { balancer } of doomed) {
    const settings = infra.balancers.get(balancer.name)?.settings;
    if (!(settings?.protect ?? balancer.protect)) continue;
    const hint = `Write "protect: false" for it in the settings${settings ? '' : ', with "state: absent"'}.`;
    problems.include(new ProvisioningError('protected', `the load balancer ${balancer.name} is protected`, { hint }));
  }
  problems.throwIfAny();
}
