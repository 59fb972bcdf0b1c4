import pLimit from 'p-limit';
import { ProvisioningError, toProvisioningError } from '../../base/errors/error.js';
import { suggest } from '../../base/errors/suggest.js';
import type { Operator } from '../../base/operator.js';
import { fingerprintOf } from '../yaml/fingerprint.js';
import { childOf } from '../yaml/tree.js';
import { readFromCommand } from './commands.js';
import type { SecretSources } from './sources.js';
import { readSopsFile, type Plaintexts, type SopsFile } from './sops/file.js';
import { Identities } from './sops/identities.js';
import {
  childrenOf,
  invalid,
  isLeaf,
  leavesOf,
  merge,
  subtree,
  type Leaf,
  type SopsPath,
  type SopsTree,
} from './sops/tree.js';
import { unlockFile } from './sops/unlock.js';
import { sopsText } from './sops/value.js';

interface Contents {
  files: SopsFile[];
  /** The files after the last broken one, merged. Earlier ones are left out, since it could override them. */
  merged: SopsTree;
  broken?: ProvisioningError;
}

/** An infra's SOPS files, as one tree in which later files win. A command wins over them all. */
export class Secrets {
  private contents: Contents | undefined;
  private readonly identities: Identities;
  private readonly unlocked = new Map<string, Plaintexts | ProvisioningError>();
  private readonly triedOnline = new Set<string>();
  /** Unlocks one file at a time, so that two prompts never share the terminal. */
  private readonly queue = pLimit(1);

  private readonly files: string[];
  /** What each command has printed. */
  private readonly printed = new Map<string, string | ProvisioningError>();

  constructor(
    private readonly sources: SecretSources,
    private readonly operator: Operator,
  ) {
    this.files = sources.files;
    this.identities = new Identities(operator);
  }

  /** Whether a secret exists, which needs no key. Returns undefined if a broken file might hold it. */
  has(path: SopsPath): boolean | undefined {
    if (this.commandOf(path)) return path.length === 1;
    const { merged, broken } = this.read();
    if (subtree(merged, path)) return true;
    return broken ? undefined : false;
  }

  names(path: SopsPath): string[] {
    const inFiles = childrenOf(subtree(this.read().merged, path)).map(([key]) => String(key));
    return path.length === 0 ? [...inFiles, ...Object.keys(this.sources.commands ?? {})] : inFiles;
  }

  /** Decrypts the files and runs the commands that supply these paths. A failure is kept, and thrown later by `get`. */
  unlock(paths: SopsPath[], { offline }: { offline: boolean }): Promise<void> {
    const inFiles = paths.filter((path) => !this.commandOf(path));
    const leaves = inFiles.flatMap((path) => leavesOf(subtree(this.read().merged, path) ?? []));
    const needed = new Set(leaves.map(([leaf]) => leaf.position.file));
    return this.queue(async () => {
      for (const file of this.read().files) if (needed.has(file.path)) await this.attempt(file, offline);
      for (const path of offline ? [] : paths) {
        const [name, command] = [String(path[0]), this.commandOf(path)];
        if (!command || this.printed.has(name)) continue;
        this.printed.set(name, await readFromCommand(name, command, this.sources.folder ?? '.', this.operator));
      }
    });
  }

  /** Returns a secret that has been unlocked, and registers each encrypted value in it for masking. */
  get(path: SopsPath): unknown {
    if (this.commandOf(path)) return this.fromCommand(path);
    const { merged, broken } = this.read();
    const found = subtree(merged, path);
    if (broken && (!found || found instanceof Map)) throw broken;
    if (!found) throw this.missing(path);
    return this.reveal(found);
  }

  /** A digest of the files' content, which does not depend on their paths. */
  fingerprint(): string {
    const texts = this.read().files.map(({ text }) => text.replaceAll('\r\n', '\n'));
    return fingerprintOf([...texts, ...Object.entries(this.sources.commands ?? {})]);
  }

  private commandOf([name = '']: SopsPath): string[] | undefined {
    return childOf(this.sources.commands, String(name)) as string[] | undefined;
  }

  private fromCommand(path: SopsPath): string {
    const name = String(path[0]);
    if (path.length > 1)
      throw new ProvisioningError('secret_missing', `${name} comes from a command, so it has no parts`);
    const printed =
      this.printed.get(name) ?? new ProvisioningError('secret_locked', `the command of ${name} is not run offline`);
    if (typeof printed !== 'string') throw printed;
    return printed;
  }

  private read(): Contents {
    if (this.contents) return this.contents;
    const contents: Contents = { files: [], merged: new Map() };
    for (const path of this.files.filter((file, index) => index === this.files.lastIndexOf(file))) {
      try {
        const file = readSopsFile(path);
        // Refuse a missing file if there are several. Skipping it would expose the values that it was meant to
        // override.
        if (!file && this.files.length > 1)
          throw invalid(`${path} does not exist`, undefined, '`secrets.files` names it.');
        if (!file) continue;
        contents.files.push(file);
        contents.merged = merge(contents.merged, file.values);
      } catch (error) {
        contents.broken = toProvisioningError(error);
        contents.merged = new Map();
      }
    }
    this.contents = contents;
    return contents;
  }

  private async attempt(file: SopsFile, offline: boolean): Promise<void> {
    // Try a file again only after a failure offline, since more keys are at hand online.
    const earlier = this.unlocked.get(file.path);
    if (earlier instanceof Map || (earlier && offline) || this.triedOnline.has(file.path)) return;
    if (!offline) this.triedOnline.add(file.path);
    this.unlocked.set(file.path, await unlockFile(file, this.identities, offline).catch(toProvisioningError));
  }

  private reveal(tree: SopsTree): unknown {
    if (isLeaf(tree)) return this.revealLeaf(tree);
    if (Array.isArray(tree)) return tree.map((item) => this.reveal(item));
    return Object.fromEntries([...tree].map(([key, child]) => [key, this.reveal(child)]));
  }

  private revealLeaf(leaf: Leaf): unknown {
    const { file } = leaf.position;
    const plaintexts = this.unlocked.get(file);
    if (!plaintexts) throw new Error(`A secret of ${file} was asked for before it was unlocked`);
    if (plaintexts instanceof ProvisioningError) throw plaintexts;

    const plain = plaintexts.get(leaf) ?? leaf.stored;
    if (Buffer.isBuffer(plain)) throw invalid(`A secret in ${file} is not text`, leaf.position, 'Store it as base64.');
    if (plaintexts.has(leaf) && typeof plain !== 'boolean') {
      for (const text of new Set([String(plain), sopsText(plain)])) this.operator.mask(text);
    }
    // A number that JavaScript or JSON cannot hold stays text.
    if (typeof plain === 'bigint') return Number.isSafeInteger(Number(plain)) ? Number(plain) : String(plain);
    return typeof plain === 'number' && !Number.isFinite(plain) ? sopsText(plain) : plain;
  }

  private missing(path: SopsPath): ProvisioningError {
    const known = path.findIndex((_key, index) => !this.has(path.slice(0, index + 1)));
    const hint =
      this.read().files.length > 0
        ? suggest(String(path[known]), this.names(path.slice(0, known)))
        : `${this.files[0] ?? 'A secrets file'} does not exist. "provisioning secrets set ${path.join('.')}" makes it.`;
    return new ProvisioningError('secret_missing', `There is no secret ${path.join('.')}`, { hint });
  }
}
