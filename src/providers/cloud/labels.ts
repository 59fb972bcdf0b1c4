import { createHash, scryptSync } from 'node:crypto';
import { ProvisioningError } from '../../base/errors/error.js';
import { Memo } from '../../base/memo.js';
import type { MachineSpec, Marks } from '../provider.js';
import { parsePublicKey } from './public-keys.js';

// Keys and values keep to what every cloud takes: keys of up to 32 characters, values as in SAFE_VALUE.

export type Labels = Record<string, string>;

const FORMAT = '1';

export const LABEL = {
  format: 'provisioning-format',
  infra: 'provisioning-infra',
  account: 'provisioning-account',
  host: 'provisioning-host',
  /** `create` or `restart`: the job that is not through yet. */
  pending: 'provisioning-pending',
  protect: 'provisioning-protect',
  hostKey: 'provisioning-host-key',
  firstHostKey: 'provisioning-first-host-key',
  growsRoot: 'provisioning-grows-root',
  origin: 'provisioning-origin',
  immutable: 'provisioning-immutable',
  image: 'provisioning-image',
  userData: 'provisioning-user-data',
  sshKeys: 'provisioning-ssh-keys',
  user: 'provisioning-user',
  volume: 'provisioning-volume',
  /** On a volume: the id of the server that it was renamed with. */
  renamedWith: 'provisioning-renamed-with',
  balancer: 'provisioning-balancer',
  /** On a balancer whose addresses may not tell, as while it is made or after an edit by hand. */
  private: 'provisioning-private',
  cluster: 'provisioning-cluster',
  rules: 'provisioning-rules',
} as const;

export const SAFE_VALUE = /^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/;

export function shortDigest(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 10);
}

/** The text itself if a label can hold it, else something readable that stands for it. */
export function labelValue(text: string): string {
  return SAFE_VALUE.test(text) ? text : readable(text, text);
}

function readable(text: string, identity: string): string {
  return `${text.replace(/[^A-Za-z0-9]+/g, '-').slice(0, 50)}-${shortDigest(identity)}`.replace(/^-+|-(?=-)/g, '');
}

/** One account of one infra, as the labels know it. */
export class Owner {
  readonly infra: string;
  readonly account: string;
  private readonly userDataDigests = new Memo<string>();

  constructor(infraName: string, accountName: string) {
    this.infra = labelValue(infraName);
    this.account = labelValue(accountName);
  }

  labels(more: Labels = {}): Labels {
    return { [LABEL.format]: FORMAT, [LABEL.infra]: this.infra, [LABEL.account]: this.account, ...more };
  }

  /** Whether the labels name this account. Every list is checked with this, since a cloud's filter may match more. */
  owns(labels: Labels): boolean {
    if (labels[LABEL.infra] !== this.infra || labels[LABEL.account] !== this.account) return false;
    const format = labels[LABEL.format] ?? FORMAT;
    if (format === FORMAT) return true;
    throw new ProvisioningError('unknown_format', `${this.infra} has labels of format ${format}, not ${FORMAT}`, {
      hint: 'A newer version of provisioning wrote them. Upgrade.',
    });
  }

  /** A name for a resource that no other infra or account would choose. */
  name(...parts: string[]): string {
    return readable([this.infra, ...parts].join('-'), JSON.stringify([this.infra, this.account, ...parts]));
  }

  /** Labels that record the settings that count only at creation, so that a later change is noticed. */
  birthLabels({ image = '', user_data, ssh_keys = [] }: MachineSpec): Labels {
    const keys = [...new Set(ssh_keys.map((key) => parsePublicKey(key)?.text ?? key))].sort();
    return {
      [LABEL.image]: labelValue(image),
      [LABEL.userData]: user_data ? this.userDataDigest(user_data) : 'none',
      [LABEL.sshKeys]: keys.length > 0 ? shortDigest(keys.join('\n')) : 'none',
    };
  }

  /** Only 12 bits: enough to notice nearly every edit, and too few to confirm a guess at a secret in the user data. */
  private userDataDigest(text: string): string {
    return this.userDataDigests.get(text, () => scryptSync(text, this.infra, 2).toString('hex').slice(0, 3));
  }
}

/** An undefined value removes its key. */
export function withLabels(labels: Labels, changes: Record<string, string | undefined>): Labels {
  return Object.fromEntries(
    Object.entries({ ...labels, ...changes }).filter((entry): entry is [string, string] => entry[1] !== undefined),
  );
}

export function withMarks(labels: Labels, marks: Marks): Labels {
  const { protect, hostKey, firstHostKey, growsRoot, origin, immutable } = marks;
  const unfit = [origin, immutable].find((text) => text && !SAFE_VALUE.test(text));
  if (unfit) throw new ProvisioningError('invalid_label', `A label cannot hold "${unfit}"`);
  return withLabels(labels, {
    [LABEL.protect]: protect ? 'true' : undefined,
    [LABEL.hostKey]: hostKey ? packFingerprint(hostKey) : undefined,
    [LABEL.firstHostKey]: firstHostKey ? packFingerprint(firstHostKey) : undefined,
    [LABEL.growsRoot]: growsRoot ? 'true' : undefined,
    [LABEL.origin]: origin || undefined,
    [LABEL.immutable]: immutable || undefined,
  });
}

export function marksOf(labels: Labels): Marks {
  const { [LABEL.hostKey]: hostKey, [LABEL.origin]: origin, [LABEL.immutable]: immutable } = labels;
  const firstHostKey = labels[LABEL.firstHostKey];
  return {
    ...(labels[LABEL.protect] === 'true' && { protect: true }),
    ...(hostKey && { hostKey: unpackFingerprint(hostKey) }),
    ...(firstHostKey && { firstHostKey: unpackFingerprint(firstHostKey) }),
    ...(labels[LABEL.growsRoot] === 'true' && { growsRoot: true }),
    ...(origin && { origin }),
    ...(immutable && { immutable }),
  };
}

/** In base 36, because base 64 has characters that a label may not hold, and hexadecimal is one too long. */
function packFingerprint(fingerprint: string): string {
  const [, base64] = /^SHA256:([A-Za-z0-9+/]{43})=?$/.exec(fingerprint) ?? [];
  if (!base64) throw new ProvisioningError('invalid_label', `"${fingerprint}" is not a SHA256 fingerprint`);
  return BigInt(`0x${Buffer.from(base64, 'base64').toString('hex')}`).toString(36);
}

/** A damaged label gives a fingerprint that matches no key, which is safer than none. */
function unpackFingerprint(packed: string): string {
  const value = [...packed].reduce((sum, digit) => sum * 36n + BigInt(parseInt(digit, 36) || 0), 0n);
  return `SHA256:${Buffer.from(value.toString(16).padStart(64, '0'), 'hex').toString('base64').replace(/=+$/, '')}`;
}
