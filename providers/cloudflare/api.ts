import { ApiError } from '../../src/providers/cloud/api-error.js';
import { bearerToken, endpoint } from '../../src/providers/cloud/credentials.js';
import { HttpApi, type Explanation } from '../../src/providers/cloud/http.js';
import { Waiter } from '../../src/providers/cloud/waiter.js';
import type { ProviderContext } from '../../src/providers/provider.js';

const PUBLIC_URL = 'https://api.cloudflare.com/client/v4';
/** It comes with the status 400. */
const MALFORMED_TOKEN = 6003;
const RIGHTS = 'Check that the token is current, and may read the zone and edit its DNS records.';

interface Envelope<Result> {
  success?: boolean;
  errors?: { code?: number; message?: string }[];
  result?: Result | null;
  result_info?: { total_pages?: number };
}

export class CloudflareApi {
  private readonly http: HttpApi;

  constructor(context: ProviderContext) {
    const authorization = bearerToken(context, 'CLOUDFLARE_API_TOKEN');
    const baseUrl = endpoint(context, 'CLOUDFLARE_BASE_URL') ?? PUBLIC_URL;
    const waiter = new Waiter(context.signal, context.clock);
    this.http = new HttpApi({ title: 'Cloudflare', baseUrl, authorization, explain }, waiter);
  }

  /** The items of all pages, each once, though it may move to the next page meanwhile. */
  async all<Item extends { id: string }>(path: string, query: Record<string, string | number>): Promise<Item[]> {
    const items = new Map<string, Item>();
    for (let page = 1; ; page++) {
      const reply = await this.http.get<Envelope<Item[]>>(path, { ...query, page });
      const found = resultOf(`GET ${path}`, reply);
      for (const item of found) items.set(item.id, item);
      if (found.length === 0 || page >= (reply.result_info?.total_pages ?? Infinity)) return [...items.values()];
    }
  }

  async post<Result>(path: string, body: unknown): Promise<Result> {
    return resultOf(`POST ${path}`, await this.http.send<Envelope<Result> | undefined>('POST', path, body));
  }
}

function resultOf<Result>(subject: string, reply: Envelope<Result> = {}): Result {
  if (reply.success && reply.result) return reply.result;
  throw new ApiError('refused', `${subject} at Cloudflare failed: ${textOf(reply) ?? 'the reply has no result'}`);
}

function explain(body: unknown, status: number): Explanation {
  const reply = body as Envelope<unknown>;
  const isDenied = status === 401 || status === 403 || errorsOf(reply).some(({ code }) => code === MALFORMED_TOKEN);
  return { text: textOf(reply), ...(isDenied && { failure: 'denied', hint: RIGHTS }) };
}

function errorsOf({ errors }: Envelope<unknown>): NonNullable<Envelope<unknown>['errors']> {
  return Array.isArray(errors) ? errors : [];
}

function textOf(reply: Envelope<unknown>): string | undefined {
  const texts = errorsOf(reply).map(({ code, message }) => `${message} (${code})`);
  return texts.join('; ') || undefined;
}
