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

/** A failure whose message was written for the caller. No other error's message is ever sent. */
export class CountersignError extends Error {
  override readonly name = "CountersignError";
  readonly code: ErrorCode;
  readonly details: ErrorDetail[] | undefined;

  constructor(code: ErrorCode, message: string, details?: ErrorDetail[]) {
    super(message);
    this.code = code;
    this.details = details;
  }
}

/** What a caller may be told about any thrown value. */
export function toErrorBody(error: unknown): ErrorBody {
  if (!(error instanceof CountersignError)) {
    return { code: "unavailable", message: "the gateway could not complete this; try again" };
  }
  const { code, message, details } = error;
  return details ? { code, message, details } : { code, message };
}
