import { CountersignError, ERROR_STATUS, toErrorBody } from "../../core/protocol/errors.ts";
import { RateLimitedError } from "../auth/rate-limit.ts";
import type { Ctx } from "./context.ts";

export function answerError(error: unknown, c: Ctx): Response {
  const body = toErrorBody(error);
  const status = ERROR_STATUS[body.code];
  if (status === 429) {
    const seconds = error instanceof RateLimitedError ? error.retryAfterSeconds : 1;
    c.header("Retry-After", String(seconds));
  }
  if (status === 401) c.header("WWW-Authenticate", "Bearer");
  return c.json({ error: body }, status);
}

export function answerNotFound(c: Ctx): Response {
  const message = `there is no ${c.req.method} route at this path`;
  return answerError(new CountersignError("not_found", message), c);
}
