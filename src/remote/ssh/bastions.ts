import { ProvisioningError } from '../../base/errors/error.js';
import { endpointOf, type Route } from './route.js';
import type { Link } from './transport.js';

type Dial = (route: Route, signal: AbortSignal, needsOpenssh: boolean) => Promise<Link>;

/** One connection to each bastion, shared by all servers behind it. */
export class Bastions {
  private readonly links = new Map<string, Promise<Link>>();
  private closing = new AbortController();

  constructor(private readonly dial: Dial) {}

  /** Runs `use` with the connection to the route's bastion, and once more with a new one if it was lost meanwhile. */
  async through<Result>(route: Route, needsOpenssh: boolean, use: (link?: Link) => Promise<Result>): Promise<Result> {
    if (route.bastion === undefined) return use();
    for (let attempt = 1; ; attempt++) {
      const link = await this.open(route.bastion, needsOpenssh).catch((error: unknown) => {
        if (!(error instanceof ProvisioningError)) throw error;
        throw error.with({ message: `The bastion of ${route.target.name} failed. ${error.message}`, cause: error });
      });
      try {
        return await use(link);
      } catch (error) {
        const isTransient = error instanceof ProvisioningError && error.transient;
        const wasClosedByUs = this.links.size === 0;
        if (link.isOpen || !isTransient || attempt === 2 || wasClosedByUs) throw error;
      }
    }
  }

  close(): void {
    this.closing.abort();
    this.closing = new AbortController();
    for (const link of this.links.values()) link.then((open) => open.close()).catch(() => {});
    this.links.clear();
  }

  private async open(route: Route, needsOpenssh: boolean): Promise<Link> {
    const { keyFile, keyText, transport, hostKeys } = route.target;
    const policy = [hostKeys.expected, hostKeys.strict];
    const id = JSON.stringify([endpointOf(route), route.user, keyFile, keyText, transport, policy, needsOpenssh]);
    const shared = this.links.get(id);
    if (shared) {
      const link = await shared;
      if (link.isOpen) return link;
      if (this.links.get(id) !== shared) return this.links.get(id) ?? link;
    }
    // The connection is shared, so it gets this class's signal. Cancelling one server must not close it.
    const fresh = this.dial(route, this.closing.signal, needsOpenssh);
    this.links.set(id, fresh);
    fresh.catch(() => {
      if (this.links.get(id) === fresh) this.links.delete(id);
    });
    return fresh;
  }
}
