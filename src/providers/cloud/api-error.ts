import { ProvisioningError } from '../../base/errors/error.js';

/** @public The manual is generated from this. */
export const FAILURES = {
  throttled: { code: 'rate_limited', transient: true },
  /** Nothing was done, because something else is going on. */
  busy: { code: 'provider_busy', transient: true },
  /** The request may or may not have been carried out. */
  unsure: { code: 'provider_unavailable', transient: true },
  /** As `unsure`, during planned work that takes minutes. */
  maintenance: { code: 'provider_unavailable', transient: true },
  /** The request never left. */
  unreachable: { code: 'provider_unreachable', transient: true },
  missing: { code: 'provider_not_found', transient: false },
  exists: { code: 'name_taken', transient: false },
  quota: { code: 'quota_exceeded', transient: false },
  soldOut: { code: 'no_capacity', transient: false },
  denied: { code: 'provider_denied', transient: false },
  refused: { code: 'provider_refused', transient: false },
  /** It was accepted, and went wrong later. */
  failed: { code: 'action_failed', transient: false },
} as const;

const HINTS: Partial<Record<ApiFailure, string>> = {
  quota: 'Raise the limit of the account or free some of it. The same command then does the rest.',
  soldOut: 'Try again later, or choose another plan or zone.',
  denied: 'Check that the credentials are current and may write.',
  failed: 'The same command takes it up from here.',
};

const LONGEST_MESSAGE = 500;

export type ApiFailure = keyof typeof FAILURES;

/** A failed request to a cloud. Its `failure` decides whether, and how often, the request is repeated. */
export class ApiError extends ProvisioningError {
  /** It has been retried as often as is useful. */
  spent = false;
  readonly retryAfterMs: number | undefined;

  constructor(
    readonly failure: ApiFailure,
    message: string,
    { hint = HINTS[failure], retryAfterMs }: { hint?: string; retryAfterMs?: number } = {},
  ) {
    const { code, transient } = FAILURES[failure];
    super(code, message.replace(/\p{Cc}+/gu, ' ').slice(0, LONGEST_MESSAGE), { hint, transient });
    this.retryAfterMs = retryAfterMs;
  }
}

export function failedAs(error: unknown, ...failures: ApiFailure[]): error is ApiError {
  return error instanceof ApiError && failures.includes(error.failure);
}

/** The request's result, or undefined if it fails in one of these ways. */
export async function tolerate<Result>(
  request: Promise<Result>,
  ...failures: ApiFailure[]
): Promise<Result | undefined> {
  try {
    return await request;
  } catch (error) {
    if (failedAs(error, ...failures)) return undefined;
    throw error;
  }
}

export const unlessMissing = <Result>(request: Promise<Result>): Promise<Result | undefined> =>
  tolerate(request, 'missing');

/** For a reply whose code says nothing more. */
export function failureOfStatus(status: number): ApiFailure {
  if (status === 429) return 'throttled';
  if (status >= 500 || status === 408) return 'unsure';
  if (status === 401 || status === 403) return 'denied';
  return status === 404 ? 'missing' : 'refused';
}

const NEVER_SENT =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(NET|HOST)UNREACH|UND_ERR_CONNECT_TIMEOUT)$|CERT|^ERR_(SSL|TLS)/;

/** For a request that got no reply. */
export function noReply(error: unknown, subject: string): ApiError {
  let reason = error as NodeJS.ErrnoException;
  if (reason.cause instanceof Error) reason = reason.cause;
  const failure = NEVER_SENT.test(String(reason.code)) ? 'unreachable' : 'unsure';
  return new ApiError(failure, `${subject} got no reply: ${reason.message || reason.code}`);
}
