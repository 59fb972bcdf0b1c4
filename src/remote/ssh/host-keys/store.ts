import { appendFileSync, existsSync, mkdirSync, readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import { ignoring } from '../../../base/errors/error.js';
import { readIfPresent } from '../files.js';
import type { PublicKey } from '../keys/public-key.js';
import { Memo } from '../../../base/memo.js';
import { KnownHosts, withoutHost } from './known-hosts.js';

/** known_hosts files, each read once. Writes are synchronous, so that no two of this process interleave. */
export class KnownHostsFiles {
  private readonly files = new Memo<KnownHosts>();
  /** The files that this process has added to, so that they are known to take another line. */
  private readonly written = new Set<string>();

  /** With `isOptional`, a file that cannot be read counts as empty, as it does for ssh. */
  read(path: string, isOptional = false): KnownHosts {
    return this.files.get(path, () => {
      const text = ignoring(isOptional ? ['EACCES', 'EISDIR'] : [], () => readIfPresent(path));
      return new KnownHosts(text ?? '');
    });
  }

  /** Appends a key. This process trusts it from now on, even if the writing fails. */
  add(path: string, name: string, key: PublicKey): void {
    const line = `${name} ${key.text}`;
    this.read(path).addLine(line);
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    const text = this.written.has(path) ? undefined : readIfPresent(path);
    // Rewrite a file that an editor saved in another form, such as UTF-16, since an appended line would spoil it.
    if (text !== undefined && text !== readFileSync(path, 'utf8')) rewrite(path, text, line);
    else appendFileSync(path, `${missingNewline(text ?? '')}${line}\n`);
    this.written.add(path);
  }

  replace(path: string, name: string, key: PublicKey): void {
    this.files.forget(path);
    if (!existsSync(path)) return this.add(path, name, key);
    rewrite(path, withoutHost(readIfPresent(path) ?? '', name), `${name} ${key.text}`);
  }
}

const missingNewline = (text: string): string => (text === '' || text.endsWith('\n') ? '' : '\n');

function rewrite(path: string, text: string, newLine: string): void {
  writeFileAtomic.sync(path, `${text}${missingNewline(text)}${newLine}\n`);
}
