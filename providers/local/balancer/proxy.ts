import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type Server } from 'node:net';
import { hasCode } from '../../../src/base/errors/error.js';
import type { BalancerService } from '../../../src/providers/balancers.js';
import { LOOPBACK } from '../claims.js';
import type { Target } from './folder.js';
import { Pool, type Dial } from './pool.js';

const FIRST_UNPRIVILEGED_PORT = 1024;
/** Below the ports that outgoing connections and QEMU's servers get, so that one stays free while the daemon is down. */
const SPARE_PORTS = [12_000, 20_000] as const;

interface Front {
  listener: Server;
  pool: Pool;
}

/** Listens on loopback for each service of one balancer. */
export class Proxy {
  private readonly fronts = new Map<number, Front>();

  /** `ports` has the port for each service. A service keeps its own for as long as it exists. */
  constructor(
    readonly ports: Record<number, number>,
    private readonly dial: Dial,
  ) {}

  /** Open connections go on, also those of a service or target that is gone. Returns the ports that others have taken. */
  async update(services: BalancerService[], targets: Target[]): Promise<number[]> {
    // Local servers share this address. On one of their ports, the balancer would keep them out and connect to itself.
    const reserved = services.flatMap(({ targetPort, health }) => [targetPort, health.port]);
    for (const [key, listening] of Object.entries(this.ports)) {
      const service = services.find(({ port }) => port === Number(key));
      if (!service || reserved.includes(listening)) this.close(Number(key));
    }
    const taken: number[] = [];
    for (const service of services) {
      const front = this.fronts.get(service.port) ?? (await this.open(service, reserved));
      if (front) front.pool.update(service, targets);
      else taken.push(this.ports[service.port]!);
    }
    return taken;
  }

  isHealthy(target: Target): boolean {
    return this.fronts.size > 0 && [...this.fronts.values()].every(({ pool }) => pool.isHealthy(target));
  }

  private async open(service: BalancerService, reserved: number[]): Promise<Front | undefined> {
    const pool = new Pool(service, this.dial);
    const listener = createServer({ allowHalfOpen: true, noDelay: true }, (client) => void pool.serve(client));
    // A failure to accept one connection is no reason to end the others.
    listener.on('error', () => undefined);
    const kept = this.ports[service.port];
    if (kept === undefined) {
      const unfit = [...reserved, ...Object.values(this.ports)];
      let port = service.port;
      while (port < FIRST_UNPRIVILEGED_PORT || unfit.includes(port) || !(await listen(listener, port))) {
        port = randomInt(...SPARE_PORTS);
      }
      this.ports[service.port] = port;
    } else if (!(await listen(listener, kept))) {
      return undefined;
    }
    this.fronts.set(service.port, { listener, pool });
    return { listener, pool };
  }

  private close(servicePort: number): void {
    const front = this.fronts.get(servicePort);
    front?.listener.close();
    front?.pool.stop();
    this.fronts.delete(servicePort);
    delete this.ports[servicePort];
  }
}

/** False if the port is taken. */
async function listen(listener: Server, port: number): Promise<boolean> {
  try {
    await once(listener.listen(port, LOOPBACK), 'listening');
    return true;
  } catch (error) {
    if (hasCode(error, 'EADDRINUSE', 'EACCES')) return false;
    throw error;
  }
}
