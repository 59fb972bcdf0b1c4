import { appendFileSync, existsSync, mkdirSync, readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import { hasCode } from '../../../base/errors/error.js';
import { readIfPresent } from '../files.js';
import type { PublicKey } from '../keys/public-key.js';
import { Memo } from '../../../base/memo.js';
import { KnownHosts, withoutHost } from './known-hosts.js';

interface Loaded {
  hosts: KnownHosts;
  lacksFinalNewline: boolean;
  /** Set once it is known that a line can be appended. */
  isPlain?: boolean;
}

/** known_hosts files, each read once. Writes are synchronous, so that no two of this process interleave. */
export class KnownHostsFiles {
  private readonly files = new Memo<Loaded>();

  /** With `isOptional`, a file that cannot be read counts as empty, as it does for ssh. */
  read(path: string, isOptional = false): KnownHosts {
    return this.load(path, isOptional).hosts;
  }

  /** Appends a key. This process trusts it from now on, even if the writing fails. */
  add(path: string, name: string, key: PublicKey): void {
    const file = this.load(path, false);
    const line = `${name} ${key.text}`;
    file.hosts.addLine(line);
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    if (!file.isPlain && !isPlainText(path)) rewrite(path, (text) => text, line);
    else appendFileSync(path, `${file.lacksFinalNewline ? '\n' : ''}${line}\n`);
    file.isPlain = true;
    file.lacksFinalNewline = false;
  }

  replace(path: string, name: string, key: PublicKey): void {
    this.files.forget(path);
    if (!existsSync(path)) return this.add(path, name, key);
    rewrite(path, (text) => withoutHost(text, name), `${name} ${key.text}`);
  }

  private load(path: string, isOptional: boolean): Loaded {
    return this.files.get(path, () => {
      let text = '';
      try {
        text = readIfPresent(path) ?? '';
      } catch (error) {
        if (!isOptional || !hasCode(error, 'EACCES', 'EISDIR')) throw error;
      }
      return { hosts: new KnownHosts(text), lacksFinalNewline: lacksFinalNewline(text) };
    });
  }
}

const lacksFinalNewline = (text: string): boolean => text !== '' && !text.endsWith('\n');

/** False for a file that an editor saved in another form, such as UTF-16, which an appended line would spoil. */
const isPlainText = (path: string): boolean => !existsSync(path) || readIfPresent(path) === readFileSync(path, 'utf8');

function rewrite(path: string, edit: (text: string) => string, newLine: string): void {
  const text = edit(readIfPresent(path) ?? '');
  writeFileAtomic.sync(path, `${text}${lacksFinalNewline(text) ? '\n' : ''}${newLine}\n`);
}
