import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { messageOf, ProvisioningError } from '../../../base/errors/error.js';
import type { Operator } from '../../../base/operator.js';
import { isOutOfFiles, readIfPresent } from '../files.js';
import { Memo } from '../../../base/memo.js';
import type { Route } from '../route.js';
import { Agent } from './agent.js';
import { keyUnusable, storedIdentity, type KeySource, type LoginKey } from './identity.js';
import { inspectKey, tidyKeyText } from './private-key.js';
import { PublicKey } from './public-key.js';

const DEFAULT_KEYS = ['id_ed25519', 'id_ecdsa', 'id_rsa', 'id_ed25519_sk', 'id_ecdsa_sk'];
const KEY_HINT = 'Set `ssh.key` or PROVISIONING_SSH_KEY, load a key with `ssh-add`, or make one with `ssh-keygen`.';

/** The keys for one server, in the order to offer them. */
export interface Offer {
  identities: LoginKey[];
  certificateFiles: string[];
  /** Why other keys are not among them. */
  notes: string[];
}

/** An agent's keys, or a note that says why it has none. */
type AgentState = Pick<Offer, 'identities' | 'notes'>;

/** Reads, decrypts and asks for each key once, however many servers use it. */
export class Keyring {
  private readonly offers = new Memo<Promise<Offer>>();
  private readonly agents = new Memo<Promise<AgentState>>();
  private readonly stored = new Memo<LoginKey>();
  private readonly opened: Agent[] = [];
  private readonly onePromptAtATime = pLimit(1);

  constructor(private readonly operator: Operator) {}

  /** A key that the settings name must be usable. Any other is left out if it is not. */
  offer(route: Route): Promise<Offer> {
    const { target, identityFiles, certificateFiles, identitiesOnly, agentSocket } = route;
    // The content of a provider's key is part of the cache key, since a replaced server gets a new one at the same path.
    const providerKey = target.selfContained && target.keyFile !== undefined ? readKeyFile(target.keyFile) : undefined;
    const own = [target.keyFile, target.keyText, target.passphrase, target.selfContained, providerKey];
    const id = JSON.stringify([own, identityFiles, certificateFiles, identitiesOnly, agentSocket]);
    return this.offers.get(id, () => this.gather(route));
  }

  /** The first key that can sign. */
  async prove(route: Route): Promise<PublicKey> {
    const offer = await this.offer(route);
    const failures: unknown[] = [];
    for (const identity of offer.identities) {
      try {
        await identity.unlock?.();
        if (identity.publicKey && !identity.publicKey.type.includes('-cert-')) return identity.publicKey;
      } catch (error) {
        failures.push(error);
      }
    }
    throw failures.length > 0 ? failures[0] : noKey(route, offer);
  }

  close(): void {
    for (const agent of this.opened) agent.close();
  }

  private async gather(route: Route): Promise<Offer> {
    const { keyFile, keyText, passphrase, selfContained } = route.target;
    const state = await this.agentAt(route.agentSocket);
    const notes = [...state.notes];
    const optional = (file: string, isExpected: boolean): LoginKey[] => {
      try {
        return isExpected || existsSync(file) ? [this.fromFile(file, passphrase, state)] : [];
      } catch (error) {
        if (!(error instanceof ProvisioningError)) throw error;
        notes.push(error.message);
        return [];
      }
    };

    const own: LoginKey[] = [];
    if (keyText !== undefined) own.push(this.fromText(keyText, passphrase, state));
    else if (keyFile !== undefined) own.push(this.fromFile(keyFile, passphrase, state));
    await own[0]?.unlock?.();

    const hasChoice = own.length > 0 || route.identityFiles.length > 0 || selfContained;
    const defaultFiles = hasChoice ? [] : DEFAULT_KEYS.map((name) => join(homedir(), '.ssh', name));
    const all = [
      ...own,
      ...route.identityFiles.flatMap((file) => optional(file, true)),
      ...(route.identitiesOnly ? [] : state.identities),
      ...defaultFiles.flatMap((file) => optional(file, false)),
    ];
    const nameOf = (identity: LoginKey): string => identity.publicKey?.text ?? identity.label;
    const identities = all.filter((one, index) => all.findIndex((other) => nameOf(other) === nameOf(one)) === index);
    const beside = all.flatMap(({ file }) => (file === undefined ? [] : `${file}-cert.pub`));
    return { identities, notes, certificateFiles: [...route.certificateFiles, ...beside].filter(existsSync) };
  }

  private fromText(keyText: string, passphrase: string | undefined, state: AgentState): LoginKey {
    const text = tidyKeyText(keyText);
    if (text !== '') this.operator.mask(text);
    return this.fromSource({ label: 'the key given as text', text, passphrase }, state);
  }

  private fromFile(file: string, passphrase: string | undefined, state: AgentState): LoginKey {
    const text = readKeyFile(file);
    const publicKey = PublicKey.parse(readKeyFile(`${file}.pub`) ?? '');
    if (text === undefined) {
      const inAgent = heldByAgent(state, publicKey, file);
      if (inAgent) return inAgent;
      throw keyUnusable(`The key ${file} does not exist`, KEY_HINT);
    }
    return this.fromSource({ label: file, file, text: tidyKeyText(text), publicKey, passphrase }, state);
  }

  private fromSource(source: KeySource, state: AgentState): LoginKey {
    const { label, file, text, passphrase } = source;
    const { isEncrypted, publicKey = PublicKey.parse(text) ?? source.publicKey } = inspectKey(text);
    // Signing in this process is quicker, so the agent is used only for encrypted, public and FIDO keys.
    const canSignHere = !isEncrypted && !PublicKey.parse(text) && publicKey?.isPlain !== false;
    const inAgent = canSignHere ? undefined : heldByAgent(state, publicKey, label);
    if (inAgent) return { ...inAgent, file };
    const id = JSON.stringify([label, text, isEncrypted && passphrase]);
    return this.stored.get(id, () => storedIdentity(source, this.operator, this.onePromptAtATime));
  }

  private async agentAt(path: string | undefined): Promise<AgentState> {
    if (path === undefined) return { identities: [], notes: [] };
    return this.agents.get(path, async () => {
      const agent = new Agent(path);
      this.opened.push(agent);
      try {
        return { identities: await agent.list(), notes: [] };
      } catch (error) {
        if (isOutOfFiles(error)) throw error;
        return { identities: [], notes: [`The agent at ${path} does not work: ${messageOf(error)}`] };
      }
    });
  }
}

export function noKey({ target }: Route, { notes }: Offer): ProvisioningError {
  return keyUnusable(`There is no SSH key to log in to ${target.name} with`, KEY_HINT, notes);
}

function heldByAgent({ identities }: AgentState, wanted: PublicKey | undefined, label: string): LoginKey | undefined {
  const key = identities.find(({ publicKey }) => publicKey?.text === wanted?.text);
  return key && { ...key, label };
}

function readKeyFile(file: string): string | undefined {
  try {
    return readIfPresent(file);
  } catch (error) {
    if (isOutOfFiles(error)) throw error;
    throw keyUnusable(`Cannot read the key ${file}: ${messageOf(error)}`, 'It must be a file that you can read.');
  }
}
