// A client of the SSH agent. ssh2's own is not used: it hides certificates and FIDO keys, and reconnects for each request.
import { connect, type Socket } from 'node:net';
import pLimit from 'p-limit';
import { briefly } from '../failures.js';
import { Watchdog } from '../waiting.js';
import { strings, uint32, WireReader } from '../../../base/text/ssh-wire.js';
import type { LoginKey } from './identity.js';
import type { RsaHash } from './private-key.js';
import { PublicKey } from './public-key.js';

export const MESSAGE = { failure: 5, list: 11, listAnswer: 12, sign: 13, signAnswer: 14 };
export const RSA_FLAG = { sha256: 2, sha512: 4 };
const LIST_LIMIT_MS = 20_000;
/** The agent may be asking its owner to confirm. */
const SIGN_LIMIT_MS = 120_000;

export class Agent {
  private socket: Socket | undefined;
  private settle: ((answer: Buffer | Error) => void) | undefined;
  private readonly oneAtATime = pLimit(1);

  constructor(private readonly path: string) {}

  async list(): Promise<LoginKey[]> {
    const answer = await this.request(Buffer.of(MESSAGE.list), LIST_LIMIT_MS);
    if (answer[0] !== MESSAGE.listAnswer) throw new Error('it refused to list its keys');
    const reader = new WireReader(answer, 1);
    const keys: LoginKey[] = [];
    for (let left = reader.uint32(); left > 0; left--) {
      const publicKey = new PublicKey(reader.bytes());
      const label = `the agent's key ${briefly(reader.text()) || publicKey.fingerprint}`;
      keys.push({ label, heldBy: 'agent', publicKey, sign: (data, hash) => this.sign(publicKey, data, hash) });
    }
    return keys;
  }

  private async sign(key: PublicKey, data: Buffer, hash: RsaHash): Promise<Buffer> {
    const flags = uint32(key.type === 'ssh-rsa' ? RSA_FLAG[hash] : 0);
    const answer = await this.request(Buffer.concat([Buffer.of(MESSAGE.sign), strings(key.blob, data), flags]));
    if (answer[0] !== MESSAGE.signAnswer) throw new Error('the agent refused to sign');
    const signature = new WireReader(new WireReader(answer, 1).bytes());
    signature.text(); // Skips the name of the algorithm.
    return signature.bytes();
  }

  request(message: Buffer, limitMs = SIGN_LIMIT_MS): Promise<Buffer> {
    return this.oneAtATime(async () => {
      this.socket ??= this.open();
      const { socket } = this;
      const watchdog = new Watchdog();
      watchdog.start(limitMs, () => socket.destroy(new Error('the agent did not answer')));
      socket.write(strings(message));
      const answer = await new Promise<Buffer | Error>((resolve) => (this.settle = resolve));
      watchdog.stop();
      if (answer instanceof Error) throw answer;
      return answer;
    });
  }

  close(): void {
    this.socket?.destroy();
  }

  private open(): Socket {
    const socket = connect(this.path).unref();
    let failure = new Error('the agent closed the connection');
    onMessages(socket, (answer) => this.settle?.(answer));
    socket.on('error', (error) => (failure = error));
    socket.on('close', () => {
      this.socket = undefined;
      this.settle?.(failure);
    });
    return socket;
  }
}

export function onMessages(socket: Socket, handle: (message: Buffer) => void): void {
  let pending = Buffer.alloc(0);
  socket.on('data', (chunk) => {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= 4 && pending.length >= 4 + pending.readUInt32BE()) {
      const message = new WireReader(pending).bytes();
      pending = pending.subarray(4 + message.length);
      handle(message);
    }
  });
}
