import { EC2, type Filter, type ResourceType, type Tag, type TagSpecification } from '@aws-sdk/client-ec2';
import { messageOf, ProvisioningError } from '../../src/base/errors/error.js';
import { ApiError, failedAs, failureOfStatus, noReply, type ApiFailure } from '../../src/providers/cloud/api-error.js';
import type { CloudContext, CloudResource } from '../../src/providers/cloud/cloud.js';
import { endpoint, noCredentials } from '../../src/providers/cloud/credentials.js';
import { LABEL, type Labels } from '../../src/providers/cloud/labels.js';
import { retry } from '../../src/base/retry.js';
import { Memo } from '../../src/base/memo.js';

/** The name of a method of the SDK, such as `runInstances`. Its input and reply are read from its callback form. */
type Action = keyof EC2;
type CallbackForm<Input, Reply> = (input: Input, options: never, done: (error: unknown, reply?: Reply) => void) => void;
type InputOf<Name extends Action> = EC2[Name] extends (input: infer Input, ...rest: never) => void ? Input : never;
type ReplyOf<Name extends Action> = EC2[Name] extends CallbackForm<never, infer Reply> ? Reply : never;

type SdkError = Error & { $metadata?: { httpStatusCode?: number }; $fault?: string };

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
  }

  /** Sends a request that does no harm twice, and repeats it if the reply is lost. */
  repeat<Name extends Action>(action: Name, input: InputOf<Name>): Promise<ReplyOf<Name>> {
    return this.context.waiter.retry(['throttled', 'unreachable', 'unsure'], () => this.send(action, input));
  }

  /** Sends a request that must not be carried out twice. After a lost reply, the caller looks for its result. */
  once<Name extends Action>(action: Name, input: InputOf<Name>): Promise<ReplyOf<Name>> {
    return this.context.waiter.retry(['throttled', 'unreachable'], () => this.send(action, input));
  }

  /** Repeats a call for a minute while EC2 says "not found", since it takes time to learn of what was just made. */
  soon<Reply>(send: () => Promise<Reply>): Promise<Reply> {
    const shouldRetry = (error: unknown, attempt: number): boolean => failedAs(error, 'missing') && attempt < 7;
    return retry(send, { firstMs: 1000, shouldRetry, clock: this.context.waiter });
  }

  /** The items of all pages of a list. */
  async list<Name extends Action, Item>(
    action: Name,
    input: InputOf<Name>,
    itemsOf: (page: ReplyOf<Name>) => Item[] | undefined,
  ): Promise<Item[]> {
    const items: Item[] = [];
    let NextToken: string | undefined;
    do {
      const page = await this.repeat(action, Object.assign({ NextToken }, input) as InputOf<Name>);
      items.push(...(itemsOf(page) ?? []));
      NextToken = (page as { NextToken?: string }).NextToken;
    } while (NextToken);
    return items;
  }

  get ofInfra(): Filter[] {
    return filters({ [`tag:${LABEL.infra}`]: this.context.owner.infra });
  }

  region(): Promise<string> {
    return this.memo.get('region', () =>
      this.ec2.config.region().catch((error: unknown) => {
        const { accountName } = this.context;
        const message = `The account ${accountName} has no usable region: ${messageOf(error)}`;
        const hint = `Set providers.${accountName}.region, or AWS_REGION.`;
        throw new ProvisioningError('no_region', message, { hint });
      }),
    );
  }

  private send<Name extends Action>(action: Name, input: InputOf<Name>): Promise<ReplyOf<Name>> {
    const { waiter } = this.context;
    const method = this.ec2[action] as (input: InputOf<Name>, options: object) => Promise<ReplyOf<Name>>;
    return waiter.within(TIMEOUT_MS, async (abortSignal) => {
      await this.region();
      await this.maskCredentials();
      return method.call(this.ec2, input, { abortSignal }).catch((error: SdkError) => {
        // This "error" is how EC2 says that a dry run has passed.
        if (error.name === 'DryRunOperation') return {} as ReplyOf<Name>;
        waiter.signal.throwIfAborted();
        throw classify(error, `${action.charAt(0).toUpperCase()}${action.slice(1)} at AWS`);
      });
    });
  }

  /** Runs before each request, since temporary credentials are renewed. */
  private async maskCredentials(): Promise<void> {
    const { secretAccessKey, sessionToken } = await this.ec2.config.credentials().catch((error: unknown) => {
      const hint = 'Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a profile.';
      throw noCredentials(this.context, hint).with({ details: [messageOf(error)] });
    });
    for (const secret of [secretAccessKey, sessionToken]) {
      if (secret) this.memo.get(secret, () => this.context.operator.mask(secret));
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

function classify(error: SdkError, subject: string): ApiError {
  const { name, message, $metadata, $fault } = error;
  const status = $metadata?.httpStatusCode;
  if (status === undefined) return noReply(error, subject);
  if (!$fault) {
    const failure = status < 300 ? 'unsure' : failureOfStatus(status);
    return new ApiError(failure, `${subject} got an unreadable reply: HTTP ${status}`);
  }
  const failure = FAILURES.find(([pattern]) => pattern.test(name))?.[1] ?? failureOfStatus(status);
  const hint = /not eligible for Free Tier/i.test(message) ? FREE_PLAN_HINT : undefined;
  return new ApiError(failure, `${subject} failed: ${message} (${name})`, { hint });
}
