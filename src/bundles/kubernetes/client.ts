import { setMaxListeners } from 'node:events';
import type { ErrorCode } from '../../base/errors/codes.js';
import { hasCode, messageOf, ProvisioningError } from '../../base/errors/error.js';
import type { Operator } from '../../base/operator.js';
import { retry } from '../../base/retry.js';
import { parseJson } from '../../base/text/json.js';
import { oneLine } from '../../base/text/printable.js';
import { isTree, type Tree } from '../../config/yaml/tree.js';
import { askPlugin } from './exec-plugin.js';
import type { ClusterConfig } from './kubeconfig.js';
import { textAt } from './object.js';
import { HttpTransport, type ApiRequest, type Dial, type HttpReply } from './transport.js';

const ATTEMPTS = 4;
const TRANSIENT_CODES = ['ECONNRESET', 'ECONNREFUSED', 'EPIPE', 'EAI_AGAIN'] as const;
const CODES: Record<number, ErrorCode> = {
  403: 'kubernetes_forbidden',
  404: 'kubernetes_not_found',
  409: 'kubernetes_conflict',
};

/** Sends JSON requests to an API server, and retries transient failures. Every request is safe to repeat. */
export class Client {
  private transport: Promise<HttpTransport> | undefined;
  private readonly opened: HttpTransport[] = [];

  constructor(
    private readonly access: ClusterConfig,
    private readonly operator: Pick<Operator, 'warn' | 'mask'>,
    private readonly signal: AbortSignal,
    private readonly dial?: Dial,
  ) {
    setMaxListeners(0, signal);
  }

  request(path: string, request: ApiRequest = {}): Promise<Tree> {
    let mayHaveExpired = false;
    const attempt = async (number: number): Promise<Tree> => {
      this.transport ??= this.logIn();
      const { transport } = this;
      try {
        return this.read(await (await transport).send(path, request, this.signal), request);
      } catch (caught) {
        this.signal.throwIfAborted();
        const error = caught instanceof ProvisioningError ? caught : this.unreachable(caught);
        // Log in again once after a 401, since the credentials from a plugin may have expired.
        mayHaveExpired = error.cause === 401 && this.access.plugin !== undefined && number === 1;
        if (mayHaveExpired && this.transport === transport) this.transport = undefined;
        throw error;
      }
    };
    const shouldRetry = (error: unknown, number: number): boolean =>
      error instanceof ProvisioningError && (mayHaveExpired || (error.transient && number < ATTEMPTS));
    return retry(attempt, { firstMs: 100, factor: 3, signal: this.signal, shouldRetry });
  }

  close(): void {
    for (const transport of this.opened) transport.destroy();
  }

  private async logIn(): Promise<HttpTransport> {
    const { access } = this;
    const credentials = access.plugin ? await askPlugin(access.plugin, access, this.signal) : access.credentials;
    for (const secret of [credentials.authorization?.replace(/^\w+ /, ''), credentials.key]) {
      if (secret) this.operator.mask(secret);
    }
    const transport = new HttpTransport(access, credentials, this.dial);
    this.opened.push(transport);
    return transport;
  }

  private read({ status, headers, text }: HttpReply, { method, query }: ApiRequest): Tree {
    // A watch answers with one event on each line.
    const body =
      query?.watch && status === 200 ? { events: text.split('\n').map((line) => parseJson(line)) } : parseJson(text);
    // Pass on only the warnings about an apply. Listing a deprecated kind also draws some, which the user cannot act on.
    if (method === 'PATCH') {
      for (const [, warning = ''] of (headers.warning ?? '').matchAll(/299 - "((?:[^"\\]|\\.)*)"/g)) {
        this.operator.warn(`Kubernetes: ${oneLine(warning.replace(/\\(.)/g, '$1'))}`);
      }
    }
    if (status >= 200 && status < 300 && isTree(body)) return body;
    const { origin } = this.access.server;
    const message =
      textAt(body, 'message') ?? `${origin} answered with the status ${status}, and not as Kubernetes does`;
    if (status === 401)
      throw new ProvisioningError('kubernetes_login_failed', `${origin} does not accept these credentials`, {
        cause: status,
      });
    // Do not retry the 500 that a malformed object causes, since it would fail again.
    const transient = status === 429 || (status >= 500 && !/failed to create typed patch object/.test(message));
    throw new ProvisioningError(CODES[status] ?? 'kubernetes_refused', oneLine(message), { transient });
  }

  private unreachable(error: unknown): ProvisioningError {
    const reason = messageOf(error instanceof AggregateError ? error.errors[0] : error);
    const message = `cannot reach the Kubernetes API at ${this.access.server.origin}: ${oneLine(reason)}`;
    const transient = hasCode(error, ...TRANSIENT_CODES);
    return new ProvisioningError('kubernetes_unreachable', message, { transient, cause: error });
  }
}
