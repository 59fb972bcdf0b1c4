import { appendFileSync, existsSync, mkdirSync, realpathSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { hasCode } from '../../errors/error.js';
import { readIfPresent } from '../files.js';
import type { PublicKey } from '../keys/public-key.js';
import { Memo } from '../memo.js';
import { KnownHosts, withoutHost } from './known-hosts.js';

/** known_hosts files, each read once. Writes are synchronous, so that no two of this process interleave. */
export class KnownHostsFiles {
  private readonly files = new Memo<{ hosts: KnownHosts; endsInLine: boolean }>();

  /** With `isOptional`, a file that cannot be read counts as empty, as it does for ssh. */
  read(path: string, isOptional = false): KnownHosts {
    return this.load(path, isOptional).hosts;
  }

  /** The key holds for this process even if writing fails. */
  add(path: string, name: string, key: PublicKey): void {
    const file = this.load(path, false);
    const line = `${name} ${key.text}`;
    file.hosts.addLine(line);
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    appendFileSync(path, `${file.endsInLine ? '\n' : ''}${line}\n`);
    file.endsInLine = false;
  }

  replace(path: string, name: string, key: PublicKey): void {
    this.files.forget(path);
    if (!existsSync(path)) return this.add(path, name, key);
    const real = realpathSync(path);
    const others = withoutHost(readIfPresent(real) ?? '', name);
    const draft = `${real}.${process.pid}.tmp`;
    writeFileSync(draft, `${others}${endsInLine(others) ? '\n' : ''}${name} ${key.text}\n`, {
      mode: statSync(real).mode,
    });
    renameSync(draft, real);
  }

  private load(path: string, isOptional: boolean): { hosts: KnownHosts; endsInLine: boolean } {
    return this.files.get(path, () => {
      let text = '';
      try {
        text = readIfPresent(path) ?? '';
      } catch (error) {
        if (!isOptional || !hasCode(error, 'EACCES', 'EISDIR')) throw error;
      }
      return { hosts: new KnownHosts(text), endsInLine: endsInLine(text) };
    });
  }
}

const endsInLine = (text: string): boolean => text !== '' && !text.endsWith('\n');
