import { once } from 'node:events';
import { createServer } from 'node:net';
import { Agent, MESSAGE, onMessages, RSA_FLAG } from '../keys/agent.js';
import type { LoginKey } from '../keys/identity.js';
import { strings, uint32, WireReader } from '../../../base/text/ssh-wire.js';

const FAILURE = Buffer.of(MESSAGE.failure);

export interface KeyServerOptions {
  path: string;
  identities: LoginKey[];
  /** The user's agent, which gets every request that is not about a key of this process. */
  upstream: string | undefined;
  onLocked(identity: LoginKey): void;
}

/**
 * An agent for one ssh, so that it can use keys that this process has read or decrypted, and no key or passphrase
 * has to be written anywhere. Returns a function that stops it.
 */
export async function serveKeys(options: KeyServerOptions): Promise<() => void> {
  const server = createServer((socket) => {
    const upstream = options.upstream === undefined ? undefined : new Agent(options.upstream);
    socket
      .unref()
      .on('error', () => socket.destroy())
      .on('close', () => upstream?.close());
    onMessages(socket, (request) => {
      void answer(request, options, upstream)
        .catch(() => FAILURE)
        .then((reply) => socket.write(strings(reply)));
    });
  });
  await once(server.listen(options.path), 'listening');
  server.on('error', () => server.close());
  return () => server.close();
}

async function answer(request: Buffer, options: KeyServerOptions, upstream: Agent | undefined): Promise<Buffer> {
  const identities = options.identities.filter(({ heldBy }) => heldBy !== 'device');
  if (request[0] === MESSAGE.list) {
    const keys = identities.flatMap(({ publicKey, label }) => (publicKey ? strings(publicKey.blob, label) : []));
    return Buffer.concat([Buffer.of(MESSAGE.listAnswer), uint32(keys.length), ...keys]);
  }
  if (request[0] === MESSAGE.sign) {
    const reader = new WireReader(request, 1);
    const blob = reader.bytes();
    const data = reader.bytes();
    const flags = reader.uint32();
    const identity = identities.find(({ heldBy, publicKey }) => heldBy === 'process' && publicKey?.blob.equals(blob));
    if (identity?.unlock) options.onLocked(identity);
    if (identity?.publicKey) return sign(identity, identity.publicKey.type, data, flags);
  }
  return upstream?.request(request) ?? FAILURE;
}

async function sign(identity: LoginKey, type: string, data: Buffer, flags: number): Promise<Buffer> {
  if (type === 'ssh-rsa' && !(flags & (RSA_FLAG.sha256 | RSA_FLAG.sha512))) return FAILURE;
  const bits = flags & RSA_FLAG.sha512 ? 512 : 256;
  const signature = strings(type === 'ssh-rsa' ? `rsa-sha2-${bits}` : type, await identity.sign(data, `sha${bits}`));
  return Buffer.concat([Buffer.of(MESSAGE.signAnswer), strings(signature)]);
}
