export const ERROR_STATUS = {
  invalid_input: 400,
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  conflict: 409,
  too_large: 413,
  invalid_policy: 422,
  rate_limited: 429,
  backend_unavailable: 502,
  capability_unavailable: 503,
  unavailable: 503,
} as const;

export type ErrorCode = keyof typeof ERROR_STATUS;

export interface ErrorDetail {
  path: string;
  message: string;
}

export interface ErrorBody {
  code: ErrorCode;
  message: string;
  details?: ErrorDetail[];
}

/** The base class of every error that this package throws. `cause` is the error that it wraps. */
export abstract class CountersignBaseError extends Error {}

/** A refused or failed request, or a misconfiguration. Its message is safe to show to the caller. */
export class CountersignError extends CountersignBaseError {
  override readonly name = "CountersignError";
  readonly code: ErrorCode;
  readonly details: ErrorDetail[] | undefined;

  constructor(code: ErrorCode, message: string, details?: ErrorDetail[], options?: ErrorOptions) {
    super(message, options);
    this.code = code;
    this.details = details;
  }
}

/** Why a deferred call cannot be resumed. */
export type ResumeState = "pending" | "denied" | "claimed";

const NOT_RESUMABLE: Record<ResumeState, string> = {
  pending: "this call is still waiting for approval",
  denied: "this call was denied, or has expired",
  claimed: "this call has already been claimed, and runs at most once",
};

/** A deferred call cannot be resumed. Only a `pending` one is worth trying again. */
export class NotResumableError extends CountersignError {
  readonly state: ResumeState;

  constructor(state: ResumeState) {
    super("conflict", NOT_RESUMABLE[state]);
    this.state = state;
  }
}

export function isResumeState(value: unknown): value is ResumeState {
  return typeof value === "string" && Object.hasOwn(NOT_RESUMABLE, value);
}

/** A mistake in the setup. The message must name the setting to fix. */
export function misconfigured(message: string): CountersignError {
  return new CountersignError("capability_unavailable", message);
}

/** A failure that may pass, such as a lost connection. */
export function unavailable(message: string, options?: ErrorOptions): CountersignError {
  return new CountersignError("unavailable", message, undefined, options);
}

/** What a caller may be told about any thrown value. */
export function toErrorBody(error: unknown): ErrorBody {
  if (!(error instanceof CountersignError)) {
    return { code: "unavailable", message: "the gateway could not complete this; try again" };
  }
  const { code, message, details } = error;
  return details ? { code, message, details } : { code, message };
}
