import { join } from 'node:path';
import { ProvisioningError } from '../base/errors/error.js';
import { firstErrorOf } from '../base/errors/problems.js';
import { merge } from '../config/yaml/tree.js';
import type { Operator } from '../base/operator.js';
import { Account } from '../providers/account.js';
import type { Machine, ProviderContext } from '../providers/provider.js';
import { offlineAddresses, type AddressBook, type Addresses } from '../render/addresses.js';
import type { Facts, Values } from '../render/values.js';
import type { AccountDeclaration, Infra, Server } from '../config/settings/infra.js';
import type { LiveTopologies } from '../config/topologies/live.js';
import { WORK_FOLDER, workFolder } from '../config/settings/work-folder.js';
import type { LoadBalancer } from '../config/settings/balancers.js';
import type { Balancer } from '../providers/balancers.js';

/** What the providers say exists. An account that cannot be asked fails only what needs it. */
export class Fleet implements AddressBook {
  revision = 0;
  /** For resolving references to addresses. */
  readonly facts: Facts = {
    address: (server, which) => {
      const { pub, priv, known } = this.addressesOf(server);
      const address = which === 'public_ip' ? pub : priv;
      if (!known) return undefined;
      if (address !== '') return address;
      throw new ProvisioningError('no_address', `${server.hostname} has no ${which.replace('_ip', '')} address`);
    },
  };
  /** What the machines say of the infra's topologies. */
  readonly topologies: LiveTopologies | undefined;
  private readonly accounts = new Map<AccountDeclaration, Account | ProvisioningError>();
  private readonly asked = new Map<AccountDeclaration, Promise<void>>();
  /** The servers that a plan would have replaced by now. */
  private readonly outgoing = new Set<Server>();
  private readonly strays = new Map<string, Server>();

  constructor(
    private readonly infra: Infra,
    private readonly values: Values,
    private readonly operator: Operator,
    private readonly signal: AbortSignal,
  ) {
    this.topologies = infra.topologies?.live();
  }

  /** Asks the accounts of these servers, or all accounts, once each. */
  async observe(servers?: Server[]): Promise<void> {
    const wanted = new Set(servers?.map((server) => server.account) ?? this.infra.accounts.values());
    const open = async (declaration: AccountDeclaration): Promise<void> => {
      this.accounts.set(declaration, await this.open(declaration).catch(firstErrorOf));
      this.revision++;
    };
    for (const declaration of wanted) if (!this.asked.has(declaration)) this.asked.set(declaration, open(declaration));
    await Promise.all([...wanted].flatMap((declaration) => this.asked.get(declaration) ?? []));
    this.signal.throwIfAborted();
  }

  /** Throws if the account could not be asked. */
  accountOf({ account: declaration }: Pick<Server, 'account'>): Account {
    const account = this.accounts.get(declaration) ?? new Error(`the account ${declaration.name} was not observed`);
    if (account instanceof Error) throw account;
    return account;
  }

  failureOf({ account: declaration }: Pick<Server, 'account'>): ProvisioningError | undefined {
    const account = this.accounts.get(declaration);
    return account instanceof Error ? account : undefined;
  }

  /** Throws if its account could not be asked. Undefined if there is no such machine, or nobody was asked. */
  machineOf(server: Server): Machine | undefined {
    if (!this.accounts.has(server.account)) return undefined;
    const account = this.accountOf(server);
    const machine = account.machine(server.hostname);
    if (machine || server.renamedFrom === undefined) return machine;
    return account.machine(server.renamedFrom);
  }

  /** As `machineOf`, but undefined also where the account could not be asked. */
  knownMachine(server: Server): Machine | undefined {
    return this.failureOf(server) ? undefined : this.machineOf(server);
  }

  /** Throws if its account could not be asked. Undefined if there is no such balancer, or nobody was asked. */
  async balancerOf(declared: LoadBalancer): Promise<Balancer | undefined> {
    return this.accounts.has(declared.account) ? this.accountOf(declared).balancers?.named(declared.name) : undefined;
  }

  /** The end of its console, where the provider has one. */
  async consoleOf(server: Server): Promise<string | undefined> {
    const machine = this.knownMachine(server);
    const text = machine && (await this.accountOf(server).console(machine));
    // Such a provider is asked for the server's state too, since a machine that fails to boot may switch off.
    if (text !== undefined) await this.change(server, (account) => account.refresh());
    return text;
  }

  /** The servers of the settings, and those that are beyond their pool's `replicas`. */
  servers(): Server[] {
    return [...this.infra.servers.values(), ...(this.topologies?.surplus ?? [])];
  }

  /** `servers` and `orphans`. */
  all(): Server[] {
    return [...this.servers(), ...this.orphans()];
  }

  /** One of `servers`. */
  server(hostname: string): Server | undefined {
    return this.infra.servers.get(hostname) ?? this.topologies?.surplus.find((each) => each.hostname === hostname);
  }

  /** True only where its provider says that there is no such server. */
  isMissing(server: Server): boolean {
    return this.accounts.has(server.account) && !this.failureOf(server) && !this.machineOf(server);
  }

  missing(servers: Server[]): Server[] {
    return servers.filter((server) => this.isMissing(server));
  }

  /** Runs something that may give a server other addresses. */
  async change(server: Server, work: (account: Account) => Promise<void>): Promise<void> {
    try {
      await work(this.accountOf(server));
    } finally {
      this.revision++;
    }
  }

  /** For a plan that would replace this server. Its successor's addresses are not known. */
  forgetAddresses(server: Server): void {
    this.outgoing.add(server);
    this.revision++;
  }

  addressesOf(server: Server): Addresses {
    const machine = this.machineOf(server);
    if (!machine || this.outgoing.has(server)) return offlineAddresses.addressesOf(server);
    const known = machine.state !== 'pending' || !machine.unfinished;
    const { id, publicIp = '', privateIp = '', volumes } = machine;
    return { pub: publicIp, priv: privateIp, known, id, devices: volumes };
  }

  /** Servers that carry this infra's labels, but have left its settings. */
  orphans(): Server[] {
    const renamed = [...this.infra.servers.values()].filter(({ renamedFrom }) => renamedFrom !== undefined);
    const spokenFor = new Set(renamed.map((server) => this.knownMachine(server)));
    return [...this.accounts].flatMap(([declaration, account]) => {
      const machines = account instanceof Error ? [] : account.all();
      const left = machines.filter(
        (each) => this.server(each.hostname)?.account !== declaration && !spokenFor.has(each),
      );
      return left.map(({ hostname }) => this.stray(declaration, hostname));
    });
  }

  private stray(account: AccountDeclaration, hostname: string): Server {
    const key = `${account.name} ${hostname}`;
    const settings = merge(this.infra.settings.defaults_servers, { hostname });
    const flags = { absent: true, orphan: true, maintenance: false, protect: false };
    const server = this.strays.get(key) ?? { hostname, account, labels: {}, ...flags, settings, installs: [] };
    this.strays.set(key, server);
    return server;
  }

  private async open(declaration: AccountDeclaration): Promise<Account> {
    const { infra, values, operator, signal } = this;
    const declared: ProviderContext['declared'] = [];
    for (const server of infra.servers.values()) {
      if (server.account !== declaration) continue;
      // An address that cannot be resolved fails its own server, when that is reached.
      const read = async (key: 'network_public_ip' | 'network_private_ip'): Promise<string | undefined> =>
        values.setting(server, key).catch(() => undefined);
      declared.push({
        hostname: server.hostname,
        publicIp: await read('network_public_ip'),
        privateIp: await read('network_private_ip'),
      });
    }
    const settings = await values.accountSettings(declaration);
    values.markSecret([settings.token, settings.key?.secret]);
    const provider = await declaration.type.open({
      infraName: infra.name,
      accountName: declaration.name,
      settings,
      infraFolder: infra.folder,
      workFolder: () => workFolder(infra.folder),
      workPath: join(infra.folder, WORK_FOLDER),
      declared,
      operator,
      signal,
    });
    const account = new Account(provider, signal);
    await account.refresh();
    this.topologies?.recognise(declaration, account.all());
    return account;
  }
}
