import { ProvisioningError } from '../../../base/errors/error.js';
import { describe } from '../failures.js';
import type { PublicKey } from '../keys/public-key.js';
import type { Route } from '../route.js';

const KEY_TYPES = ['ssh-ed25519', 'ecdsa-sha2-nistp256', 'ecdsa-sha2-nistp384', 'ecdsa-sha2-nistp521', 'ssh-rsa'];

/** A key or fingerprint that is on file for a server, and where it is written. */
export interface KeyOnFile {
  fingerprint: string;
  key?: PublicKey;
  source: string;
}

export interface KnownHostKeys {
  trusted: KeyOnFile[];
  revoked: KeyOnFile[];
  authorities: PublicKey[];
  /** True if they are on file under the server's former hostname. */
  isOfFormerName?: boolean;
}

/** Checks the keys that one server shows. It is synchronous, since ssh2 would treat a returned promise as acceptance. */
export class HostKeyCheck {
  private readonly refusedTypes: string[] = [];
  private hasUntriedTypes = false;
  private firstRefusal: ProvisioningError | undefined;

  constructor(
    private readonly route: Route,
    readonly known: KnownHostKeys,
  ) {}

  /** The host key algorithms to ask for. A server has several keys, so the types that are on file come first. */
  algorithms(): string[] {
    const rank = (type: string): number => {
      if (this.refusedTypes.includes(type)) return 2;
      return this.known.trusted.some(({ key }) => key?.type === type) ? 0 : 1;
    };
    const types = KEY_TYPES.toSorted((one, other) => rank(one) - rank(other));
    return types.flatMap((type) => (type === 'ssh-rsa' ? ['rsa-sha2-512', 'rsa-sha2-256'] : type));
  }

  /** Why the key is not acceptable, if it is not. */
  refusal(key: PublicKey): ProvisioningError | undefined {
    const { trusted, revoked, authorities } = this.known;
    const { fingerprint } = key;
    const policy = this.route.target.hostKeys;
    const server = describe(this.route);
    const revocation = revoked.find((each) => each.fingerprint === fingerprint);
    if (revocation) return hostKeyRevoked(this.route, fingerprint, revocation.source);
    if (trusted.some((each) => each.fingerprint === fingerprint)) return undefined;
    if (trusted.length === 0) {
      // A server that is covered by a certificate authority must show a certificate, even on first use.
      if (authorities.length > 0) return hostKeyNotTrusted(this.route, fingerprint);
      if (!policy.strict) return undefined;
      const message = `The host key of ${server} is not known, and checking is strict: it shows ${fingerprint}`;
      return new ProvisioningError('host_key_unknown', message, { hint: policy.acceptHint(fingerprint) });
    }
    this.hasUntriedTypes = trusted.some((each) => !each.key) && !this.refusedTypes.includes(key.type);
    this.refusedTypes.push(key.type);
    const message = `The host key of ${server} has changed: it shows ${fingerprint}`;
    this.firstRefusal ??= new ProvisioningError('host_key_changed', message, {
      details: [
        ...trusted.map((each) => `Expected ${each.fingerprint} (${each.source})`),
        'Either the server was reinstalled, or this is another machine. Nothing was sent to it.',
      ],
      hint: policy.acceptHint(fingerprint),
    });
    return this.firstRefusal;
  }

  /** Whether to connect again and ask for another type of key. A fingerprint on file does not tell its key's type. */
  shouldTryOtherKeyType(error: unknown): boolean {
    return error === this.firstRefusal && this.hasUntriedTypes;
  }
}

export function hostKeyRevoked(route: Route, fingerprint: string, source: string): ProvisioningError {
  return new ProvisioningError('host_key_revoked', `The host key of ${describe(route)} is revoked: ${fingerprint}`, {
    details: [`Revoked in ${source}`],
    hint: 'Someone else may hold that key. Give the server a new one.',
  });
}

export function hostKeyNotTrusted(route: Route, fingerprint: string): ProvisioningError {
  const message = `The host key of ${describe(route)} is not one that is trusted for it: it shows ${fingerprint}`;
  return new ProvisioningError('host_key_changed', message, { hint: route.target.hostKeys.acceptHint(fingerprint) });
}
