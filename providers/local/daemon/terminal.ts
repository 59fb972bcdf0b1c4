import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import pLimit from 'p-limit';
import type { PseudoTtyInfo } from 'ssh2';
import { quote } from '../../../src/base/text/shell.js';
import type { ServerFolder } from '../folder.js';

type Size = Pick<PseudoTtyInfo, 'rows' | 'cols'>;

/** A pseudo-terminal, opened through the `script` program, since Node cannot open one. */
export class Terminal {
  /** Holds the name of the terminal's device. */
  private readonly nameFile: string;
  private readonly oneAtATime = pLimit(1);

  constructor(
    folder: ServerFolder,
    readonly type: string,
    private size: Size,
  ) {
    this.nameFile = join(folder.run, `tty-${randomUUID()}`);
  }

  /** The command that runs `command` on this terminal. */
  wrap(command: string[]): string[] {
    const inner = `tty >${quote(this.nameFile)}; ${this.stty()}; exec ${command.map(quote).join(' ')}`;
    if (process.platform === 'linux') return ['script', '-qefc', inner, '/dev/null'];
    // The BSD program has other arguments, and refuses a socket as its input.
    return ['/bin/bash', '-c', 'exec script -q /dev/null /bin/sh -c "$0" < <(exec cat 2>/dev/null)', inner];
  }

  resize(size: Size): void {
    this.size = size;
    const apply = (): Promise<unknown> =>
      promisify(execFile)('/bin/sh', ['-c', `read -r device <"$0" && ${this.stty()} <"$device"`, this.nameFile]);
    this.oneAtATime(apply).catch(() => undefined);
  }

  release(): void {
    rmSync(this.nameFile, { force: true });
  }

  private stty(): string {
    return `stty rows ${this.size.rows} cols ${this.size.cols} 2>/dev/null`;
  }
}
