import { ProvisioningError } from '../../base/errors/error.js';
import type { Problems } from '../../base/errors/problems.js';
import { suggest } from '../../base/errors/suggest.js';
import { list, namesOf } from '../../base/text/words.js';
import { formatPath, positionOf } from '../yaml/tree.js';
import { referencesIn, type Reference } from '../references/deferred.js';
import type { LoadBalancer } from './balancers.js';
import { asciiName } from './dns-values.js';
import type { DnsRecord } from './dns.js';
import { installId, serverStepId, type Cluster, type Infra, type Install, type Server } from './infra.js';
import { serverReferences, variablesOf } from './variables.js';

/** What a reference in the settings points to. */
export type Target =
  | { kind: 'env' | 'secret' }
  | { kind: 'address'; server: Server; which: 'public_ip' | 'private_ip' }
  | { kind: 'taskserv-output'; install: Install; key: string }
  | { kind: 'cluster-output'; cluster: Cluster; key: string }
  | { kind: 'record'; records: DnsRecord[]; fqdn: string }
  | BalancerValue;

export interface BalancerValue {
  kind: 'balancer';
  balancer: LoadBalancer;
  which: 'address' | 'sources' | 'endpoints';
  port?: number;
}

/** The names whose values only providers and servers know. */
const LIVE_ROOTS = ['servers', 'clusters', 'load_balancers'];

/** What a reference in the settings can start with. */
export const INFRA_ROOTS = ['env', 'secrets', ...LIVE_ROOTS, 'dns'];

export const isLive = ({ path: [root] }: Reference): boolean => LIVE_ROOTS.includes(String(root));

type Invalid = (reason: string, hint?: string) => ProvisioningError;

/** Throws where the reference can never have a value. */
export function targetOf(infra: Infra, { path, locate }: Reference): Target {
  const invalid = (reason: string, hint?: string): ProvisioningError =>
    new ProvisioningError('invalid_reference', `${formatPath(path)}: ${reason}`, { position: locate(), hint });
  const outputKey = (rest: string[], install: Install | undefined, form: string): string => {
    const [word, key] = rest;
    if (word !== 'outputs' || key === undefined || rest.length > 2)
      throw invalid('this is not an output', `Write ${form}.`);
    const declared = install?.package?.manifest.outputs;
    if (!declared || Object.hasOwn(declared, key)) return key;
    throw invalid(`${install.packageName} declares no output "${key}"`, suggest(key, Object.keys(declared)));
  };
  const [root = '', name = '', ...rest] = path.map(String);

  if (root === 'env' && path.length === 2) return { kind: 'env' };
  if (root === 'secrets' && path.length > 1) return { kind: 'secret' };
  if (root === 'env' || root === 'secrets') throw invalid('this names no single value', `Write ${root}.NAME.`);
  if (root === 'clusters') {
    const cluster = infra.clusters.get(name);
    if (!cluster?.members.length) throw invalid(`there is no cluster "${name}"`, suggest(name, infra.clusters.keys()));
    return { kind: 'cluster-output', cluster, key: outputKey(rest, cluster.members[0], 'clusters.NAME.outputs.KEY') };
  }
  if (root === 'load_balancers') return balancerValue(infra, name, rest, invalid);
  if (root === 'dns') return recordTarget(infra, name, rest, invalid);
  if (root !== 'servers') throw invalid(`unknown name "${root}"`, suggest(root, INFRA_ROOTS));

  const server = infra.servers.get(name);
  if (!server) {
    const dotted = [...infra.servers.keys()].find((hostname) => hostname.startsWith(`${name}.`));
    const hint = dotted ? `Write servers["${dotted}"].` : suggest(name, infra.servers.keys());
    throw infra.topologies?.mistakeAbout(name) ?? invalid(`there is no server "${name}"`, hint);
  }
  if (server.absent) throw invalid(`${name} is marked absent`);
  const [which = '', taskserv = '', ...output] = rest;
  if ((which === 'public_ip' || which === 'private_ip') && rest.length === 1) return { kind: 'address', server, which };
  if (which !== 'taskservs')
    throw invalid(`a server has no "${which}"`, suggest(which, ['public_ip', 'private_ip', 'taskservs']));
  const install = infra.installs.get(installId('taskserv', taskserv, name));
  if (!install || install.absent) {
    const names = server.installs.filter((each) => each.kind === 'taskserv' && !each.absent).map((each) => each.name);
    throw invalid(`${name} has no taskserv "${taskserv}"`, suggest(taskserv, names));
  }
  const key = outputKey(output, install, 'servers.HOST.taskservs.NAME.outputs.KEY');
  return { kind: 'taskserv-output', install, key };
}

function balancerValue({ balancers }: Infra, name: string, rest: string[], invalid: Invalid): BalancerValue {
  const balancer = balancers.get(name);
  if (!balancer || balancer.absent)
    throw invalid(`there is no load balancer "${name}"`, suggest(name, balancers.keys()));
  const [which, port] = rest;
  if ((which === 'address' || which === 'sources') && rest.length === 1) return { kind: 'balancer', balancer, which };
  const ports = balancer.services.map((service) => String(service.port));
  if (which === 'endpoints' && rest.length === 2 && ports.includes(port ?? ''))
    return { kind: 'balancer', balancer, which, port: Number(port) };
  const values = ['address', 'sources', ...ports.map((each) => `endpoints.${each}`)];
  throw invalid('a load balancer has no such value', `It has ${list(values, 8)}.`);
}

function recordTarget({ zones }: Infra, zoneName: string, rest: string[], invalid: Invalid): Target {
  const zone = zones.get(asciiName(zoneName) ?? '');
  const [name = '', last] = rest;
  if (!zone || last !== 'fqdn' || rest.length > 2) throw invalid('this is no DNS name', 'Write dns["ZONE"].NAME.fqdn.');
  const fqdn = name === '@' ? zone.name : asciiName(`${name}.${zone.name}`);
  const records = zone.records.filter((record) => record.fqdn === fqdn && !record.absent);
  if (fqdn !== undefined && records.length > 0) return { kind: 'record', records, fqdn };
  throw invalid(`${zone.name} has no record "${name}"`, suggest(name, namesOf(zone.records)));
}

/** Every reference and every `needs` must point to something that the settings have. */
export function checkReferences(infra: Infra, problems: Problems): void {
  for (const [owner, all] of [
    ['an account', infra.accounts],
    ['a load balancer', infra.balancers],
  ] as const) {
    for (const reference of [...all.values()].flatMap(({ settings }) => referencesIn(settings))) {
      const target = problems.attempt(() => targetOf(infra, reference));
      if (!target || target.kind === 'env' || target.kind === 'secret') continue;
      problems.add('invalid_reference', `${owner} can refer only to env and secrets`, { position: reference.locate() });
    }
  }
  const present = [...infra.installs.values()].filter((install) => !install.absent);
  const references = [
    ...[...infra.servers.values()].flatMap(serverReferences),
    ...present.flatMap((install) => referencesIn(variablesOf(install))),
    ...referencesIn(infra.settings.dns),
  ];
  for (const reference of references) problems.attempt(() => targetOf(infra, reference));

  const withNeeds = present.filter((install) => install.entry.needs);
  if (withNeeds.length === 0) return;
  const servers = [...infra.servers.values()].filter((server) => !server.absent);
  const ids = new Set([...present.map(({ id }) => id), ...servers.map(({ hostname }) => serverStepId(hostname))]);
  for (const { needs = [] } of withNeeds.map((install) => install.entry)) {
    for (const [index, id] of needs.entries()) {
      if (ids.has(id)) continue;
      problems.add('unknown_step', `there is no step "${id}"`, {
        position: positionOf(needs, index),
        hint: suggest(id, ids),
      });
    }
  }
}
