import { tolerate } from '../../src/providers/cloud/api-error.js';
import type { CloudContext } from '../../src/providers/cloud/cloud.js';
import { LABEL, shortDigest } from '../../src/providers/cloud/labels.js';
import { Memo } from '../../src/base/memo.js';
import { bySources, describeRules, formatPorts, parsePorts, type Rule } from '../../src/providers/cloud/rules.js';
import type { HetznerApi, Labelled, Listed } from './api.js';
import type { Server } from './shapes.js';

interface RawFirewall extends Labelled {
  applied_to: unknown[];
  rules: { direction: string; protocol: string; port?: string | null; source_ips?: string[] }[];
}

type Firewall = Listed<RawFirewall>;

/** Servers with the same rules share one firewall, because a project may have only a few dozen. */
export class Firewalls {
  private readonly lists = new Memo();

  constructor(
    private readonly api: HetznerApi,
    private readonly context: CloudContext,
  ) {}

  async read(server: Server): Promise<Rule[] | undefined> {
    const applied = await this.appliedTo(server);
    return applied.length === 0 ? undefined : applied.flatMap(rulesOf);
  }

  /** The new one goes on before the old one comes off, so that the server is never open. */
  async write(server: Server, rules: Rule[] | undefined): Promise<void> {
    const target = [{ type: 'server', server: { id: Number(server.id) } }];
    const wanted = rules && (await this.provide(rules));
    if (wanted && !server.firewallIds.includes(wanted)) {
      await this.api.actAndWait(`/firewalls/${wanted}`, 'apply_to_resources', { apply_to: target });
    }
    for (const old of (await this.appliedTo(server)).filter(({ id }) => id !== wanted)) {
      await this.api.actAndWait(`/firewalls/${old.id}`, 'remove_from_resources', { remove_from: target });
    }
    await this.deleteUnused();
  }

  /** The id of a firewall with exactly these rules. */
  provide(rules: Rule[]): Promise<string> {
    const { owner, shared } = this.context;
    const digest = shortDigest(describeRules(rules));
    const body = { rules: bySources(rules).map(toRaw) };
    return shared.memo.get(`firewall ${digest}`, async () => {
      const labels = owner.labels({ [LABEL.rules]: digest });
      const firewall = await shared.findOrMake({
        title: `firewall for ${describeRules(rules)}`,
        find: async () => (await this.list()).filter((each) => each.labels[LABEL.rules] === digest),
        make: () => this.api.make('firewall', { name: owner.name('firewall', digest), labels, ...body }),
      });
      if (describeRules(rulesOf(firewall)) !== describeRules(rules)) {
        await this.api.actAndWait(`/firewalls/${firewall.id}`, 'set_rules', body);
      }
      this.lists.clear();
      return firewall.id;
    });
  }

  async release(): Promise<void> {
    await this.context.shared.sweep('firewall', await this.list(), ({ id }) =>
      this.api.call('DELETE', `/firewalls/${id}`),
    );
  }

  private async deleteUnused(): Promise<void> {
    for (const { id, labels, applied_to } of await this.list()) {
      if (applied_to.length > 0 || this.context.shared.memo.has(`firewall ${labels[LABEL.rules]}`)) continue;
      await tolerate(this.api.call('DELETE', `/firewalls/${id}`), 'busy', 'missing');
    }
  }

  private async list(): Promise<Firewall[]> {
    return this.context.shared.own(await this.api.ofInfra<RawFirewall>('firewalls'));
  }

  private async appliedTo({ firewallIds }: Server): Promise<Firewall[]> {
    if (firewallIds.length === 0) return [];
    const own = await this.lists.get(firewallIds.join(), () => this.list());
    return own.filter(({ id }) => firewallIds.includes(id));
  }
}

function rulesOf({ rules }: Firewall): Rule[] {
  return rules
    .filter(({ direction }) => direction === 'in')
    .flatMap(({ protocol, port, source_ips = [] }) =>
      source_ips.map((source) => ({ protocol, source, ...(port && { ports: parsePorts(port) }) })),
    );
}

function toRaw({ protocol, ports, sources }: Rule & { sources: string[] }): RawFirewall['rules'][number] {
  return { direction: 'in', protocol, source_ips: sources, ...(ports && { port: formatPorts(ports) }) };
}
