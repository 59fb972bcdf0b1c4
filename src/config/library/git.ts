// Libraries in git repositories. A commit's files are kept in a cache, and nothing in them is run to get there.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, realpathSync, renameSync, rmSync } from 'node:fs';
import { join, sep } from 'node:path';
import { cacheFolder } from '../../base/cache-folder.js';
import { ignoring, ProvisioningError, unlessThrows, type Position } from '../../base/errors/error.js';
import { resolvePath } from '../../base/text/path.js';

const TIMEOUT_MS = 10 * 60_000;
const SAFE = ['core.hooksPath=/dev/null', 'core.fsmonitor=false', 'protocol.ext.allow=never', 'gc.auto=0'];
/** A git hook sets these for the repository that it runs in. */
const OTHER_REPOSITORY = { GIT_DIR: undefined, GIT_WORK_TREE: undefined, GIT_INDEX_FILE: undefined };
/** Without the operator's configuration, no filter runs and no line end is converted. */
const NO_CONFIGURATION = {
  GIT_CONFIG_GLOBAL: '/dev/null',
  GIT_CONFIG_NOSYSTEM: '1',
  GIT_CONFIG_COUNT: '0',
  GIT_ATTR_NOSYSTEM: '1',
};

export const checkoutOf = (commit: string): string => join(cacheFolder('libraries'), commit);

/** A bare copy of a repository, in the cache. */
export class Repository {
  private readonly url: string;
  private readonly folder: string;

  /** A relative path starts at `infraFolder`. */
  constructor(
    private readonly written: string,
    infraFolder: string,
    private readonly position: Position | undefined,
  ) {
    this.url = /^[^/]*:/.test(written) ? written : resolvePath(infraFolder, written);
    this.folder = join(cacheFolder('repositories'), createHash('sha256').update(this.url).digest('hex').slice(0, 32));
  }

  /** The commit that a branch, a tag or a commit's id stands for now. */
  async resolve(ref: string): Promise<string> {
    await this.fetchAll();
    const name = ref === 'HEAD' ? 'refs/remote-head' : ref;
    if (ref === 'HEAD') await this.fetch(`+HEAD:${name}`);
    const commit = await this.git(['rev-parse', '--verify', '--end-of-options', `${name}^{commit}`]).catch(
      () => undefined,
    );
    if (commit === undefined) throw this.failure(`it has no branch, tag or commit "${ref}"`);
    return commit;
  }

  /** Puts the commit's files in the cache. */
  async checkOut(commit: string): Promise<void> {
    if (existsSync(checkoutOf(commit))) return;
    if (!(await this.has(commit))) await this.fetchAll();
    // No branch may lead to it any more, but most hosts still hand it out.
    if (!(await this.has(commit))) await this.fetch(commit).catch(() => undefined);
    if (!(await this.has(commit))) {
      const hint = 'Its history was rewritten. Find out why. "provisioning library update" pins what it has now.';
      throw this.failure(`it no longer has the pinned commit ${commit}`).with({ code: 'pin_mismatch', hint });
    }
    mkdirSync(cacheFolder('libraries'), { recursive: true });
    const scratch = realpathSync(mkdtempSync(join(cacheFolder('libraries'), 'fetching-')));
    const files = join(scratch, 'files');
    try {
      mkdirSync(files);
      const env = { ...NO_CONFIGURATION, GIT_INDEX_FILE: join(scratch, 'index') };
      await this.git(
        [`--work-tree=${files}`, '-c', 'core.attributesFile=/dev/null', 'read-tree', '--reset', '-u', commit],
        env,
      );
      this.refuseLinksOut(files, files);
      // Another run may have been quicker.
      ignoring(['ENOTEMPTY', 'EEXIST'], () => renameSync(files, checkoutOf(commit)));
    } finally {
      rmSync(scratch, { recursive: true, force: true });
    }
  }

  /** The commits from one to the other, and the files below `path` that differ. Undefined if the first is gone. */
  async changes(from: string, to: string, path: string): Promise<{ commits: string[]; files: string[] } | undefined> {
    if (!(await this.has(from))) return undefined;
    const log = await this.git(['log', '--left-right', '--format=%m %h %s', `${from}...${to}`], NO_CONFIGURATION);
    const files = await this.git(['diff-tree', '-r', '--name-status', from, to, '--', path], NO_CONFIGURATION);
    const commits = log.replace(/^>/gm, '+').replace(/^</gm, '-');
    return {
      commits: commits.split('\n').filter(Boolean),
      files: files.replaceAll('\t', ' ').split('\n').filter(Boolean),
    };
  }

  /** A link could otherwise send one of the operator's files to a server. */
  private refuseLinksOut(folder: string, top: string): void {
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      const path = join(folder, entry.name);
      if (entry.isDirectory()) this.refuseLinksOut(path, top);
      if (entry.isSymbolicLink() && !`${unlessThrows(() => realpathSync(path))}${sep}`.startsWith(top + sep))
        throw this.failure(`its link ${path.slice(top.length + 1)} leads out of the repository, or nowhere`);
    }
  }

  private has(commit: string): Promise<boolean> {
    return this.git(['cat-file', '-e', `${commit}^{commit}`]).then(
      () => true,
      () => false,
    );
  }

  private async fetchAll(): Promise<void> {
    mkdirSync(this.folder, { recursive: true });
    if (!existsSync(join(this.folder, 'HEAD'))) await this.git(['init', '--quiet', '--bare', '--template=']);
    await this.fetch('+refs/heads/*:refs/heads/*', '+refs/tags/*:refs/tags/*');
  }

  private async fetch(...refs: string[]): Promise<void> {
    await this.git(['fetch', '--quiet', '--prune', '--no-recurse-submodules', '--', this.url, ...refs]);
  }

  private async git(args: string[], env: Record<string, string> = {}): Promise<string> {
    const { execa } = await import('execa');
    const flags = [...SAFE.flatMap((setting) => ['-c', setting]), `--git-dir=${this.folder}`];
    const options = {
      env: { ...OTHER_REPOSITORY, ...env },
      stdin: 'ignore',
      timeout: TIMEOUT_MS,
      reject: false,
    } as const;
    const { failed, code, stdout, stderr } = await execa('git', [...flags, ...args], options);
    if (!failed) return stdout;
    if (code === 'ENOENT') throw this.failure('git is not on PATH').with({ code: 'missing_program' });
    throw this.failure('git failed').with({ details: stderr.split('\n').filter(Boolean).slice(-6) });
  }

  private failure(reason: string): ProvisioningError {
    return new ProvisioningError('download_failed', `cannot fetch the library ${this.written}: ${reason}`, {
      position: this.position,
    });
  }
}
