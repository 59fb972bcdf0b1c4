import { messageOf, ProvisioningError } from '../../../base/errors/error.js';
import type { Operator } from '../../../base/operator.js';
import { parseFingerprint, PublicKey } from '../keys/public-key.js';
import type { Route } from '../route.js';
import type { HostKeyPolicy } from '../types.js';
import { HostKeyCheck, type KeyOnFile, type KnownHostKeys } from './check.js';
import { formerlyKnownAs } from './former-name.js';
import type { KnownKey } from './known-hosts.js';
import { KnownHostsFiles } from './store.js';

/** Looks up the host keys that are on file for a server, and pins new ones. */
export class HostKeys {
  private readonly files = new KnownHostsFiles();
  /** Keys that were pinned through a policy's `store` function in this run. Its `expected` does not list them yet. */
  private readonly saved = new WeakMap<HostKeyPolicy, KeyOnFile>();
  /** The keys behind fingerprints, once a server has shown them. */
  private readonly seen = new Map<string, PublicKey>();

  constructor(private readonly operator: Operator) {}

  check(route: Route): HostKeyCheck {
    return new HostKeyCheck(route, this.knownKeys(route));
  }

  /** A check that takes only the key with this fingerprint, whatever was known before. */
  checkFor(route: Route, text: string): HostKeyCheck {
    const { name, hostKeys: policy } = route.target;
    const fingerprint = parseFingerprint(text);
    if (fingerprint === undefined) {
      throw new ProvisioningError('ssh_config_invalid', `${JSON.stringify(text)} is not a SHA256 fingerprint`, {
        hint: '`ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` on the server prints one.',
      });
    }
    const known = this.knownKeys(route);
    const isFixed = typeof policy.store === 'string' && policy.expected.length > 0;
    if (isFixed && !known.trusted.some((each) => each.fingerprint === fingerprint)) {
      throw new ProvisioningError('ssh_config_invalid', `The host key of ${name} is fixed by its settings`, {
        hint: `Set \`ssh.host_key\` to ${fingerprint}.`,
      });
    }
    return new HostKeyCheck(route, { ...known, trusted: [{ fingerprint, source: 'as given' }], authorities: [] });
  }

  /** Pins the key if the server had none on file. Call it after the login, which proves that the server holds the key. */
  async remember(route: Route, check: HostKeyCheck, key: PublicKey): Promise<void> {
    this.seen.set(key.fingerprint, key);
    if (check.known.trusted.length > 0) return;
    const { name, hostKeys: policy } = route.target;
    // Another connection to the same server may have pinned a key meanwhile.
    const latest = new HostKeyCheck(route, this.knownKeys(route, []));
    const refusal = latest.refusal(key);
    if (refusal) throw refusal;
    if (latest.known.trusted.length > 0) return;
    if (typeof policy.store === 'string') {
      try {
        this.files.add(policy.store, route.knownAs, key);
      } catch (error) {
        return this.operator.warn(`Cannot save the host key of ${name}, ${key.fingerprint}: ${messageOf(error)}`);
      }
    } else {
      await this.replace(route, key);
    }
    this.operator.warn(`Pinned the host key of ${name}: ${key.fingerprint}`);
  }

  /** Copies the keys of a server's former hostname to its new one. The old lines stay, in case the rename is taken back. */
  carryOver({ target, knownAs }: Route, { known }: HostKeyCheck): void {
    const { store } = target.hostKeys;
    if (!known.isOfFormerName || typeof store !== 'string') return;
    // Another connection to the same server may have copied them meanwhile.
    if (this.files.read(store).keys(knownAs).length > 0) return;
    for (const { key } of known.trusted) {
      try {
        if (key) this.files.add(store, knownAs, key);
      } catch (error) {
        this.operator.warn(`Cannot save the host key of ${target.name} under its new name: ${messageOf(error)}`);
      }
    }
  }

  /** Saves the key in place of any other. */
  async replace({ target, knownAs }: Route, key: PublicKey): Promise<void> {
    const policy = target.hostKeys;
    const { store } = policy;
    if (typeof store === 'string') return this.files.replace(store, knownAs, key);
    this.saved.set(policy, { fingerprint: key.fingerprint, key, source: 'pinned in this run' });
    try {
      await store(key.fingerprint);
    } catch (error) {
      this.saved.delete(policy);
      throw error;
    }
  }

  private knownKeys(route: Route, userFiles = route.knownHostsFiles): KnownHostKeys {
    const { target, knownAs } = route;
    const { store, expected } = target.hostKeys;
    const paths = typeof store === 'string' ? [store, ...userFiles] : userFiles;
    const files = paths.map((path) => ({ path, hosts: this.files.read(path, path !== store) }));
    const former = formerlyKnownAs(route);
    const names = former === undefined ? [knownAs] : [knownAs, former];
    const revoked = files.flatMap(({ path, hosts }) =>
      names.flatMap((name) => onFile(path, hosts.markedKeys('revoked', name))),
    );

    const saved = this.saved.get(target.hostKeys);
    const given = saved ? [saved] : expected.map((text) => this.parseExpected(text, target.name));
    if (given.length > 0 || typeof store !== 'string') return { trusted: given, revoked, authorities: [] };
    for (const group of [files.slice(0, 1), files.slice(1)]) {
      for (const name of names) {
        const trusted = group.flatMap(({ path, hosts }) => onFile(path, hosts.keys(name)));
        const authorities = group.flatMap(({ hosts }) =>
          hosts.markedKeys('cert-authority', name).map(({ key }) => key),
        );
        const isOfFormerName = name !== knownAs;
        if (trusted.length + authorities.length > 0) return { trusted, revoked, authorities, isOfFormerName };
      }
    }
    return { trusted: [], revoked, authorities: [] };
  }

  private parseExpected(text: string, name: string): KeyOnFile {
    const key = PublicKey.parse(text);
    const fingerprint = key?.fingerprint ?? parseFingerprint(text);
    if (fingerprint === undefined) {
      const message = `The host key given for ${name} is not a key or a fingerprint`;
      const hint = 'Write it as `ssh-ed25519 AAAA…` or `SHA256:…`.';
      throw new ProvisioningError('ssh_config_invalid', message, { hint });
    }
    return { fingerprint, key: key ?? this.seen.get(fingerprint), source: 'from the settings or the provider' };
  }
}

function onFile(path: string, keys: KnownKey[]): KeyOnFile[] {
  return keys.map(({ key, line }) => ({ fingerprint: key.fingerprint, key, source: `${path}:${line}` }));
}
