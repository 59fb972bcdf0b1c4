import { join } from 'node:path';
import { ProvisioningError } from '../../../src/base/errors/error.js';
import type { Balancer, Balancers, BalancerSpec, BalancerTarget } from '../../../src/providers/balancers.js';
import { labelValue, shortDigest } from '../../../src/providers/cloud/labels.js';
import type { ProviderContext } from '../../../src/providers/provider.js';
import { balancerMissing } from '../../../src/providers/stand-in.js';
import { LOOPBACK } from '../claims.js';
import { listFolder, unlessJustDeleted } from '../files.js';
import { askDaemon, endDaemon, keepUp, type Launch } from './control.js';
import { BalancerFolder, type Target } from './folder.js';

/** What differs between the providers whose balancers are daemons on this machine. */
export interface Site {
  /** The folder that holds the balancers' folders. */
  root: string;
  /** Called before a balancer's folder is made. */
  makeRoot?: () => void;
  /** The daemon's file in the package. */
  program: string;
  /** This machine's loopback address, as servers see it. */
  addressForServers: string;
}

/** Balancers that are each a folder, and a daemon that listens on loopback. */
export class DaemonBalancers implements Balancers {
  /** How the names of this account's folders start. */
  private readonly prefix: string;

  constructor(
    private readonly context: Pick<ProviderContext, 'infraName' | 'accountName' | 'signal'>,
    private readonly site: Site,
  ) {
    this.prefix = `balancer-${shortDigest(JSON.stringify([context.infraName, context.accountName]))}-`;
  }

  async list(): Promise<Balancer[]> {
    const { root } = this.site;
    const own = listFolder(root).filter(({ name }) => name.startsWith(this.prefix));
    const each = own.map(({ name }) => this.describe(new BalancerFolder(join(root, name))).catch(unlessJustDeleted));
    return (await Promise.all(each)).filter((balancer) => balancer !== undefined);
  }

  async put(spec: BalancerSpec, timeoutMs: number): Promise<void> {
    this.site.makeRoot?.();
    this.folder(spec.name).write(spec);
    await this.serve(spec.name, timeoutMs);
  }

  async addTarget(name: string, target: Target, timeoutMs: number): Promise<void> {
    this.existing(name).addTarget(target);
    await this.serve(name, timeoutMs);
  }

  /** A dead daemon stays dead, so that a port which it cannot have back keeps no server from leaving. */
  async removeTarget(name: string, target: BalancerTarget): Promise<void> {
    const folder = this.existing(name);
    folder.removeTarget(target);
    await askDaemon(folder);
  }

  async delete(name: string, timeoutMs: number): Promise<void> {
    const folder = this.folder(name);
    await endDaemon(folder, this.launch(name, timeoutMs)).catch(unlessJustDeleted);
    await folder.remove();
  }

  private async describe(folder: BalancerFolder): Promise<Balancer | undefined> {
    const record = folder.read();
    if (!record) return undefined;
    const status = await askDaemon(folder);
    const ports = folder.ports(folder.marker(record));
    const { addressForServers } = this.site;
    return {
      ...record,
      address: record.isPublic ? LOOPBACK : addressForServers,
      ports,
      sources: [addressForServers],
      targets: folder
        .targets()
        .map((target) => ({ ...target, isHealthy: status?.healthy.includes(target.id) ?? false })),
      edits: status?.taken.map((port) => `another program has its port ${port}`) ?? ['its process does not answer'],
      isUnfinished: record.services.some(({ port }) => ports[port] === undefined),
    };
  }

  private async serve(name: string, timeoutMs: number): Promise<void> {
    const folder = this.folder(name);
    const [port] = (await keepUp(folder, this.launch(name, timeoutMs))).taken;
    if (port === undefined) return;
    throw new ProvisioningError(
      'address_unusable',
      `Another program has the port ${port} of the load balancer ${name}`,
      {
        hint: `End that program. Or remove ${folder.path}, and \`apply\` makes the balancer anew with other ports.`,
      },
    );
  }

  private launch(name: string, timeoutMs: number): Launch {
    return { name, timeoutMs, program: this.site.program, signal: this.context.signal };
  }

  private existing(name: string): BalancerFolder {
    const folder = this.folder(name);
    if (!folder.read()) throw balancerMissing(name);
    return folder;
  }

  private folder(name: string): BalancerFolder {
    return new BalancerFolder(join(this.site.root, this.prefix + labelValue(name)));
  }
}
