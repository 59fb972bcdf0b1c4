import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

/** An error reply, thrown by a handler. */
export class Refusal {
  constructor(reply) {
    this.reply = reply;
  }
}

/**
 * A cloud's API on loopback. A subclass holds the state and the rules; this holds time and faults.
 *
 * `intercept(request)` may return a reply to send in place of the real one, 'lose' to carry the request out and drop
 * the connection, or a promise of either, which holds the request back.
 * Without a clock, whatever takes time is through by the next request.
 */
export class Simulator {
  requests = [];
  /** Where a request or a reply departs from the maker's description. */
  violations = [];
  deadTokens = new Set();
  intercept = undefined;
  /** The most servers that the account may have. */
  quota = Infinity;
  /** The next server is accepted, and then fails. */
  failsNextCreate = false;
  ignoresShutdown = false;
  soldOut = [];
  /** Every server gets this address, if it is set. */
  publicIp = undefined;
  /** Called with `{ address, userData, body }` before a new server's creation is confirmed. */
  onCreate = undefined;
  events = [];
  count = 0;
  turn = Promise.resolve();

  constructor(clock) {
    this.clock = clock;
  }

  async start() {
    this.http = createServer((incoming, outgoing) => {
      this.serve(incoming, outgoing).catch((error) => {
        if (incoming.complete) this.violations.push(`the simulator failed: ${error.stack}`);
        outgoing.destroy();
      });
    });
    this.http.keepAliveTimeout = 0;
    await once(this.http.listen(0, '127.0.0.1'), 'listening');
    this.url = `http://127.0.0.1:${this.http.address().port}`;
    return this;
  }

  async stop() {
    this.http.close();
    this.http.closeAllConnections();
    await this.turn;
  }

  now() {
    return this.clock?.now() ?? Date.now();
  }

  after(seconds, event) {
    this.events.push({ at: this.clock ? this.now() + seconds * 1000 : 0, event });
  }

  catchUp() {
    for (let due; (due = this.events.find(({ at }) => at <= this.now()));) {
      this.events.splice(this.events.indexOf(due), 1);
      due.event();
    }
  }

  nextNumber() {
    return ++this.count;
  }

  /** Always on loopback, so that nothing real is dialled. */
  nextPublicIp() {
    const number = this.nextNumber();
    return this.publicIp ?? `127.77.${number >> 7}.${(number & 127) + 1}`;
  }

  async serve(incoming, outgoing) {
    const url = new URL(incoming.url, this.url);
    const raw = await text(incoming);
    const { method, headers } = incoming;
    const request = this.describe({
      method,
      headers,
      path: url.pathname,
      query: url.searchParams,
      raw,
      at: this.now(),
    });
    if (this.deadTokens.has(request.token)) return outgoing.destroy();
    this.requests.push(request);
    const fault = await this.intercept?.(request);
    const reply = fault?.status ? fault : await this.inTurn(() => this.answer(request));
    request.status = reply.status;
    if (request.isCreate && reply.status < 300) await this.onCreate?.(orderOf(request, reply));
    if (fault === 'lose') return outgoing.destroy();
    const body = typeof reply.body === 'object' ? JSON.stringify(reply.body) : reply.body;
    outgoing.writeHead(reply.status, { 'content-type': 'application/json', ...reply.headers }).end(body);
  }

  inTurn(job) {
    const result = this.turn.then(job);
    this.turn = result.catch(() => undefined);
    return result;
  }

  describe(request) {
    const token = request.headers.authorization?.split(' ')[1];
    const isCreate = request.method === 'POST' && /\/servers?$/.test(request.path);
    return {
      ...request,
      token,
      isCreate,
      isWrite: request.method !== 'GET',
      body: request.raw ? JSON.parse(request.raw) : undefined,
    };
  }

  async answer(request) {
    this.catchUp();
    let reply;
    try {
      reply = request.token?.startsWith('token') ? await this.route(request) : this.denied;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      reply = error.reply;
    }
    reply = JSON.parse(JSON.stringify(reply));
    this.violations.push(...this.conform(request, reply).map((fault) => `${request.method} ${request.path}: ${fault}`));
    return reply;
  }

  /** `routes` maps "METHOD /path/:" to a handler, which gets the request and each part that a colon stands for. */
  route(request) {
    for (const [pattern, handler] of Object.entries(this.routes)) {
      const source = pattern.replace(' ', ` ${this.prefix}`).replaceAll(':', '([^/]+)');
      const match = new RegExp(`^${source}$`).exec(`${request.method} ${request.path}`);
      if (match) return handler(request, ...match.slice(1));
    }
    throw new Error(`no route for ${request.method} ${request.path}`);
  }
}

/** The new server's public address, if it has one, and its user data, wherever each cloud has them. */
function orderOf({ body }, reply) {
  const [address] = /\b127\.\d+\.\d+\.\d+/.exec(JSON.stringify(reply.body)) ?? [];
  const userData = (body.server ?? body).user_data ?? Buffer.from(body.UserData ?? '', 'base64').toString();
  return { address, userData, body };
}

export function remove(list, item) {
  if (list.includes(item)) list.splice(list.indexOf(item), 1);
}

const toNumber = (address) => address.split('.').reduce((sum, part) => sum * 256 + Number(part), 0);

/** `wanted` if it is free and in the range, else the lowest free address. Undefined if it cannot be had. */
export function lease(range, taken, wanted) {
  const [start, prefix] = range.split('/');
  const offset = wanted && toNumber(wanted) - toNumber(start);
  if (wanted) return offset > 1 && offset < 2 ** (32 - prefix) - 1 && !taken.includes(wanted) ? wanted : undefined;
  const free = Array.from({ length: 253 }, (_, index) => start.replace(/\d+$/, index + 2));
  return free.find((address) => !taken.includes(address));
}
