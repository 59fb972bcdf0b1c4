import { EC2, type Filter, type ResourceType, type Tag, type TagSpecification } from '@aws-sdk/client-ec2';
import { messageOf, ProvisioningError } from '../../src/base/errors/error.js';
import { ApiError, failureOfStatus, noReply, type ApiFailure } from '../../src/providers/cloud/api-error.js';
import type { CloudContext, CloudResource } from '../../src/providers/cloud/cloud.js';
import { endpoint, noCredentials } from '../../src/providers/cloud/credentials.js';
import { LABEL, type Labels } from '../../src/providers/cloud/labels.js';
import { Memo } from '../../src/base/memo.js';

type Options = { abortSignal: AbortSignal };
export type Request<Reply> = (ec2: EC2, options: Options) => Promise<Reply>;

const TIMEOUT_MS = 60_000;

const FAILURES: [RegExp, ApiFailure][] = [
  [/^(RequestLimitExceeded|Throttling(Exception)?)$/, 'throttled'],
  [
    /^(DependencyViolation|Incorrect\w*State|VolumeInUse|InvalidPlacementGroup\.InUse|InvalidSubnet\.Conflict)$/,
    'busy',
  ],
  [/LimitExceeded$/, 'quota'],
  [/^Insufficient\w*Capacity$/, 'soldOut'],
  [/\.Duplicate$|^Resource\.AlreadyAssociated$|^RouteAlreadyExists$/, 'exists'],
  [/\.(NotFound|Malformed|Unknown)$/, 'missing'],
  [/^(AuthFailure|UnauthorizedOperation|RequestExpired|OptInRequired)$/, 'denied'],
];

const FREE_PLAN_HINT =
  "An account on AWS's free plan can start only a few types, such as t3.small and c7i-flex.large. Choose one, or upgrade the account.";

/** The SDK, with its own retries off: it would repeat a create whose reply was lost. */
export class Ec2Api {
  private readonly ec2: EC2;
  private readonly memo = new Memo();

  constructor(private readonly context: CloudContext) {
    const { region, profile, access_key_id, secret_access_key, session_token } = context.settings;
    const hasKeys = access_key_id !== undefined || secret_access_key !== undefined;
    if (hasKeys && !(access_key_id && secret_access_key)) {
      throw noCredentials(context, '`access_key_id` and `secret_access_key` go together.');
    }
    // The SDK would print a notice about future versions of Node.js in the middle of a run.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
    this.ec2 = new EC2({
      region: region ?? (process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION || undefined),
      profile,
      endpoint: context.settings.endpoint === undefined ? undefined : endpoint(context, 'AWS_ENDPOINT_URL'),
      maxAttempts: 1,
      ...(hasKeys && {
        credentials: { accessKeyId: access_key_id!, secretAccessKey: secret_access_key!, sessionToken: session_token },
      }),
    });
    // The SDK's errors do not say which call they answer, so each gets the name of its action.
    this.ec2.middlewareStack.add(
      (next, { commandName = '' }) =>
        (input) =>
          next(input).catch((error: Error) => {
            throw Object.assign(error, { action: commandName.replace(/Command$/, '') });
          }),
      { step: 'initialize' },
    );
  }

  /** For what does no harm when it is done twice. */
  repeat<Reply>(request: Request<Reply>): Promise<Reply> {
    return this.send(['unsure'], request);
  }

  /** For what must be looked for before it is asked for again. */
  once<Reply>(request: Request<Reply>): Promise<Reply> {
    return this.send([], request);
  }

  /** For a call that names something just made, which EC2 may not know of everywhere yet. It tries for a minute. */
  async soon<Reply>(send: () => Promise<Reply>): Promise<Reply> {
    for (let attempts = 1; ; attempts++) {
      try {
        return await send();
      } catch (error) {
        if (!(error instanceof ApiError) || error.failure !== 'missing' || attempts === 7) throw error;
        await this.context.waiter.sleep(500 * 2 ** attempts);
      }
    }
  }

  async pages<Reply extends { NextToken?: string }>(
    page: (NextToken: string | undefined) => Request<Reply>,
  ): Promise<Reply[]> {
    const replies: Reply[] = [];
    do replies.push(await this.repeat(page(replies.at(-1)?.NextToken)));
    while (replies.at(-1)?.NextToken);
    return replies;
  }

  get ofInfra(): Filter[] {
    return filters({ [`tag:${LABEL.infra}`]: this.context.owner.infra });
  }

  region(): Promise<string> {
    return this.memo.get('region', () =>
      this.ec2.config.region().catch((error: unknown) => {
        const { accountName } = this.context;
        throw new ProvisioningError(
          'no_region',
          `The account ${accountName} has no usable region: ${messageOf(error)}`,
          {
            hint: `Set providers.${accountName}.region, or AWS_REGION.`,
          },
        );
      }),
    );
  }

  private send<Reply>(alsoRetried: ApiFailure[], request: Request<Reply>): Promise<Reply> {
    const { waiter } = this.context;
    return waiter.retry(['throttled', 'unreachable', ...alsoRetried], () =>
      waiter.within(TIMEOUT_MS, async (abortSignal) => {
        await this.region();
        await this.maskCredentials();
        return request(this.ec2, { abortSignal }).catch((error: unknown) => {
          waiter.signal.throwIfAborted();
          throw classify(error);
        });
      }),
    );
  }

  /** Before each request, since temporary ones are renewed. */
  private async maskCredentials(): Promise<void> {
    const { secretAccessKey, sessionToken } = await this.ec2.config.credentials().catch((error: unknown) => {
      const hint = 'Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a profile.';
      throw noCredentials(this.context, hint).with({ details: [messageOf(error)] });
    });
    for (const secret of [secretAccessKey, sessionToken]) {
      if (secret) await this.memo.get(secret, () => Promise.resolve(this.context.operator.mask(secret)));
    }
  }
}

export function filters(values: Record<string, string | string[]>): Filter[] {
  return Object.entries(values).map(([Name, value]) => ({ Name, Values: [value].flat() }));
}

export function tags(labels: Labels): Tag[] {
  return Object.entries(labels).map(([Key, Value]) => ({ Key, Value }));
}

export function tagged(ResourceType: ResourceType, name: string, labels: Labels): TagSpecification[] {
  return [{ ResourceType, Tags: tags({ Name: name, ...labels }) }];
}

export function resource(id: string | undefined, list: Tag[] = []): CloudResource {
  return { id: id ?? '', labels: Object.fromEntries(list.map(({ Key = '', Value = '' }) => [Key, Value])) };
}

function classify(error: unknown): ApiError {
  const {
    name,
    message,
    action = 'A request',
    $metadata,
    $fault,
  } = error as Error & {
    action?: string;
    $metadata?: { httpStatusCode?: number };
    $fault?: string;
  };
  const status = $metadata?.httpStatusCode;
  if (status === undefined) return noReply(error, `${action} at AWS`);
  if (!$fault)
    return new ApiError(
      status < 300 ? 'unsure' : failureOfStatus(status),
      `${action} at AWS got an unreadable reply: HTTP ${status}`,
    );
  const failure = FAILURES.find(([pattern]) => pattern.test(name))?.[1] ?? failureOfStatus(status);
  const hint = /not eligible for Free Tier/i.test(message) ? FREE_PLAN_HINT : undefined;
  return new ApiError(failure, `${action} at AWS failed: ${message} (${name})`, { hint });
}
