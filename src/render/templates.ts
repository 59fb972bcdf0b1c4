// Gives each template the names that it sees, and renders it.
import { hasCode, ProvisioningError } from '../base/errors/error.js';
import { Memo } from '../base/memo.js';
import type { PackageFile } from '../config/library/file.js';
import { isResolved } from '../config/references/deferred.js';
import type { Infra, Install, Server } from '../config/settings/infra.js';
import { presentServers } from '../config/settings/select.js';
import type { Source } from '../config/yaml/source.js';
import { orderedJson, type Tree } from '../config/yaml/tree.js';
import { ansibleLookup } from '../templates/ansible/variables.js';
import type { Remark } from '../templates/context.js';
import { toValue } from '../templates/data.js';
import { renderTemplate, type RenderSession } from '../templates/render.js';
import type { Lookup } from '../templates/scope.js';
import type { Dialect } from '../templates/syntax/options.js';
import type { Value } from '../templates/values.js';
import type { AddressBook } from './addresses.js';
import { ansibleNames, inventoryNames } from './ansible-names.js';
import type { Reads } from './reads.js';
import { PLACEHOLDER_FACTS, serverFactsOf, type SystemFacts } from './system-facts.js';
import { TemplateFiles } from './template-files.js';

export interface TemplateJob {
  install: Install;
  template: Source;
  /** The folder that holds it. */
  files: PackageFile[];
  dialect: Dialect;
  reads: Reads;
  vars: Tree;
  withheld: string[];
  facts: SystemFacts | undefined;
}

/** What a template reads must show in its text, since its install waits for that. */
const unforeseen = (what: string): Error =>
  new ProvisioningError('template_error', `reading ${what} by a name that is computed is not supported`);

/** Renders templates against one view of the servers' addresses. */
export class Templates {
  /** What many renders share, such as the list of servers. */
  private readonly shared = new Memo();
  /** Templates that went over a limit. They fail at once for the next server, since each try can take seconds. */
  private readonly overLimit = new Map<Source, ProvisioningError>();
  /** The last result of each template that does not read `server`, which most often holds for the next server too. */
  private readonly latest = new Map<Source, { inputs: string; text: string; remarks: Remark[] }>();

  constructor(
    private readonly infra: Infra,
    private readonly book: AddressBook,
  ) {}

  /** Adds the template's remarks to `remarks`, also if it then throws. */
  render(job: TemplateJob, remarks: Remark[] = []): string {
    const { install, template, files, dialect, reads, vars, withheld } = job;
    const known = this.overLimit.get(template);
    if (known) throw known;
    const { kind, name, profile, role } = install;
    const inputs = reads.readsServer ? undefined : orderedJson([dialect, kind, name, profile, role, vars, withheld]);
    const latest = this.latest.get(template);
    if (latest && latest.inputs === inputs) {
      remarks.push(...latest.remarks);
      return latest.text;
    }
    let loadsOthers = false;
    try {
      const text = renderTemplate({
        source: template,
        dialect,
        remarks,
        mayRunLong: reads.mayRunLong,
        names: (session) => (dialect === 'ansible' ? this.ansibleNames(job, session) : this.names(job)),
        find(path, from) {
          loadsOthers = true;
          return TemplateFiles.of(files).find(path, from);
        },
      });
      // Another server may have other files of those names.
      if (inputs !== undefined && !loadsOthers) this.latest.set(template, { inputs, text, remarks: [...remarks] });
      return text;
    } catch (error) {
      if (hasCode(error, 'over_limit')) this.overLimit.set(template, error as ProvisioningError);
      throw error;
    }
  }

  /** Forgets what was worked out from the addresses. */
  clear(): void {
    this.shared.clear();
    this.latest.clear();
  }

  private names({ install, dialect, reads, vars, withheld, facts = PLACEHOLDER_FACTS }: TemplateJob): Lookup {
    const { infra } = this;
    const own = new Memo<Value>();
    const ownValue = (name: string, data: () => unknown): Value => own.get(name, () => toValue(data(), dialect));
    const sharedValue = (key: string, data: () => unknown): Value =>
      this.shared.get(`${dialect} ${key}`, () => toValue(data(), dialect, true));
    const cluster = { name: install.name, profile: install.profile, role: install.role };
    const members = (): object[] =>
      (infra.clusters.get(install.name)?.members ?? []).map(({ server, role }) => ({ ...this.describe(server), role }));
    return (name) => {
      switch (name) {
        case 'infra':
          return ownValue(name, () => ({ name: infra.name }));
        case 'vars':
          return ownValue(name, () => vars);
        case 'withheld':
          return ownValue(name, () => withheld);
        case 'server':
          return ownValue(name, () => ({
            ...this.describe(install.server),
            ...(reads.needsFacts && { facts: serverFactsOf(facts) }),
          }));
        case 'servers':
          return reads.listsServers
            ? sharedValue(name, () => presentServers(infra).map((each) => this.describe(each)))
            : undefined;
        case 'cluster':
          if (install.kind !== 'cluster') return undefined;
          if (!reads.listsMembers) return ownValue(name, () => cluster);
          return sharedValue(JSON.stringify(cluster), () => ({ ...cluster, members: members() }));
      }
      return undefined;
    };
  }

  private ansibleNames(job: TemplateJob, session: RenderSession): Lookup {
    const { install, vars, reads } = job;
    const facts = (): SystemFacts => {
      if (!reads.needsFacts) throw unforeseen('a fact');
      return job.facts ?? PLACEHOLDER_FACTS;
    };
    const addressOf = (server: Server): string =>
      this.book.addressesOf(server).pub || this.book.addressesOf(server).priv;
    const others: Lookup = (name) => {
      if (name === 'provisioning') {
        const names = this.names(job);
        const keys = ['infra', 'server', 'servers', 'cluster', 'withheld'].filter((key) => names(key) !== undefined);
        return new Map(keys.map((key) => [key, names(key) ?? null]));
      }
      if (name !== 'groups' && name !== 'hostvars') return undefined;
      if (!reads.listsServers) throw unforeseen(name);
      return this.shared.get('inventory', () => inventoryNames(presentServers(this.infra), addressOf)).get(name);
    };
    const { server, packageName } = install;
    const provided = ansibleNames({ server, address: addressOf(server), packageName, facts, others });
    return ansibleLookup(session, { vars, schemas: install.package?.manifest.vars, provided });
  }

  private describe(server: Server): object {
    const { pub, priv, devices = [] } = this.book.addressesOf(server);
    const written = isResolved(server.settings.storages)
      ? (server.settings.storages as { name: string }[] | undefined)
      : [];
    const storages = (written ?? []).map((storage) => ({
      filesystem: 'ext4',
      mount_path: '',
      ...storage,
      device: devices.find(({ name }) => name === storage.name)?.device ?? '',
    }));
    return { hostname: server.hostname, labels: server.labels, ip_addresses: { pub, priv }, storages };
  }
}
