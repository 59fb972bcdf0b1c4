// Undoes what a git checkout does to files on one machine and not on another, so that all give the same digest.
import { execFileSync } from 'node:child_process';
import { basename, dirname } from 'node:path';
import { unlessThrows } from '../../base/errors/error.js';
import { Memo } from '../../base/memo.js';

export class Checkout {
  private readonly answers = new Memo<string>();

  /** True if the repository has the file with LF, as where core.autocrlf has given it CRLF. */
  hasAddedCrlf(file: string): boolean {
    return /\ti\/lf +w\/crlf/.test(this.entryOf(file) ?? '');
  }

  /** True if the file is executable only since its file system has no modes, as on a Windows drive. */
  hasAddedRunBit(file: string): boolean {
    if (!this.entryOf(file)?.startsWith('100644')) return false;
    return this.git(dirname(file), 'config', '--type=bool', 'core.fileMode').trim() === 'false';
  }

  private entryOf(file: string): string | undefined {
    const entries = this.git(dirname(file), 'ls-files', '--stage', '--eol', '-z', '--', ':(glob)*').split('\0');
    return entries.find((entry) => entry.endsWith(`\t${basename(file)}`));
  }

  /** Outside a repository, and without git, the answer is empty. */
  private git(cwd: string, ...args: string[]): string {
    const run = (): string =>
      execFileSync('git', ['-c', 'core.fsmonitor=false', ...args], { cwd, encoding: 'utf8', stdio: 'pipe' });
    return this.answers.get([cwd, ...args].join('\0'), () => unlessThrows(run) ?? '');
  }
}
