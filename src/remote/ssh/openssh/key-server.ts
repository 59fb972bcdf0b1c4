import { once } from 'node:events';
import { createServer } from 'node:net';
import { Agent, MESSAGE, onMessages, RSA_FLAG } from '../keys/agent.js';
import type { LoginKey } from '../keys/identity.js';
import type { Offer } from '../keys/keyring.js';
import type { Route } from '../route.js';
import { strings, uint32, WireReader } from '../../../base/text/ssh-wire.js';

const FAILURE = Buffer.of(MESSAGE.failure);

type OnLocked = (identity: LoginKey) => void;

/**
 * An agent for one ssh, so that it can use keys that this process has read or decrypted, and no key or passphrase
 * has to be written anywhere. Returns a function that stops it.
 */
export async function serveKeys(path: string, route: Route, offer: Offer, onLocked: OnLocked): Promise<() => void> {
  const server = createServer((socket) => {
    // The user's agent gets every request that is not about a key of this process.
    const upstream = route.agentSocket === undefined ? undefined : new Agent(route.agentSocket);
    socket
      .unref()
      .on('error', () => socket.destroy())
      .on('close', () => upstream?.close());
    onMessages(socket, (request) => {
      void answer(request, offer, onLocked, upstream)
        .catch(() => FAILURE)
        .then((reply) => socket.write(strings(reply)));
    });
  });
  await once(server.listen(path), 'listening');
  server.on('error', () => server.close());
  return () => server.close();
}

async function answer(request: Buffer, offer: Offer, onLocked: OnLocked, upstream?: Agent): Promise<Buffer> {
  const identities = offer.identities.filter(({ heldBy }) => heldBy !== 'device');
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
    if (identity?.unlock) onLocked(identity);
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
