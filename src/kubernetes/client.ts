import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ErrorCode } from '../errors/codes.js';
import { hasCode, messageOf, ProvisioningError } from '../errors/error.js';
import { isTree, type Tree } from '../load/tree.js';
import type { Operator } from '../operator.js';
import { parseJson } from '../text/json.js';
import { oneLine } from '../text/printable.js';
import { askPlugin } from './exec-plugin.js';
import type { Access } from './kubeconfig.js';
import { textAt } from './object.js';
import { Transport, type Dial, type Reply } from './transport.js';
import { toJson } from './write-yaml.js';

export interface Request {
  method?: 'GET' | 'PATCH' | 'DELETE';
  query?: Record<string, string | undefined>;
  body?: unknown;
  contentType?: string;
  accept?: string;
}

const ATTEMPTS = 4;
const PASSING = ['ECONNRESET', 'ECONNREFUSED', 'EPIPE', 'EAI_AGAIN'] as const;
const CODES: Record<number, ErrorCode> = {
  403: 'kubernetes_forbidden',
  404: 'kubernetes_not_found',
  409: 'kubernetes_conflict',
};

/** JSON requests to an API server. All that this tool sends can be repeated, so a passing failure is tried again. */
export class Client {
  private transport: Promise<Transport> | undefined;
  private readonly opened: Transport[] = [];

  constructor(
    private readonly access: Access,
    private readonly operator: Pick<Operator, 'warn' | 'mask'>,
    private readonly signal: AbortSignal,
    private readonly dial?: Dial,
  ) {
    setMaxListeners(0, signal);
  }

  get address(): string {
    return this.access.server.origin;
  }

  async request(path: string, request: Request = {}): Promise<Tree> {
    for (let attempt = 1; ; attempt++) {
      const transport = (this.transport ??= this.logIn());
      try {
        return this.read(await this.send(await transport, path, request), request);
      } catch (caught) {
        this.signal.throwIfAborted();
        const error = caught instanceof ProvisioningError ? caught : this.unreachable(caught);
        // What a plugin gave may have run out.
        const isStale = error.cause === 401 && this.access.plugin && attempt === 1;
        if (isStale && this.transport === transport) this.transport = undefined;
        if (!isStale && (!error.transient || attempt === ATTEMPTS)) throw error;
        await sleep(100 * 3 ** (attempt - 1), undefined, { signal: this.signal });
      }
    }
  }

  close(): void {
    for (const transport of this.opened) transport.destroy();
  }

  private async logIn(): Promise<Transport> {
    const { access } = this;
    const credentials = access.plugin ? await askPlugin(access.plugin, access, this.signal) : access.credentials;
    for (const secret of [credentials.authorization?.replace(/^\w+ /, ''), credentials.key]) {
      if (secret) this.operator.mask(secret);
    }
    const transport = new Transport(access, credentials, this.dial);
    this.opened.push(transport);
    return transport;
  }

  private send(
    transport: Transport,
    path: string,
    { method = 'GET', query = {}, body, contentType, accept }: Request,
  ): Promise<Reply> {
    const given = Object.entries(query).filter((entry): entry is [string, string] => entry[1] !== undefined);
    const text = body === undefined ? undefined : toJson(body);
    const headers = {
      accept: accept ?? 'application/json',
      'user-agent': 'provisioning',
      ...(text && { 'content-type': contentType ?? 'application/json', 'content-length': Buffer.byteLength(text) }),
    };
    const search = given.length > 0 ? `?${new URLSearchParams(given).toString()}` : '';
    return transport.send(method, path + search, headers, text, this.signal);
  }

  private read({ status, headers, text }: Reply, { method }: Request): Tree {
    const body = parseJson(text);
    // Merely listing an old kind draws warnings that are about nothing the user wrote.
    for (const [, warning = ''] of method === 'PATCH'
      ? (headers.warning ?? '').matchAll(/299 - "((?:[^"\\]|\\.)*)"/g)
      : []) {
      this.operator.warn(`Kubernetes: ${oneLine(warning.replace(/\\(.)/g, '$1'))}`);
    }
    if (status >= 200 && status < 300 && isTree(body)) return body;
    const message =
      textAt(body, 'message') ?? `${this.address} answered with the status ${status}, and not as Kubernetes does`;
    if (status === 401)
      throw new ProvisioningError('kubernetes_login_failed', `${this.address} does not accept these credentials`, {
        cause: status,
      });
    // A faulty object can also draw a 500, and will do so again.
    const transient = status === 429 || (status >= 500 && !/failed to create typed patch object/.test(message));
    throw new ProvisioningError(CODES[status] ?? 'kubernetes_refused', oneLine(message), { transient });
  }

  private unreachable(error: unknown): ProvisioningError {
    const reason = messageOf(error instanceof AggregateError ? error.errors[0] : error);
    return new ProvisioningError(
      'kubernetes_unreachable',
      `cannot reach the Kubernetes API at ${this.address}: ${oneLine(reason)}`,
      {
        transient: hasCode(error, ...PASSING),
        cause: error,
      },
    );
  }
}
