import { ProvisioningError } from '../../errors/error.js';
import { describe } from '../failures.js';
import type { PublicKey } from '../keys/public-key.js';
import type { Route } from '../route.js';

const KEY_TYPES = ['ssh-ed25519', 'ecdsa-sha2-nistp256', 'ecdsa-sha2-nistp384', 'ecdsa-sha2-nistp521', 'ssh-rsa'];

/** Something that is known of a server's key, and where that is written. */
export interface KeyOnFile {
  fingerprint: string;
  key?: PublicKey;
  source: string;
}

export interface Knowledge {
  trusted: KeyOnFile[];
  revoked: KeyOnFile[];
  authorities: PublicKey[];
}

/** Judges the keys that one server shows. It does no I/O, as ssh2 takes a promise for a yes. */
export class HostKeyCheck {
  private readonly refusedTypes: string[] = [];
  private hasUntriedTypes = false;
  private firstRefusal: ProvisioningError | undefined;

  constructor(
    private readonly route: Route,
    readonly known: Knowledge,
  ) {}

  /** Types that are known come first, or the server would show a key that is its own but not the one on file. */
  algorithms(): string[] {
    const rank = (type: string): number =>
      this.refusedTypes.includes(type) ? 2 : this.known.trusted.some(({ key }) => key?.type === type) ? 0 : 1;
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
      // Where an authority should vouch for a server, a bare key is not a first-seen one.
      if (authorities.length > 0) return notVouchedFor(this.route, fingerprint, []);
      if (!policy.strict) return undefined;
      const message = `The host key of ${server} is not known, and checking is strict: it shows ${fingerprint}`;
      return new ProvisioningError('host_key_unknown', message, { hint: policy.acceptHint(fingerprint) });
    }
    this.hasUntriedTypes = trusted.some((each) => !each.key) && !this.refusedTypes.includes(key.type);
    this.refusedTypes.push(key.type);
    const message = `The host key of ${server} has changed: it shows ${fingerprint}`;
    return (this.firstRefusal ??= new ProvisioningError('host_key_changed', message, {
      details: [
        ...trusted.map((each) => `Expected ${each.fingerprint} (${each.source})`),
        'Either the server was reinstalled, or this is another machine. Nothing was sent to it.',
      ],
      hint: policy.acceptHint(fingerprint),
    }));
  }

  /** A fingerprint does not tell its key's type, so it may be that of a key which the server has yet to show. */
  deservesAnotherTry(error: unknown): boolean {
    return error === this.firstRefusal && this.hasUntriedTypes;
  }
}

export function hostKeyRevoked(route: Route, fingerprint: string, source: string): ProvisioningError {
  return new ProvisioningError('host_key_revoked', `The host key of ${describe(route)} is revoked: ${fingerprint}`, {
    details: [`Revoked in ${source}`],
    hint: 'Someone else may hold that key. Give the server a new one.',
  });
}

export function notVouchedFor(route: Route, fingerprint: string, details: string[]): ProvisioningError {
  const message = `The host key of ${describe(route)} is not one that is trusted for it: it shows ${fingerprint}`;
  return new ProvisioningError('host_key_changed', message, {
    details,
    hint: route.target.hostKeys.acceptHint(fingerprint),
  });
}
