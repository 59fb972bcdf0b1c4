import { ApiError, type ApiFailure } from '../../src/providers/cloud/api-error.js';
import type { CloudContext, ProgressCheck } from '../../src/providers/cloud/cloud.js';
import { bearerToken, endpoint } from '../../src/providers/cloud/credentials.js';
import { HttpApi, type Explanation } from '../../src/providers/cloud/http.js';
import { LABEL, type Labels } from '../../src/providers/cloud/labels.js';
import { Poller } from '../../src/providers/cloud/poller.js';

export interface Labelled {
  id: number;
  name: string;
  labels?: Labels;
}

/** A resource with its id as text, as the middleware wants it. */
export type Listed<Raw> = Omit<Raw, 'id' | 'labels'> & { id: string; labels: Labels };

interface Action {
  id: number;
  command: string;
  status: 'running' | 'success' | 'error';
  error: { code: string; message: string } | null;
}

export interface Accepted {
  action?: Action | null;
  actions?: Action[];
  next_actions?: Action[];
}

interface ErrorReply {
  error?: { code?: string; message?: string; details?: { fields?: { name: string; messages?: string[] }[] } | null };
}

type Page = Record<string, unknown> & {
  meta?: { pagination?: { next_page: number | null; total_entries: number | null } };
};

export const PAGE_SIZE = 50;
/** The budget refills at one request a second. Each kind of poll takes at most a quarter of that. */
export const POLL_SPACING_MS = 4000;
const ACTIONS_PER_REQUEST = 25;
const LOW_BUDGET = 20;
const SIDE_ACTION_MS = 180_000;

const FAILURES: Record<string, ApiFailure> = {
  rate_limit_exceeded: 'throttled',
  conflict: 'busy',
  locked: 'busy',
  resource_in_use: 'busy',
  service_error: 'unsure',
  uniqueness_error: 'exists',
  resource_limit_exceeded: 'quota',
  resource_unavailable: 'soldOut',
  placement_error: 'soldOut',
  no_space_left_in_location: 'soldOut',
  maintenance: 'refused',
  protected: 'refused',
};

export class HetznerApi extends HttpApi {
  private readonly awaited = new Set<number>();
  private readonly actions: Poller<Action>;

  constructor(private readonly context: CloudContext) {
    super(
      {
        title: 'Hetzner',
        authorization: bearerToken(context, 'HCLOUD_TOKEN'),
        baseUrl: endpoint(context, 'HCLOUD_ENDPOINT') ?? 'https://api.hetzner.cloud/v1',
        explain,
        spacingMs: (headers) => (Number(headers.get('ratelimit-remaining') ?? Infinity) < LOW_BUDGET ? 1000 : 0),
      },
      context.waiter,
    );
    const pace = { spacingMs: POLL_SPACING_MS, pageSize: ACTIONS_PER_REQUEST };
    this.actions = new Poller(context.waiter, () => this.awaitedActions(), pace);
  }

  async all<Raw extends Labelled>(kind: string, query: Record<string, string> = {}): Promise<Listed<Raw>[]> {
    return (await this.pages<Raw>('', kind, query)).map(listed);
  }

  /** All pages. It starts again if the list shrank meanwhile, because an entry then slips onto a page already read. */
  async pages<Raw extends { id: unknown }>(parent: string, kind: string, query = {}): Promise<Raw[]> {
    const items = new Map<unknown, Raw>();
    let total = 0;
    for (let page: number | undefined = 1; page;) {
      const reply: Page = await this.get(`${parent}/${kind}`, { ...query, page, per_page: PAGE_SIZE });
      const { next_page, total_entries } = reply.meta?.pagination ?? {};
      if (page > 1 && (total_entries ?? total) < total) {
        items.clear();
        page = 1;
      } else {
        for (const item of reply[kind] as Raw[]) items.set(item.id, item);
        page = next_page ?? undefined;
      }
      total = total_entries ?? 0;
    }
    return [...items.values()];
  }

  ofInfra<Raw extends Labelled>(kind: string): Promise<Listed<Raw>[]> {
    return this.all<Raw>(kind, { label_selector: `${LABEL.infra}=${this.context.owner.infra}` });
  }

  /** Makes a resource that is there at once, and returns its id. */
  async make(kind: string, body: object): Promise<string> {
    const reply = await this.send<Record<string, Labelled> & Accepted>('POST', `/${kind}s`, body);
    await this.finish(`POST /${kind}s`, this.progress(reply));
    return String(reply[kind]?.id);
  }

  async act(path: string, action: string, body?: object): Promise<ProgressCheck> {
    return this.progress(await this.send<Accepted>('POST', `${path}/actions/${action}`, body));
  }

  /** As `act`, and waits until the work is through. */
  actAndWait(path: string, action: string, body?: object): Promise<void> {
    return this.sendAndWait('POST', `${path}/actions/${action}`, body);
  }

  async sendAndWait(method: 'POST' | 'DELETE', path: string, body?: object): Promise<void> {
    await this.finish(`${method} ${path}`, this.progress(await this.send<Accepted>(method, path, body)));
  }

  /** Follows the actions of a reply to their end, since the reply says only that they were accepted. */
  progress({ action, actions = [], next_actions = [] }: Accepted): ProgressCheck {
    let left = [...(action ? [action] : []), ...actions, ...next_actions];
    return async () => {
      left = unfinished(left);
      if (left.length === 0) return true;
      for (const { id } of left) this.awaited.add(id);
      const polled = await this.actions.next();
      left = unfinished(left.map((each) => polled.find(({ id }) => id === each.id) ?? each));
      return left.length === 0;
    };
  }

  private async finish(call: string, progress: ProgressCheck): Promise<void> {
    if (await this.context.waiter.until(progress, SIDE_ACTION_MS)) return;
    throw new ApiError('failed', `${call} at Hetzner has been running for three minutes`);
  }

  private async awaitedActions(): Promise<Action[]> {
    const ids = [...this.awaited];
    this.awaited.clear();
    const actions: Action[] = [];
    while (ids.length > 0) {
      const query = ids.splice(0, ACTIONS_PER_REQUEST).map((id) => `id=${id}`);
      actions.push(...(await this.get<{ actions: Action[] }>(`/actions?${query.join('&')}`)).actions);
    }
    return actions;
  }
}

export function listed<Raw extends Labelled>(raw: Raw): Listed<Raw> {
  return { ...raw, id: String(raw.id), labels: raw.labels ?? {} };
}

/** Whether Hetzner answered with this error code. `explain` puts it at the end of the message. */
export function hasCode(error: unknown, code: string): boolean {
  return error instanceof ApiError && error.message.endsWith(`(${code})`);
}

function unfinished(actions: Action[]): Action[] {
  const failed = actions.find(({ status }) => status === 'error');
  if (!failed) return actions.filter(({ status }) => status !== 'success');
  throw new ApiError('failed', `${failed.command} failed at Hetzner: ${failed.error?.message} (${failed.error?.code})`);
}

function explain(body: unknown): Explanation {
  const { code, message, details } = (body as ErrorReply).error ?? {};
  if (!code) return {};
  const fields = (details?.fields ?? []).flatMap(({ name, messages = [] }) =>
    messages.map((text) => `${name}: ${text}`),
  );
  return { failure: FAILURES[code], text: `${[message, ...fields].join('; ')} (${code})` };
}
