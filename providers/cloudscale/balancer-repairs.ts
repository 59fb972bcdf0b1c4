import type { BalancerService } from '../../src/providers/balancers.js';
import type { Labels } from '../../src/providers/cloud/labels.js';
import { fieldRepairs, type Repair, type Repairs } from '../../src/providers/cloud/repairs.js';
import { PORTS_TAG, portsOf, type Parts, type Pool, type RawListener, type RawMember } from './balancer-shapes.js';

const POOL = { algorithm: 'round_robin', protocol: 'tcp' };
const MONITOR = { timeout_s: 2, delay_s: 3, up_threshold: 2, down_threshold: 2 };
/** HTTP 1.1 would need a host name. */
const HTTP_VERSION = '1.0';
const IDLE_MS = 3_600_000;
const LISTENER = {
  allowed_cidrs: [],
  timeout_client_data_ms: IDLE_MS,
  timeout_member_data_ms: IDLE_MS,
  timeout_member_connect_ms: 5000,
};

export interface Writer {
  balancerId: string;
  /** For a new pool. */
  tags: Labels;
  /** `path` is below `/load-balancers`. */
  write(method: 'POST' | 'PATCH' | 'DELETE', path: string, body?: object): Promise<void>;
  subnetOf(address: string): Promise<string>;
}

/**
 * Compares a balancer's parts with what is wanted. The balancer knows its targets only as members of its pools,
 * so a new pool or member is always made before the one that it replaces goes.
 */
export class PartRepairs {
  constructor(
    private readonly parts: Parts,
    private readonly writer: Writer,
  ) {}

  *all(services: BalancerService[], addresses: string[]): Repairs {
    const kept = new Set<Pool>();
    for (const service of services) {
      // Of twins that two runs made, both take the older.
      const pool = this.parts.pools.find((each) => fits(each, service));
      if (!pool) {
        yield this.newPool(service);
        continue;
      }
      kept.add(pool);
      yield* this.monitor(pool, service);
      for (const address of addresses) yield* this.member(pool, service, address);
      for (const member of pool.members) if (!addresses.includes(member.address)) yield this.dropMember(pool, member);
      yield* this.listener(pool, service);
    }
    for (const listener of this.parts.listeners) {
      if (![...kept].some(({ uuid }) => uuid === listener.pool?.uuid)) yield this.dropListener(listener);
    }
    for (const pool of this.parts.pools) if (!kept.has(pool)) yield* this.dropPool(pool);
  }

  *adding(address: string): Repairs {
    for (const pool of this.parts.pools) if (pool.service) yield* this.member(pool, pool.service, address);
  }

  *removing(address: string | undefined): Repairs {
    for (const pool of this.parts.pools) {
      for (const member of pool.members) if (member.address === address) yield this.dropMember(pool, member);
    }
  }

  /** Neither a pool nor a member's ports can be changed, so such a change takes a new pool. */
  private newPool(service: BalancerService): Repair {
    const { balancerId, tags } = this.writer;
    const old = this.parts.pools.find((pool) => pool.service?.port === service.port);
    const body = {
      name: `port-${service.port}`,
      load_balancer: balancerId,
      ...POOL,
      tags: { ...tags, [PORTS_TAG]: portsOf(service) },
    };
    return {
      edit: old ? faultOf(old) : `port ${service.port} has no pool`,
      title: `for a pool for port ${service.port}`,
      run: () => this.writer.write('POST', '/pools', body),
    };
  }

  private *monitor({ uuid, monitor }: Pool, { port, health: { path } }: BalancerService): Repairs {
    const title = `the health check of port ${port}`;
    const type = path === undefined ? 'tcp' : 'http';
    const http = path === undefined ? undefined : { url_path: path, method: 'GET', expected_codes: ['200-399'] };
    if (!monitor) {
      const body = { pool: uuid, type, ...MONITOR, http: http && { ...http, version: HTTP_VERSION } };
      const run = (): Promise<void> => this.writer.write('POST', '/health-monitors', body);
      return yield { edit: `port ${port} has no health check`, title: `for ${title}`, on: uuid, run };
    }
    const address = `/health-monitors/${monitor.uuid}`;
    if (monitor.type !== type) return yield this.drop(title, address, `${title} is of type ${monitor.type}`);
    if (http && monitor.http?.version !== HTTP_VERSION) {
      return yield this.drop(title, address, `${title} speaks HTTP ${monitor.http?.version}`);
    }
    const patch = (fields: object): Promise<void> => this.writer.write('PATCH', address, fields);
    // The timeout may never be longer than the delay, so a short delay is corrected first.
    const wanted = monitor.delay_s < MONITOR.timeout_s ? { delay_s: MONITOR.delay_s } : MONITOR;
    yield* fieldRepairs({ title, id: monitor.uuid, actual: monitor, wanted, patch });
    if (!http) return;
    const patchHttp = (fields: object): Promise<void> => patch({ http: fields });
    yield* fieldRepairs({ title, id: monitor.uuid, actual: monitor.http, wanted: http, patch: patchHttp });
  }

  private *member(pool: Pool, { port, targetPort, health }: BalancerService, address: string): Repairs {
    const title = `the target ${address} of port ${port}`;
    const path = `/pools/${pool.uuid}/members`;
    const members = pool.members.filter((each) => each.address === address);
    const member = members.find(({ protocol_port }) => protocol_port === targetPort);
    if (!member) {
      const run = async (): Promise<void> => {
        const elsewhere = this.parts.pools.flatMap((each) => each.members).find((each) => each.address === address);
        const subnet = elsewhere?.subnet.uuid ?? (await this.writer.subnetOf(address));
        const body = { name: address, address, subnet, protocol_port: targetPort, monitor_port: health.port };
        await this.writer.write('POST', path, body);
      };
      return yield { edit: `port ${port} lacks the target ${address}`, title: `for ${title}`, on: pool.uuid, run };
    }
    const patch = (fields: object): Promise<void> => this.writer.write('PATCH', `${path}/${member.uuid}`, fields);
    yield* fieldRepairs({ title, id: member.uuid, actual: member, wanted: { enabled: true }, patch });
    for (const other of members) if (other !== member) yield this.dropMember(pool, other);
  }

  private *listener({ uuid }: Pool, { port }: BalancerService): Repairs {
    const title = `the listener of port ${port}`;
    const isOnPort = (each: RawListener): boolean => each.protocol_port === port && each.protocol === 'tcp';
    const near = this.parts.listeners.filter((each) => isOnPort(each) || each.pool?.uuid === uuid);
    const listener = near.find((each) => isOnPort(each) && each.pool?.uuid === uuid);
    for (const other of near) if (other !== listener) yield this.dropListener(other);
    if (!listener) {
      const body = { name: `port-${port}`, pool: uuid, protocol: 'tcp', protocol_port: port, ...LISTENER };
      const run = (): Promise<void> => this.writer.write('POST', '/listeners', body);
      return yield { edit: `port ${port} has no listener`, title: `for ${title}`, on: uuid, run };
    }
    const patch = (fields: object): Promise<void> => this.writer.write('PATCH', `/listeners/${listener.uuid}`, fields);
    yield* fieldRepairs({ title, id: listener.uuid, actual: listener, wanted: LISTENER, patch });
  }

  private dropListener({ uuid, protocol_port: port }: RawListener): Repair {
    return this.drop(`a listener on port ${port}`, `/listeners/${uuid}`, `it has a stray listener on port ${port}`);
  }

  private dropMember(pool: Pool, { uuid, address, protocol_port: port }: RawMember): Repair {
    const edit = `the pool ${pool.name} also sends to ${address}:${port}`;
    return this.drop(`${address}:${port} from the pool ${pool.name}`, `/pools/${pool.uuid}/members/${uuid}`, edit);
  }

  /** Its monitor goes with it. */
  private *dropPool(pool: Pool): Repairs {
    const edit = `it has the stray pool ${pool.name}`;
    for (const member of pool.members) yield { ...this.dropMember(pool, member), edit };
    yield this.drop(`the pool ${pool.name}`, `/pools/${pool.uuid}`, edit);
  }

  private drop(title: string, path: string, edit: string): Repair {
    return { edit, title: `to remove ${title}`, on: path, run: () => this.writer.write('DELETE', path) };
  }
}

function fits({ service: has, algorithm, protocol, members }: Pool, service: BalancerService): boolean {
  if (!has || portsOf(has) !== portsOf(service)) return false;
  if (algorithm !== POOL.algorithm || protocol !== POOL.protocol) return false;
  // A pool takes an address and port only once, so a member that is checked at another port has no successor in it.
  return members.every(
    ({ protocol_port: port, monitor_port }) =>
      port !== service.targetPort || (monitor_port ?? port) === service.health.port,
  );
}

function faultOf({ name, algorithm, protocol }: Pool): string {
  if (algorithm !== POOL.algorithm) return `the algorithm of the pool ${name} is ${algorithm}`;
  if (protocol !== POOL.protocol) return `the protocol of the pool ${name} is ${protocol}`;
  return `a target of the pool ${name} is checked at another port`;
}
