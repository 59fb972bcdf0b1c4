import { createHash, randomUUID } from 'node:crypto';
import { mkdirSync, realpathSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import { ProvisioningError } from '../../../src/base/errors/error.js';
import { parseJson } from '../../../src/base/text/json.js';
import { isSameTarget, type BalancerSpec, type BalancerTarget } from '../../../src/providers/balancers.js';
import { shortDigest } from '../../../src/providers/cloud/labels.js';
import { createFile, listFolder, readIfThere, removeTree } from '../files.js';

const FORMAT = 1;
const RECORD = 'balancer.json';
const PORTS = 'ports.json';
const TARGET = /^target-\w+\.json$/;

export type Target = Required<BalancerTarget>;

export interface BalancerRecord extends Omit<BalancerSpec, 'zone' | 'plan'> {
  id: string;
}

/** All the files of one balancer. Each target has its own, so that two runs never undo each other's changes. */
export class BalancerFolder {
  readonly log: string;
  /** The folder for the claims of its daemons. */
  readonly run: string;

  constructor(readonly path: string) {
    this.log = join(path, 'daemon.log');
    this.run = join(path, 'run');
  }

  read(): BalancerRecord | undefined {
    return this.readFile<BalancerRecord>(RECORD);
  }

  /** A balancer that exists keeps its id, and whether it is public. */
  write({ name, isPublic, services, protect }: BalancerSpec): void {
    mkdirSync(this.run, { recursive: true, mode: 0o700 });
    const fresh = { id: randomUUID(), name, isPublic, services, protect };
    if (createFile(join(this.path, RECORD), serialize(fresh))) return;
    this.writeFile(RECORD, { ...fresh, ...this.read(), services, protect });
  }

  targets(): Target[] {
    return listFolder(this.path).flatMap(({ name }) => {
      const stored = TARGET.test(name) ? this.readFile<Target>(name) : undefined;
      return stored ? { id: stored.id, address: stored.address } : [];
    });
  }

  addTarget({ id, address }: Target): void {
    this.writeFile(targetFile(id), { id, address });
  }

  removeTarget(target: BalancerTarget): void {
    for (const each of this.targets()) {
      if (isSameTarget(each, target)) rmSync(join(this.path, targetFile(each.id)), { force: true });
    }
  }

  /** The port that it listens on for each service. A copy of the folder has none, since the original may need them. */
  ports(marker: string): Record<number, number> {
    const stored = this.readFile<{ marker: string; ports: Record<number, number> }>(PORTS);
    return stored?.marker === marker ? stored.ports : {};
  }

  writePorts(marker: string, ports: Record<number, number>): void {
    this.writeFile(PORTS, { marker, ports });
  }

  /** Tells this balancer from a later one of its name, and from a copy of its folder. */
  marker({ id }: BalancerRecord): string {
    return createHash('sha256').update(id).update(realpathSync.native(this.path)).digest('hex').slice(0, 32);
  }

  /** Removes the record last, so that the balancer is listed for as long as anything of it is left. */
  async remove(): Promise<void> {
    for (const { name } of listFolder(this.path)) {
      if (name !== RECORD) await removeTree(Buffer.from(join(this.path, name)));
    }
    rmSync(this.path, { recursive: true, force: true, maxRetries: 3 });
  }

  private writeFile(name: string, content: object): void {
    writeFileAtomic.sync(join(this.path, name), serialize(content), { mode: 0o600 });
  }

  private readFile<Content>(name: string): Content | undefined {
    const file = join(this.path, name);
    const text = readIfThere(file);
    if (text === undefined) return undefined;
    const { format, ...content } = (parseJson(text) ?? {}) as { format?: unknown };
    if (format === FORMAT) return content as Content;
    const hint =
      typeof format === 'number'
        ? 'A newer version of provisioning wrote it. Upgrade.'
        : 'It is damaged. Remove it, and `apply` writes it again.';
    throw new ProvisioningError('unknown_format', `${file} is not of format ${FORMAT}`, { hint });
  }
}

const targetFile = (id: string): string => `target-${shortDigest(id)}.json`;

const serialize = (content: object): string => `${JSON.stringify({ format: FORMAT, ...content }, undefined, 2)}\n`;
