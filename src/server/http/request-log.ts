import type { Next } from "hono";
import { routePath } from "hono/route";
import { log, logFailure } from "../log.ts";
import type { Ctx } from "./context.ts";

export const REQUEST_ID_HEADER = "Countersign-Request-Id";

/** Gives each request an id, and logs one line for each that fails, or for all with LOG_REQUESTS. */
export async function logRequest(c: Ctx, next: Next): Promise<void> {
  const requestId = crypto.randomUUID();
  const startedAt = Date.now();
  await next();
  const { status } = c.res;
  // A response that carries a socket cannot be copied to take a header.
  if (status !== 101) c.header(REQUEST_ID_HEADER, requestId);
  if (status < 400 && c.env.LOG_REQUESTS !== "all") return;

  // The route's pattern, not its path, and no message below 500: both repeat what the caller sent.
  const route = routePath(c, -1);
  const fields = { requestId, method: c.req.method, route, status, ms: Date.now() - startedAt };
  if (status >= 500) logFailure("request_failed", c.error, fields);
  else log("request", fields);
}
