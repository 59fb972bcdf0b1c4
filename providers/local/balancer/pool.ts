import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { connect, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BalancerService } from '../../../src/providers/balancers.js';
import { requestPath } from '../../../src/providers/stand-in.js';
import type { Target } from './folder.js';

const CHECK_PAUSE_MS = 1000;
const TIMEOUT_MS = 3000;
const RESULTS_TO_CHANGE = 2;

/** Opens a connection to a port of a target. Rejects if the target does not accept it before the signal. */
export type Dial = (target: Target, port: number, signal: AbortSignal) => Promise<Socket>;

export async function dialDirectly(
  { address }: Pick<Target, 'address'>,
  port: number,
  signal: AbortSignal,
): Promise<Socket> {
  const socket = connect({ host: address, port, allowHalfOpen: true, noDelay: true });
  // An error also closes the socket, and that is what callers watch for.
  socket.on('error', () => undefined);
  try {
    await once(socket, 'connect', { signal });
    return socket;
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

interface Member extends Target {
  isHealthy: boolean;
}

/** The targets of one service: it checks their health, and gives connections to them in turn. */
export class Pool {
  /** The next to get a connection comes first. */
  private members: Member[] = [];

  constructor(
    private service: BalancerService,
    private readonly dial: Dial,
  ) {}

  /** Targets that stay keep their health, so that a change refuses no connection. */
  update(service: BalancerService, targets: Target[]): void {
    this.service = service;
    this.members = this.members.filter((member) => targets.some((target) => isSame(member, target)));
    for (const target of targets) {
      if (this.members.some((member) => isSame(member, target))) continue;
      const member = { ...target, isHealthy: false };
      this.members.push(member);
      void this.watch(member);
    }
  }

  /** Ends the checks. */
  stop(): void {
    this.members = [];
  }

  isHealthy(target: Target): boolean {
    return this.members.some((member) => member.isHealthy && isSame(member, target));
  }

  /** Joins the client to the next healthy target that accepts it. */
  async serve(client: Socket): Promise<void> {
    client.on('error', () => undefined);
    const tried = new Set<Member>();
    while (!client.destroyed) {
      const member = this.members.find((each) => each.isHealthy && !tried.has(each));
      if (!member) break;
      tried.add(member);
      this.members = [...this.members.filter((each) => each !== member), member];
      const upstream = await this.dial(member, this.service.targetPort, AbortSignal.timeout(TIMEOUT_MS)).catch(
        () => undefined,
      );
      if (upstream) return join(client, upstream);
    }
    client.destroy();
  }

  /** The first result counts at once, so that a new target need not wait. */
  private async watch(member: Member): Promise<void> {
    let contrary = RESULTS_TO_CHANGE - 1;
    while (this.members.includes(member)) {
      const passes = await this.check(member).catch(() => false);
      contrary = passes === member.isHealthy ? 0 : contrary + 1;
      if (contrary === RESULTS_TO_CHANGE) {
        member.isHealthy = passes;
        contrary = 0;
      }
      await sleep(CHECK_PAUSE_MS);
    }
  }

  private async check(target: Target): Promise<boolean> {
    const { port, path } = this.service.health;
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const socket = await this.dial(target, port, signal);
    try {
      if (path === undefined) return true;
      const headers = { host: `${target.address}:${port}` };
      const request = get({ path: requestPath(path), headers, createConnection: () => socket });
      request.on('error', () => undefined);
      const [{ statusCode = 500 }] = (await once(request, 'response', { signal })) as [IncomingMessage];
      return statusCode < 400;
    } finally {
      socket.destroy();
    }
  }
}

const isSame = (a: Target, b: Target): boolean => a.id === b.id && a.address === b.address;

function join(client: Socket, upstream: Socket): void {
  forward(client, upstream);
  forward(upstream, client);
}

/** An end passes on as an end, so that the other direction goes on. A broken connection breaks the other one too. */
function forward(from: Socket, to: Socket): void {
  if (from.destroyed) to.destroy();
  from.once('error', () => to.destroy()).pipe(to);
}
