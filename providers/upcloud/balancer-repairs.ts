import type { BalancerService } from '../../src/providers/balancers.js';
import { unlessMissing } from '../../src/providers/cloud/api-error.js';
import { fieldRepairs, type Repair, type Repairs } from '../../src/providers/cloud/repairs.js';
import type { UpCloudApi } from './api.js';
import {
  backendName,
  backendProperties,
  FRONTEND_PROPERTIES,
  frontendFields,
  frontOf,
  newFrontend,
  serviceOf,
  type RawBackend,
  type RawBalancer,
  type RawFrontend,
  type RawMember,
} from './balancer-shapes.js';

/** For a new member of a balancer whose plan is no longer listed. */
const SESSIONS = 50_000;

/**
 * Compares a balancer's parts with what is wanted. The balancer knows its targets only as members of its backends,
 * so a new backend is always made before the one that it replaces goes.
 */
export class PartRepairs {
  private readonly backends: RawBackend[];
  private readonly frontends: RawFrontend[];

  constructor(
    private readonly api: UpCloudApi,
    private readonly raw: RawBalancer,
    /** What the plan allows. Each member may take all of it. */
    private readonly sessions: number | undefined,
  ) {
    this.backends = raw.backends ?? [];
    this.frontends = raw.frontends ?? [];
  }

  *all(services: BalancerService[], addresses: string[]): Repairs {
    for (const service of services) yield* this.backend(service, addresses);
    const onPort = (port: number): RawFrontend | undefined => this.frontends.find((each) => each.port === port);
    const kept = services.map(({ port }) => onPort(port));
    for (const frontend of this.frontends) {
      if (kept.includes(frontend)) continue;
      yield this.drop(`the frontend ${frontend.name} on port ${frontend.port}`, 'frontends', frontend.name);
    }
    for (const service of services) yield* this.frontend(service, onPort(service.port));
    for (const { name } of this.backends) {
      if (!services.map(backendName).includes(name)) yield this.drop(`the backend ${name}`, 'backends', name);
    }
    const patch = this.patcher();
    yield* fieldRepairs({ title: 'the balancer', actual: this.raw, wanted: { configured_status: 'started' }, patch });
  }

  *adding(address: string): Repairs {
    for (const backend of this.backends) {
      const service = serviceOf(backend);
      if (service) yield* this.member(backend, service, address);
    }
  }

  *removing(address: string | undefined): Repairs {
    for (const backend of this.backends) {
      for (const member of backend.members ?? []) {
        if (address && member.ip === address) yield this.dropMember(backend, member);
      }
    }
  }

  private *backend(service: BalancerService, addresses: string[]): Repairs {
    const name = backendName(service);
    const title = `the backend ${name}`;
    const properties = backendProperties(service);
    const backend = this.backends.find((each) => each.name === name);
    if (!backend) {
      const members = addresses.map((address) => this.newMember(service, address, []));
      return yield this.make(title, { name, members, properties }, 'backends');
    }
    const patch = (fields: object): Promise<void> => this.patcher('backends', name)({ properties: fields });
    yield* fieldRepairs({ title, actual: backend.properties, wanted: properties, patch });
    for (const address of addresses) yield* this.member(backend, service, address);
    for (const member of backend.members ?? []) {
      if (member.type !== 'static' || !addresses.includes(member.ip ?? '')) yield this.dropMember(backend, member);
    }
  }

  private *member(backend: RawBackend, service: BalancerService, address: string): Repairs {
    const { name, members = [] } = backend;
    const title = `the target ${address} of the backend ${name}`;
    const [member, ...twins] = members.filter(({ type, ip }) => type === 'static' && ip === address);
    if (!member) return yield this.make(title, this.newMember(service, address, members), 'backends', name, 'members');
    const patch = this.patcher('backends', name, 'members', member.name);
    yield* fieldRepairs({ title, actual: member, wanted: this.memberFields(service), patch });
    for (const twin of twins) yield this.dropMember(backend, twin);
  }

  private *frontend(service: BalancerService, frontend: RawFrontend | undefined): Repairs {
    const title = `the frontend of port ${service.port}`;
    const network = frontOf(this.raw)?.name ?? '';
    if (!frontend) {
      const body = newFrontend(service, network);
      return yield this.make(title, { ...body, name: freeName(body.name, this.frontends) }, 'frontends');
    }
    const { name, rules = [], tls_configs: certificates = [] } = frontend;
    // HTTP/2 needs a certificate, and rules may need HTTP mode, which gives this order.
    const patch = this.patcher('frontends', name);
    const patchProperties = (fields: object): Promise<void> => patch({ properties: fields });
    yield* fieldRepairs({ title, actual: frontend.properties, wanted: FRONTEND_PROPERTIES, patch: patchProperties });
    for (const rule of rules)
      yield this.drop(`the rule ${rule.name} of ${title}`, 'frontends', name, 'rules', rule.name);
    for (const each of certificates) {
      yield this.drop(`the certificate ${each.name} of ${title}`, 'frontends', name, 'tls-configs', each.name);
    }
    yield* fieldRepairs({ title, actual: frontend, wanted: frontendFields(service, network), patch });
  }

  private newMember(service: BalancerService, ip: string, others: RawMember[]): object {
    const name = freeName(`ip-${ip.replaceAll('.', '-')}`, others);
    return { name, type: 'static', ip, max_sessions: SESSIONS, ...this.memberFields(service) };
  }

  private memberFields({ targetPort }: BalancerService): object {
    return { port: targetPort, weight: 100, enabled: true, ...(this.sessions && { max_sessions: this.sessions }) };
  }

  private dropMember(backend: RawBackend, { name }: RawMember): Repair {
    return this.drop(`the member ${name} of the backend ${backend.name}`, 'backends', backend.name, 'members', name);
  }

  private make(title: string, body: object, ...path: string[]): Repair {
    return { edit: `it lacks ${title}`, title: `for ${title}`, run: () => this.api.call('POST', this.url(path), body) };
  }

  private patcher(...path: string[]): (fields: object) => Promise<void> {
    return (fields) => this.api.call('PATCH', this.url(path), fields);
  }

  private drop(title: string, ...path: string[]): Repair {
    const run = (): Promise<void> => unlessMissing(this.api.call('DELETE', this.url(path)));
    return { edit: `it also has ${title}`, title: `to remove ${title}`, run };
  }

  private url(path: string[]): string {
    return ['/load-balancer', this.raw.uuid, ...path.map(encodeURIComponent)].join('/');
  }
}

/** A part that was edited by hand may still have the usual name. */
function freeName(name: string, others: { name: string }[]): string {
  return others.some((each) => each.name === name) ? freeName(`${name}-new`, others) : name;
}
