// What the SDK's clients share: credentials, the endpoint, retries and errors. It imports none of them.
import { messageOf, ProvisioningError } from '../../src/base/errors/error.js';
import { Memo } from '../../src/base/memo.js';
import { retry } from '../../src/base/retry.js';
import { ApiError, failedAs, failureOfStatus, noReply, type ApiFailure } from '../../src/providers/cloud/api-error.js';
import { endpoint, noCredentials } from '../../src/providers/cloud/credentials.js';
import type { Waiter } from '../../src/providers/cloud/waiter.js';
import type { ProviderContext } from '../../src/providers/provider.js';

export type ClientContext = ProviderContext & { waiter: Waiter };

interface Credentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

interface SdkOptions {
  region?: string;
  profile?: string;
  endpoint?: string;
  maxAttempts: number;
  credentials?: Credentials;
}

interface SdkClient {
  config: { region(): Promise<string>; credentials(): Promise<Credentials> };
}

/** One of AWS's APIs. */
export interface Service<Client> {
  open(options: SdkOptions): Client | Promise<Client>;
  /** By the name of the error. The first match counts. */
  failures: [RegExp, ApiFailure][];
  /** The keys under which a request names the page that it wants, and a reply the next one. */
  paging?: { request: string; reply: string };
  hintFor?(error: Error): string | undefined;
}

/** The input and the reply of a method of the SDK, such as `runInstances`, are read from its callback form. */
type CallbackForm<Input, Reply> = (input: Input, options: never, done: (error: unknown, reply?: Reply) => void) => void;
type InputOf<Method> = Method extends (input: infer Input, ...rest: never) => void ? Input : never;
type ReplyOf<Method> = Method extends CallbackForm<never, infer Reply> ? Reply : never;

type SdkError = Error & { $metadata?: { httpStatusCode?: number }; $fault?: string };

const TIMEOUT_MS = 60_000;

/** A client of the SDK, with its own retries off: it would repeat a create whose reply was lost. */
export class AwsApi<Client extends SdkClient> {
  private readonly options: SdkOptions;
  private readonly memo = new Memo();

  constructor(
    private readonly context: ClientContext,
    private readonly service: Service<Client>,
  ) {
    const { region, profile, access_key_id, secret_access_key, session_token } = context.settings;
    const hasKeys = access_key_id !== undefined || secret_access_key !== undefined;
    if (hasKeys && !(access_key_id && secret_access_key)) {
      throw noCredentials(context, '`access_key_id` and `secret_access_key` go together.');
    }
    // The SDK would print a notice about future versions of Node.js in the middle of a run.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
    this.options = {
      region: region ?? (process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION || undefined),
      profile,
      endpoint: context.settings.endpoint === undefined ? undefined : endpoint(context, 'AWS_ENDPOINT_URL'),
      maxAttempts: 1,
      ...(hasKeys && {
        credentials: { accessKeyId: access_key_id!, secretAccessKey: secret_access_key!, sessionToken: session_token },
      }),
    };
  }

  /** Sends a request that does no harm twice, and repeats it if the reply is lost. */
  repeat<Name extends keyof Client>(action: Name, input: InputOf<Client[Name]>): Promise<ReplyOf<Client[Name]>> {
    return this.context.waiter.retry(['throttled', 'unreachable', 'unsure'], () => this.send(action, input));
  }

  /** Sends a request that must not be carried out twice. After a lost reply, the caller looks for its result. */
  once<Name extends keyof Client>(action: Name, input: InputOf<Client[Name]>): Promise<ReplyOf<Client[Name]>> {
    return this.context.waiter.retry(['throttled', 'unreachable'], () => this.send(action, input));
  }

  /** Repeats a call for a minute while AWS says "not found", since it takes time to learn of what was just made. */
  soon<Reply>(send: () => Promise<Reply>): Promise<Reply> {
    const shouldRetry = (error: unknown, attempt: number): boolean => failedAs(error, 'missing') && attempt < 7;
    return retry(send, { firstMs: 1000, shouldRetry, clock: this.context.waiter });
  }

  /** The items of all pages of a list. */
  async list<Name extends keyof Client, Item>(
    action: Name,
    input: InputOf<Client[Name]>,
    itemsOf: (page: ReplyOf<Client[Name]>) => Item[] | undefined,
  ): Promise<Item[]> {
    const { request, reply } = this.service.paging ?? { request: 'NextToken', reply: 'NextToken' };
    const items: Item[] = [];
    let next: unknown;
    do {
      const page = await this.repeat(action, Object.assign({ [request]: next }, input));
      items.push(...(itemsOf(page) ?? []));
      next = (page as Record<string, unknown>)[reply];
    } while (next);
    return items;
  }

  region(): Promise<string> {
    return this.memo.get('region', async () =>
      (await this.client()).config.region().catch((error: unknown) => {
        const { accountName } = this.context;
        const message = `The account ${accountName} has no usable region: ${messageOf(error)}`;
        const hint = `Set providers.${accountName}.region, or AWS_REGION.`;
        throw new ProvisioningError('no_region', message, { hint });
      }),
    );
  }

  private client(): Promise<Client> {
    return this.memo.get('client', async () => this.service.open(this.options));
  }

  private send<Name extends keyof Client>(action: Name, input: InputOf<Client[Name]>): Promise<ReplyOf<Client[Name]>> {
    const { waiter } = this.context;
    return waiter.within(TIMEOUT_MS, async (abortSignal) => {
      const client = await this.client();
      await this.region();
      await this.maskCredentials(client);
      const method = client[action] as (input: unknown, options: object) => Promise<ReplyOf<Client[Name]>>;
      return method.call(client, input, { abortSignal }).catch((error: SdkError) => {
        // This "error" is how EC2 says that a dry run has passed.
        if (error.name === 'DryRunOperation') return {} as ReplyOf<Client[Name]>;
        waiter.signal.throwIfAborted();
        throw this.classify(error, `${String(action).replace(/^./, (first) => first.toUpperCase())} at AWS`);
      });
    });
  }

  /** Runs before each request, since temporary credentials are renewed. */
  private async maskCredentials(client: Client): Promise<void> {
    const { secretAccessKey, sessionToken } = await client.config.credentials().catch((error: unknown) => {
      const hint = 'Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a profile.';
      throw noCredentials(this.context, hint).with({ details: [messageOf(error)] });
    });
    for (const secret of [secretAccessKey, sessionToken]) {
      if (secret) this.memo.get(secret, () => this.context.operator.mask(secret));
    }
  }

  private classify(error: SdkError, subject: string): ApiError {
    const { name, message, $metadata, $fault } = error;
    const status = $metadata?.httpStatusCode;
    if (status === undefined) return noReply(error, subject);
    if (!$fault) {
      const failure = status < 300 ? 'unsure' : failureOfStatus(status);
      return new ApiError(failure, `${subject} got an unreadable reply: HTTP ${status}`);
    }
    const failure = this.service.failures.find(([pattern]) => pattern.test(name))?.[1] ?? failureOfStatus(status);
    return new ApiError(failure, `${subject} failed: ${message} (${name})`, { hint: this.service.hintFor?.(error) });
  }
}
