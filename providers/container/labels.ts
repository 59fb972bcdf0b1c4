import { createHash } from 'node:crypto';
import type { ProviderContext } from '../../src/providers/provider.js';

const PREFIX = 'provisioning.';
export const FORMAT_VERSION = '1';
const DIGEST_LENGTH = 6;

export type Labels = Record<string, string | undefined>;

/** The infra and account that a container, network or volume belongs to. */
export class Owner {
  constructor(private readonly context: Pick<ProviderContext, 'infraName' | 'accountName'>) {}

  /** Flags that label something as its own. Values are escaped, since Docker lists labels with commas between. */
  labelFlags(labels: Labels = {}): string[] {
    const { infraName: infra, accountName: account } = this.context;
    return flagsFor('--label', { version: FORMAT_VERSION, infra, account, ...labels });
  }

  /** Filters by infra only, since engines disagree on what several filters mean. Check each result with `owns`. */
  filterFlags(): string[] {
    return flagsFor('--filter=label', { infra: this.context.infraName });
  }

  owns(labels: Labels): boolean {
    return labels.infra === this.context.infraName && labels.account === this.context.accountName;
  }

  /** A name that no other infra, account or list of parts yields. */
  name(...parts: string[]): string {
    const { infraName, accountName } = this.context;
    const digest = createHash('sha256').update(JSON.stringify([infraName, accountName, ...parts]));
    return [infraName, ...parts, digest.digest('hex').slice(0, DIGEST_LENGTH)].join('-');
  }

  /** The hostname for which `name` yields this name, if there is one. */
  hostnameIn(name: string): string | undefined {
    const hostname = name.slice(this.context.infraName.length + 1, -DIGEST_LENGTH - 1);
    return this.name(hostname) === name ? hostname : undefined;
  }
}

/** This tool's labels, from a map or from Docker's `a=1,b=2`. */
export function readLabels(raw: Record<string, string> | string | null | undefined): Labels {
  const entries = typeof raw === 'string' ? raw.split(',').map((pair) => pair.split('=')) : Object.entries(raw ?? {});
  return Object.fromEntries(
    entries.flatMap(([key = '', value = '']) =>
      key.startsWith(PREFIX) ? [[key.slice(PREFIX.length), decodeURIComponent(value)]] : [],
    ),
  );
}

function flagsFor(flag: string, labels: Labels): string[] {
  return Object.entries(labels).flatMap(([key, value]) =>
    value === undefined ? [] : `${flag}=${PREFIX}${key}=${encodeURIComponent(value)}`,
  );
}
