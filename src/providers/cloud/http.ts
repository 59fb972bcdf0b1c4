import { parseJson } from '../../base/text/json.js';
import { ApiError, failureOfStatus, noReply, type ApiFailure } from './api-error.js';
import type { Waiter } from './waiter.js';

type Method = 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';

export interface Explanation {
  failure?: ApiFailure;
  text?: string;
  /** In place of the usual one for that kind of failure. */
  hint?: string;
}

export interface Dialect {
  title: string;
  baseUrl: string;
  authorization: string;
  /** Picks the code and the wording out of an error reply. The rest of a body is never shown: it may hold passwords. */
  explain(body: unknown, status: number, method: Method): Explanation;
  /** The gap to leave between requests, going by the headers of a reply. */
  spacingMs?(headers: Headers): number;
}

const READ_TIMEOUT_MS = 30_000;
const WRITE_TIMEOUT_MS = 180_000;

/** A JSON API. It repeats only what is safe to repeat: whoever sends a POST must look before sending it again. */
export class HttpApi {
  /** The earliest time at which the next request may leave. */
  private nextSlot = 0;
  private spacingMs = 0;

  constructor(
    private readonly dialect: Dialect,
    private readonly waiter: Waiter,
  ) {}

  get<Reply>(path: string, query: Record<string, string | number> = {}): Promise<Reply> {
    const search = new URLSearchParams(Object.entries(query).map(([key, value]) => [key, String(value)])).toString();
    return this.send('GET', search ? `${path}?${search}` : path);
  }

  send<Reply>(method: Method, path: string, body?: unknown): Promise<Reply> {
    const failures: ApiFailure[] = ['throttled', 'unreachable'];
    if (method !== 'POST') failures.push('unsure', 'maintenance', 'busy');
    return this.waiter.retry(failures, async () => {
      const now = this.waiter.now();
      const slot = Math.max(this.nextSlot, now);
      this.nextSlot = slot + this.spacingMs;
      await this.waiter.sleep(slot - now);
      return (await this.exchange(method, path, body)) as Reply;
    });
  }

  /** As `send`, and drops the reply. */
  async call(method: Method, path: string, body?: unknown): Promise<void> {
    await this.send(method, path, body);
  }

  private async exchange(method: Method, path: string, body: unknown): Promise<unknown> {
    const subject = `${method} ${path.split('?')[0]} at ${this.dialect.title}`;
    const { response, text } = await this.fetch(method, path, body).catch((error: unknown) => {
      this.waiter.signal.throwIfAborted();
      throw noReply(error, subject);
    });
    this.spacingMs = this.dialect.spacingMs?.(response.headers) ?? 0;
    const reply = parseJson(text) ?? undefined;
    if (response.ok) {
      if (reply !== undefined || (text === '' && method !== 'GET')) return reply;
      throw new ApiError('unsure', `${subject} got a reply that is not JSON`, { hint: 'Check the endpoint.' });
    }
    const explained = this.dialect.explain(reply ?? {}, response.status, method);
    const retryAfterMs = this.retryAfter(response.headers.get('retry-after'));
    const failure = explained.failure ?? failureOfStatus(response.status);
    if (failure === 'throttled') {
      // Hold the other requests back as well, since the limit is the account's.
      this.nextSlot = Math.max(this.nextSlot, this.waiter.now() + Math.min(retryAfterMs ?? 0, READ_TIMEOUT_MS));
    }
    const message = `${subject} failed: ${explained.text ?? `HTTP ${response.status}`}`;
    throw new ApiError(failure, message, { hint: explained.hint, retryAfterMs });
  }

  private fetch(method: Method, path: string, body: unknown): Promise<{ response: Response; text: string }> {
    return this.waiter.within(method === 'GET' ? READ_TIMEOUT_MS : WRITE_TIMEOUT_MS, async (signal) => {
      const response = await fetch(this.dialect.baseUrl + path, {
        method,
        signal,
        redirect: 'manual',
        headers: {
          accept: 'application/json',
          authorization: this.dialect.authorization,
          'user-agent': 'provisioning',
          ...(body !== undefined && { 'content-type': 'application/json' }),
        },
        body: body === undefined ? undefined : JSON.stringify(body),
      });
      return { response, text: await response.text() };
    });
  }

  private retryAfter(header: string | null): number | undefined {
    if (!header) return undefined;
    const milliseconds = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - this.waiter.now();
    return milliseconds > 0 ? milliseconds : undefined;
  }
}
