import { settings as settingsValidator } from '#validators';
import type { AccountSettings } from '../../schemas/source/account.js';
import type { ServerSettings } from '../../schemas/source/server.js';
import { hasCode, ProvisioningError, toProvisioningError } from '../base/errors/error.js';
import { Problems } from '../base/errors/problems.js';
import { check } from '../config/yaml/check.js';
import { childOf, formatPath, originOf, put, textsIn, type Tree } from '../config/yaml/tree.js';
import type { Operator } from '../base/operator.js';
import { isResolved, referencesIn, substitute, type Reference } from '../config/references/deferred.js';
import type { Secrets } from '../config/secrets/secrets.js';
import type { AccountDeclaration, Infra, Server } from '../config/settings/infra.js';
import { unsetVariable } from '../config/settings/read.js';
import { targetOf } from '../config/settings/target.js';
import { secretSourcesOf } from '../config/secrets/sources.js';
import type { SystemFacts } from './system-facts.js';

/** What is known of the servers when a value is resolved. Whatever it does not answer stays a reference. */
export interface Facts {
  /** True where an unset variable or a locked secret is unknown, and no error. */
  lenient?: boolean;
  /** True where an address or an output may be still to come. */
  early?: boolean;
  /** True leaves all secrets unknown, so that nothing is decrypted. */
  withoutSecrets?: boolean;
  address?: (server: Server, which: 'public_ip' | 'private_ip') => string | undefined;
  /** The placeholder for an unknown address. It is filled in after the variables were checked, since it is not real. */
  standIn?: Facts['address'];
  /** Outputs, and the values of load balancers, by the reference's path as text. */
  outputs?: Map<string, string | string[]>;
  /** What the install's own server says of its system. */
  system?: SystemFacts;
}

/** Resolves the references in an infra's settings, and keeps track of which values are secret. */
export class Values {
  private secrets: Secrets | undefined;
  private readonly secretTexts = new Set<string>();
  /** A file's error, such as a missing key, stays at the first reference that met it, so that it is reported once. */
  private readonly located = new WeakMap<ProvisioningError, ProvisioningError>();

  constructor(
    private readonly infra: Infra,
    private readonly operator: Operator,
    /** True where nothing may use the network. A value that is not at hand is then unknown, and no error. */
    readonly offline: boolean,
  ) {}

  /** Decrypts the secrets that `value` refers to, and no others. */
  async unlock(value: unknown): Promise<void> {
    const paths = referencesIn(value).flatMap(({ path }) => (path[0] === 'secrets' ? [path.slice(1)] : []));
    if (paths.length === 0) return;
    const { Secrets } = await import('../config/secrets/secrets.js');
    this.secrets ??= new Secrets(secretSourcesOf(this.infra.folder, this.infra.settings), {
      ...this.operator,
      mask: (text) => this.markSecret(text),
    });
    await this.secrets.unlock(paths, { offline: this.offline });
  }

  /** Call `unlock` first. */
  resolve(value: unknown, facts: Facts): unknown {
    return substitute(value, (reference) => this.lookup(reference, facts));
  }

  /** As `resolve`, but notes every reference that cannot be resolved, and leaves it as it is. */
  resolveOrNote(value: unknown, facts: Facts, problems: Problems): unknown {
    let known = value;
    const lookup = (reference: Reference): unknown => problems.attempt(() => this.lookup(reference, facts));
    problems.attempt(() => (known = substitute(value, lookup)));
    return known;
  }

  /** Fills the addresses that `resolve` left open. */
  withStandIns(value: unknown, { standIn }: Facts): unknown {
    if (!standIn || referencesIn(value).length === 0) return value;
    return substitute(value, (reference) => {
      const target = reference.path[0] === 'servers' ? targetOf(this.infra, reference) : undefined;
      return target?.kind === 'address' ? standIn(target.server, target.which) : undefined;
    });
  }

  /** One of a server's keys, with its references resolved and the result checked. */
  async setting<Key extends keyof ServerSettings>(
    server: Server,
    key: Key,
    facts: Facts = {},
  ): Promise<ServerSettings[Key]> {
    const written = server.settings[key];
    if (isResolved(written)) return written as ServerSettings[Key];
    if (!facts.withoutSecrets) await this.unlock(written);
    const single = put({}, key, this.resolve(written, facts), originOf(server.settings, key));
    const checked = childOf(this.checked({ defaults_servers: single }, facts), 'defaults_servers');
    return childOf(checked, key) as ServerSettings[Key];
  }

  async accountSettings({ name, settings }: AccountDeclaration): Promise<AccountSettings> {
    if (isResolved(settings)) return settings;
    await this.unlock(settings);
    const checked = this.checked({ providers: { [name]: this.resolve(settings, {}) } }, {});
    return childOf(checked.providers, name) as AccountSettings;
  }

  /** Masks every leaf of `value` from now on. */
  markSecret(value: unknown): void {
    for (const text of textsIn(value)) {
      this.secretTexts.add(text);
      this.operator.mask(text);
    }
  }

  /** Whether this very text is a secret. */
  isSecret(text: string): boolean {
    return this.secretTexts.has(text);
  }

  /** The secrets that occur in `value`. */
  secretsIn(value: unknown): string[] {
    if (this.secretTexts.size === 0) return [];
    const leaves = textsIn(value);
    return [...this.secretTexts].filter((secret) => leaves.some((leaf) => leaf.includes(secret)));
  }

  /** Changes with the encrypted files, and tells nothing about their values. */
  secretsFingerprint(): string {
    return this.secrets?.fingerprint() ?? '';
  }

  private checked(settings: Tree, { lenient, early }: Facts): Tree {
    const problems = new Problems();
    const checked = check(settingsValidator, settings, problems) as Tree;
    if (!lenient && !early) {
      for (const reference of referencesIn(checked)) problems.include(notKnown(reference));
    }
    problems.throwIfAny();
    return checked;
  }

  private lookup(reference: Reference, facts: Facts): unknown {
    const target = targetOf(this.infra, reference);
    if (target.kind === 'address') return facts.address?.(target.server, target.which);
    if (target.kind === 'record') return target.fqdn;
    if (target.kind === 'secret') return facts.withoutSecrets ? undefined : this.secret(reference, facts);
    if (target.kind !== 'env') return facts.outputs?.get(formatPath(reference.path));
    if (facts.lenient) return undefined;
    throw unsetVariable(reference);
  }

  private secret(reference: Reference, { lenient }: Facts): unknown {
    try {
      return this.secrets?.get(reference.path.slice(1));
    } catch (caught) {
      if (lenient && hasCode(caught, 'secret_locked')) return undefined;
      const error = toProvisioningError(caught);
      if (error.position) throw error;
      const located = this.located.get(error) ?? error.with({ position: reference.locate() });
      this.located.set(error, located);
      throw located;
    }
  }
}

export function notKnown({ path, locate }: Reference): ProvisioningError {
  return new ProvisioningError('value_unavailable', `${formatPath(path)} is not known at this point`, {
    position: locate(),
  });
}
