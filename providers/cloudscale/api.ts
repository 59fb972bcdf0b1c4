import type { CloudContext, CloudResource } from '../../src/providers/cloud/cloud.js';
import { bearerToken, endpoint } from '../../src/providers/cloud/credentials.js';
import { HttpApi, type Explanation } from '../../src/providers/cloud/http.js';
import { LABEL, type Labels } from '../../src/providers/cloud/labels.js';

export interface Tagged {
  uuid: string;
  tags?: Labels;
}

export class CloudscaleApi extends HttpApi {
  constructor(private readonly context: CloudContext) {
    const authorization = bearerToken(context, 'CLOUDSCALE_API_TOKEN');
    // The maker's clients disagree on whether this variable includes the version.
    const root = (endpoint(context, 'CLOUDSCALE_API_URL') ?? 'https://api.cloudscale.ch').replace(/\/v1$/, '');
    const explainAndWarn = (body: unknown, status: number, method: string): Explanation => {
      if (status !== 503) return explain(body, status, method);
      context.operator.warn('The API of cloudscale.ch is in maintenance. Requests are repeated for about ten minutes');
      return { ...explain(body, status, method), failure: 'maintenance' };
    };
    super({ title: 'cloudscale.ch', baseUrl: `${root}/v1`, authorization, explain: explainAndWarn }, context.waiter);
  }

  async ofInfra<Raw extends Tagged>(kind: string): Promise<(Raw & CloudResource)[]> {
    return (await this.get<Raw[]>(`/${kind}`, { [`tag:${LABEL.infra}`]: this.context.owner.infra })).map(resource);
  }

  /** Returns the id. */
  async make(kind: string, body: object): Promise<string> {
    return (await this.send<Tagged>('POST', `/${kind}`, body)).uuid;
  }
}

export function resource<Raw extends Tagged>(raw: Raw): Raw & CloudResource {
  return { ...raw, id: raw.uuid, labels: raw.tags ?? {} };
}

/** There are no error codes: only a `detail`, or complaints by field. */
function explain(body: unknown, status: number, method: string): Explanation {
  if (status >= 500 && !(body as { detail?: unknown }).detail) return {};
  const parts = Object.entries(body as object).map(([key, value]) =>
    key === 'detail' ? words(value) : `${key}: ${words(value)}`,
  );
  const text = parts.join('; ') || undefined;
  if (status === 400 && method === 'DELETE') return { failure: 'busy', text };
  return { failure: status < 500 && /\bquota\b/i.test(text ?? '') ? 'quota' : undefined, text };
}

function words(value: unknown): string {
  return typeof value === 'object' && value !== null ? Object.values(value).map(words).join(' ') : String(value);
}
