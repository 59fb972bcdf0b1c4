import ssh2, {
  type AnyAuthMethod,
  type BaseAgent,
  type ParsedKey,
  type SignCallback,
  type SigningRequestOptions,
} from 'ssh2';
import { messageOf, type ProvisioningError } from '../../../base/errors/error.js';
import { oncePerObject } from '../../../base/memo.js';
import { loginRefused } from '../failures.js';
import { KeyIsLocked, type LoginKey } from '../keys/identity.js';
import { noKey, type Offer } from '../keys/keyring.js';
import type { PublicKey } from '../keys/public-key.js';
import type { Route } from '../route.js';

interface LoginEvents {
  fail(error: Error): void;
  /** Pauses the login's timeout while an agent signs, since the agent may be prompting its owner. */
  waitFor(signature: Promise<Buffer>): Promise<Buffer>;
}

const parseOnce = oncePerObject(({ text }: PublicKey) => ssh2.utils.parseKey(text));
const acceptedBefore = new WeakSet<LoginKey>();

/** Offers one server its keys in turn. */
export class Login {
  refusedCount = 0;
  private readonly left: LoginKey[];
  private readonly tried: LoginKey[] = [];
  private readonly notes: string[];

  constructor(
    private readonly route: Route,
    private readonly offer: Offer,
    private readonly events: LoginEvents,
  ) {
    this.left = offer.identities.filter(({ publicKey }) => publicKey?.isPlain !== false);
    this.notes = [...offer.notes];
  }

  next(): AnyAuthMethod | false {
    const { user: username } = this.route;
    const identity = this.left.shift();
    if (identity?.publicKey) {
      this.tried.push(identity);
      return { type: 'agent', username, agent: this.agentFor(identity, identity.publicKey) };
    }
    const isFirst = this.tried.length === 0 && this.refusedCount === 0;
    // With no key at all, try without one: some servers admit clients by their network address.
    if (identity === undefined && isFirst) return { type: 'none', username };
    this.events.fail(identity ? new KeyIsLocked(identity) : this.refusal());
    return false;
  }

  /**
   * Whether to sign without first asking if the server takes the key. An agent may prompt its owner for each
   * signature, so its keys qualify only once a server has accepted them.
   */
  signsAtOnce(): boolean {
    const identity = this.tried.at(-1);
    if (identity === undefined) return false;
    return identity.heldBy === 'agent' ? acceptedBefore.has(identity) : !identity.unlock;
  }

  succeeded(): void {
    const identity = this.tried.at(-1);
    if (identity) acceptedBefore.add(identity);
  }

  /** `methods` are those that the server still takes. */
  refused(methods: string[], wasPartial: boolean): void {
    this.refusedCount++;
    if (methods.includes('publickey')) return;
    this.notes.push(`It ${wasPartial ? 'also asks for' : 'takes only'}: ${methods.join(', ')}`);
    this.left.length = 0;
  }

  refusal(...notes: string[]): ProvisioningError {
    if (this.offer.identities.length === 0) return noKey(this.route, this.offer);
    const labels = this.tried.map(({ label }) => label);
    return loginRefused(this.route, labels, [...this.notes, ...notes]);
  }

  /** Wraps a key as an agent for ssh2, which would otherwise parse the private key's text again for each signature. */
  private agentFor(identity: LoginKey, publicKey: PublicKey): BaseAgent {
    const parsed = parseOnce(publicKey);
    const sign = async (data: Buffer, hash: string | undefined): Promise<Buffer> => {
      try {
        if (hash === 'sha1') throw new Error('the server takes RSA signatures only with SHA-1');
        const signature = identity.sign(data, hash === 'sha512' ? hash : 'sha256');
        return await (signature instanceof Promise ? this.events.waitFor(signature) : signature);
      } catch (error) {
        this.notes.push(`Cannot sign with ${identity.label}: ${messageOf(error)}`);
        throw error;
      }
    };
    return Object.assign(Object.create(ssh2.BaseAgent.prototype as object) as BaseAgent, {
      getIdentities: (done: (error: null, keys: ParsedKey[]) => void) =>
        done(null, parsed instanceof Error ? [] : [parsed]),
      sign: (_key: unknown, data: Buffer, { hash }: SigningRequestOptions, done: SignCallback) => {
        if (identity.unlock) return this.events.fail(new KeyIsLocked(identity));
        sign(data, hash)
          .then((signature) => done(null, signature), done)
          .catch((error: Error) => this.events.fail(error));
      },
    });
  }
}
