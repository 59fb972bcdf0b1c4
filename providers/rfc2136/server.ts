import { connect } from 'node:net';
import { addAbortSignal } from 'node:stream';
import { ProvisioningError } from '../../src/base/errors/error.js';
import { formatDuration } from '../../src/base/text/duration.js';
import { ApiError, noReply } from '../../src/providers/cloud/api-error.js';
import { Waiter } from '../../src/providers/cloud/waiter.js';
import type { ProviderContext } from '../../src/providers/provider.js';
import { decodeReply, query, shorts, update, type ReadRecord, type Reply, type WireRecord } from './message.js';
import { addressOf, keyOf, type Address } from './settings.js';
import { FUDGE, signatureError, SignedExchange, type Key } from './tsig.js';

const TIMEOUT_MS = 60_000;
const LONGEST_MESSAGE = 0xffff;
const UNMET_PREREQUISITE = ['YXDOMAIN', 'YXRRSET', 'NXDOMAIN', 'NXRRSET'];

/** A primary name server. Each request has a TCP connection of its own. */
export class NameServer {
  private readonly address: Address;
  private readonly key: Key;
  private readonly waiter: Waiter;
  private readonly title: string;

  constructor(context: ProviderContext) {
    this.key = keyOf(context);
    this.address = addressOf(context);
    this.waiter = new Waiter(context.signal, context.clock);
    this.title = `the name server ${context.settings.server}`;
  }

  /** Every record of the zone. */
  transfer(zone: string): Promise<ReadRecord[]> {
    const subject = `The transfer of ${zone} from ${this.title}`;
    return this.waiter.retry(['unreachable', 'unsure'], async () => {
      // It starts and ends with the SOA record.
      let seen = 0;
      const isLast = ({ answers }: Reply): boolean => (seen += answers.filter(({ type }) => type === 'SOA').length) > 1;
      const { last, answers } = await this.exchange(subject, query(zone, 'AXFR'), isLast);
      if (last.status !== 'NOERROR') throw await this.failure(subject, zone, 'transfer', last);
      return answers.slice(0, -1);
    });
  }

  /** Makes all of the changes or none. False if a prerequisite does not hold. */
  async update(zone: string, prerequisites: WireRecord[], changes: WireRecord[]): Promise<boolean> {
    const subject = `The update of ${zone} at ${this.title}`;
    const message = update(zone, prerequisites, changes);
    const { last } = await this.waiter.retry(['unreachable'], () => this.exchange(subject, message));
    if (last.status === 'NOERROR') return true;
    if (UNMET_PREREQUISITE.includes(last.status)) return false;
    throw await this.failure(subject, zone, 'update', last);
  }

  /** What reports success must be signed. A refusal need not be, since a server that lacks the key cannot sign it. */
  private async exchange(
    subject: string,
    message: Buffer,
    isLast: (reply: Reply) => boolean = () => true,
  ): Promise<{ last: Reply; answers: ReadRecord[] }> {
    const signed = new SignedExchange(this.key, message, this.waiter.now());
    const replies: Reply[] = [];
    const last = await this.send(subject, signed.request, (reply) => {
      if (reply.status !== 'NOERROR') return true;
      const ends = isLast(reply);
      if (!signed.verify(reply, ends)) {
        throw new ApiError('denied', `${subject} got a reply that is not signed with the key ${this.key.name}`, {
          hint: 'Check that `server` is the name server itself, and that nothing on the way alters DNS messages.',
        });
      }
      replies.push(reply);
      return ends;
    });
    return { last, answers: replies.flatMap(({ answers }) => answers) };
  }

  /** Reads replies up to the one for which `isLast` holds, and returns that. */
  private async send(subject: string, request: Buffer, isLast: (reply: Reply) => boolean): Promise<Reply> {
    if (request.length > LONGEST_MESSAGE) throw new ApiError('refused', `${subject} is too large for a DNS message`);
    try {
      return await this.waiter.within(TIMEOUT_MS, async (signal) => {
        const socket = addAbortSignal(signal, connect(this.address));
        socket.write(Buffer.concat([shorts(request.length), request]));
        for await (const bytes of messagesIn(socket)) {
          const reply = decodeReply(bytes);
          if (isLast(reply)) return reply;
        }
        throw new Error('the connection was closed');
      });
    } catch (error) {
      this.waiter.signal.throwIfAborted();
      throw error instanceof ApiError ? error : noReply(error, subject);
    }
  }

  private async failure(subject: string, zone: string, right: string, reply: Reply): Promise<ProvisioningError> {
    const { error = reply.status, serverTimeMs } = signatureError(reply) ?? {};
    const failed = `${subject} failed with ${error}`;
    const { name, algorithm } = this.key;
    if (error === 'BADTIME') {
      const gap = serverTimeMs ? formatDuration(Math.abs(serverTimeMs - this.waiter.now())) : 'too much';
      return new ApiError('denied', `${failed}: its clock and this machine's differ by ${gap}`, {
        hint: `Set the clock that is wrong. They may differ by ${FUDGE / 60} minutes.`,
      });
    }
    if (error === 'BADSIG') {
      return new ApiError('denied', `${failed}: it has another secret for the key ${name}`, {
        hint: "Check the key's `secret`.",
      });
    }
    if (error === 'SERVFAIL') return new ApiError('unsure', failed, { hint: "The name server's log says why." });
    if (!['BADKEY', 'NOTAUTH', 'REFUSED'].includes(error)) return new ApiError('refused', failed);
    if (!(await this.serves(subject, zone))) {
      return new ProvisioningError('unknown_dns_zone', `There is no zone ${zone} at ${this.title}`, {
        hint: "Check the zone's name, and that `server` is its primary name server and answers this machine's queries.",
      });
    }
    // Knot says BADKEY also for a key that it knows, and that lacks the right.
    const reason = error === 'BADKEY' ? 'is unknown there, or may not' : 'may not';
    return new ApiError('denied', `${failed}: the ${algorithm} key ${name} ${reason} ${right} the zone`, {
      hint: `Check the key's \`name\` and \`algorithm\`, and its rights at the primary name server, whose log says more.`,
    });
  }

  /** Servers refuse a zone that they lack as they do one that is forbidden. A plain query tells the two apart. */
  private async serves(subject: string, zone: string): Promise<boolean> {
    const { isAuthoritative, answers } = await this.send(subject, query(zone, 'SOA'), () => true);
    return isAuthoritative && answers.some(({ name, type }) => name === zone && type === 'SOA');
  }
}

/** Over TCP, each message follows its length. */
export async function* messagesIn(stream: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let pending = Buffer.alloc(0);
  for await (const chunk of stream) {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= 2 && pending.length >= 2 + pending.readUInt16BE(0)) {
      const end = 2 + pending.readUInt16BE(0);
      yield pending.subarray(2, end);
      pending = pending.subarray(end);
    }
  }
}
