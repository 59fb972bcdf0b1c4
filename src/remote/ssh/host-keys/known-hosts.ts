// The known_hosts format of sshd(8). Like OpenSSH, this skips lines that it does not understand.
import { createHmac } from 'node:crypto';
import { PublicKey } from '../keys/public-key.js';
import { isWild, matchesAny } from '../patterns.js';

const LINE = /^\s*(?:@(revoked|cert-authority)\s+)?([^\s#@]\S*)\s+(\S+\s+\S+)/;

export interface KnownKey {
  key: PublicKey;
  line: number;
}

interface Entry extends KnownKey {
  matches(name: string): boolean;
}

/** Names are in lower case, and `[HOST]:PORT` for any port but 22. */
export class KnownHosts {
  private readonly byName = new Map<string, KnownKey[]>();
  /** Hashed names and wildcards, which no index can find. */
  private readonly unindexed: Entry[] = [];
  private readonly marked: Record<string, Entry[]> = { revoked: [], 'cert-authority': [] };
  private lineCount = 0;

  constructor(text: string) {
    if (text === '') return;
    for (const line of text.replace(/\n$/, '').split('\n')) this.addLine(line);
  }

  addLine(text: string): void {
    const line = ++this.lineCount;
    const [, marker, hosts = '', keyText = ''] = LINE.exec(text) ?? [];
    const key = PublicKey.parse(keyText);
    if (key === undefined) return;
    const names = hosts.toLowerCase().split(',');
    if (marker !== undefined || hosts.startsWith('|') || names.some(isWild)) {
      const entries = this.marked[marker ?? ''] ?? this.unindexed;
      entries.push({ key, line, matches: matcher(hosts) });
    } else {
      for (const name of new Set(names)) this.byName.set(name, [...(this.byName.get(name) ?? []), { key, line }]);
    }
  }

  keys(name: string): KnownKey[] {
    return [...(this.byName.get(name) ?? []), ...this.unindexed.filter((entry) => entry.matches(name))];
  }

  markedKeys(marker: 'revoked' | 'cert-authority', name: string): KnownKey[] {
    return this.marked[marker]?.filter((entry) => entry.matches(name)) ?? [];
  }
}

/** Removes this name's keys from the text of a known_hosts file. Other names on the same lines stay. */
export function withoutHost(text: string, name: string): string {
  const edit = (line: string): string[] => {
    const [, marker, hosts] = LINE.exec(line) ?? [];
    if (marker !== undefined || hosts === undefined || !matcher(hosts)(name)) return [line];
    if (hosts.startsWith('|')) return [];
    const others = hosts.split(',').filter((each) => each.toLowerCase() !== name);
    if (others.length === 0) return [];
    const kept = matcher(others.join(','))(name) ? [...others, `!${name}`] : others;
    return [line.replace(hosts, () => kept.join(','))];
  };
  return text.split('\n').flatMap(edit).join('\n');
}

function matcher(hosts: string): (name: string) => boolean {
  if (hosts.startsWith('|')) {
    const [, version, salt = '', hash] = hosts.split('|');
    const key = Buffer.from(salt, 'base64');
    return (name) => version === '1' && createHmac('sha1', key).update(name).digest('base64') === hash;
  }
  const patterns = hosts.toLowerCase().split(',');
  return (name) => matchesAny(patterns, [name]);
}
