import type { ApiFailure } from '../../src/providers/cloud/api-error.js';
import type { CloudContext, CloudResource } from '../../src/providers/cloud/cloud.js';
import { bearerToken, endpoint, noCredentials, settingOr } from '../../src/providers/cloud/credentials.js';
import { HttpApi, type Explanation } from '../../src/providers/cloud/http.js';
import { LABEL, type Labels } from '../../src/providers/cloud/labels.js';

type LabelList = { key: string; value: string }[];

export interface Labelled {
  uuid: string;
  /** Servers and their groups wrap the list; networks and storages do not. */
  labels?: LabelList | { label?: LabelList };
}

export type Listed<Raw> = Omit<Raw, 'labels'> & CloudResource;

interface ErrorReply {
  error?: { error_code?: string; error_message?: string };
  type?: string;
  title?: string;
  invalid_params?: { name: string; reason: string }[];
}

export const PAGE_SIZE = 100;

const FAILURES: [RegExp, ApiFailure][] = [
  [/_STATE_ILLEGAL$|^(SERVER_CREATING_LIMIT_REACHED|NETWORK_NOT_EMPTY|STORAGE_IN_USE)$/, 'busy'],
  [/_LIMIT_REACHED$|^INSUFFICIENT_CREDITS$/, 'quota'],
  [/_RESOURCES_UNAVAILABLE$/, 'soldOut'],
  [/^(DUPLICATE_RESOURCE|RESOURCE_ALREADY_EXISTS|SERVICE_EXISTS)$/, 'exists'],
  [/_NOT_FOUND$|^SERVER_INVALID$/, 'missing'],
];

const HINTS: Record<string, string> = {
  TRIAL_FIREWALL:
    'A trial account cannot change its firewall. End the trial, or use the `firewall` taskserv in place of the key `firewall`. The same command then finishes the server.',
};

export class UpCloudApi extends HttpApi {
  constructor(private readonly context: CloudContext) {
    const authorization = authorize(context);
    const root = (endpoint(context, 'UPCLOUD_DEBUG_API_BASE_URL') ?? 'https://api.upcloud.com').replace(/\/1\.3$/, '');
    super({ title: 'UpCloud', baseUrl: `${root}/1.3`, authorization, explain }, context.waiter);
  }

  /** A list comes wrapped twice, as in `{ servers: { server: [] } }`. That of a managed service has no `kind`, and comes bare. */
  async list<Raw>(path: string, kind?: string, query: Record<string, string | number> = {}): Promise<Raw[]> {
    if (kind === undefined) return this.get<Raw[]>(path, query);
    return (await this.get<Record<string, Record<string, Raw[]>>>(path, query))[`${kind}s`]?.[kind] ?? [];
  }

  /**
   * Each page starts with the last entry of the one before. If it does not, the list has shrunk meanwhile
   * and entries may have slipped by, so it is read again.
   */
  async pages<Raw extends Labelled>(path: string, kind?: string, query: Record<string, string> = {}): Promise<Raw[]> {
    const items = new Map<string, Raw>();
    for (let offset = 0; ;) {
      const page = await this.list<Raw>(path, kind, { ...query, limit: PAGE_SIZE, offset });
      if (offset > 0 && !items.has(page[0]?.uuid ?? '')) {
        items.clear();
        offset = 0;
        continue;
      }
      const before = items.size;
      for (const item of page) items.set(item.uuid, item);
      if (page.length < PAGE_SIZE || items.size === before) return [...items.values()];
      offset += page.length - 1;
    }
  }

  get ofInfra(): { label: string } {
    return { label: `${LABEL.infra}=${this.context.owner.infra}` };
  }

  /** Returns the id. */
  async make(path: string, kind: string, body: object): Promise<string> {
    return (await this.send<Record<string, Labelled>>('POST', path, { [kind]: body }))[kind]?.uuid ?? '';
  }
}

export function listed<Raw extends Labelled>(raw: Raw): Listed<Raw> {
  const list = (Array.isArray(raw.labels) ? raw.labels : raw.labels?.label) ?? [];
  return { ...raw, id: raw.uuid, labels: Object.fromEntries(list.map(({ key, value }) => [key, value])) };
}

/** Keys that start with an underscore are UpCloud's own, and may not be sent. */
export function labelList(labels: Labels): LabelList {
  return Object.entries(labels).flatMap(([key, value]) => (key.startsWith('_') ? [] : [{ key, value }]));
}

/** What the account says wins over any variable. */
function authorize(context: CloudContext): string {
  const { token, username, password } = context.settings;
  const namesUser = username !== undefined || password !== undefined;
  if (token !== undefined || (!namesUser && process.env.UPCLOUD_TOKEN)) return bearerToken(context, 'UPCLOUD_TOKEN');
  const user = settingOr(context, 'username', 'UPCLOUD_USERNAME');
  const secret = settingOr(context, 'password', 'UPCLOUD_PASSWORD');
  if (!user || !secret) {
    const hint = `Set UPCLOUD_TOKEN, or UPCLOUD_USERNAME and UPCLOUD_PASSWORD, or providers.${context.accountName}.token.`;
    throw noCredentials(context, hint);
  }
  const encoded = Buffer.from(`${user}:${secret}`).toString('base64');
  context.operator.mask(secret);
  context.operator.mask(encoded);
  return `Basic ${encoded}`;
}

function explain(body: unknown): Explanation {
  const { error, type, title, invalid_params = [] } = body as ErrorReply;
  const code = error?.error_code ?? /#(?:ERROR_)?(\w+)$/.exec(type ?? '')?.[1];
  if (!code) return { text: title };
  const words = [error?.error_message ?? title, ...invalid_params.map(({ name, reason }) => `${name}: ${reason}`)];
  const failure = FAILURES.find(([pattern]) => pattern.test(code))?.[1];
  return { failure, text: `${words.join('; ')} (${code})`, hint: HINTS[code] };
}
