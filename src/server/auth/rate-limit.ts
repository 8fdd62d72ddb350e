import { CountersignError } from "../../core/protocol/errors.ts";
import { type Env, settingsOf } from "../settings/settings.ts";

const MINUTE_MS = 60_000;
const MAX_SPENDERS = 50_000;

/** When each caller's allowance will be full again, least recently used first. */
const wholeAt = new Map<string, number>();

/**
 * Counts one request against RATE_LIMIT, within this isolate. A principal and their runs are counted
 * apart, so that an agent in a loop cannot keep its user from saying no.
 */
export function spendRequest(
  env: Env,
  as: "user" | "run",
  { tenantId, principalId }: { tenantId: string; principalId: string },
): void {
  const { requestsPerMinute } = settingsOf(env);
  const key = JSON.stringify([as, tenantId, principalId]);
  const now = Date.now();
  const next = Math.max(wholeAt.get(key) ?? 0, now) + MINUTE_MS / requestsPerMinute;
  const overMs = Math.floor(next - now - MINUTE_MS);
  if (overMs > 0) throw new RateLimitedError(requestsPerMinute, Math.ceil(overMs / 1000));

  wholeAt.delete(key);
  wholeAt.set(key, next);
  for (const [oldest, at] of wholeAt) {
    if (at > now && wholeAt.size <= MAX_SPENDERS) break;
    wholeAt.delete(oldest);
  }
}

export class RateLimitedError extends CountersignError {
  readonly retryAfterSeconds: number;

  constructor(requestsPerMinute: number, retryAfterSeconds: number) {
    super(
      "rate_limited",
      `this principal is past RATE_LIMIT, ${requestsPerMinute} requests a minute; try again in ${retryAfterSeconds} s`,
    );
    this.retryAfterSeconds = retryAfterSeconds;
  }
}
