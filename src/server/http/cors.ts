import type { MiddlewareHandler } from "hono";
import { cors } from "hono/cors";
import { CountersignError } from "../../core/protocol/errors.ts";
import { allowedOriginsSchema } from "../settings/origins.ts";
import type { AppEnv, Ctx } from "./context.ts";
import { REQUEST_ID_HEADER } from "./request-log.ts";

// With no `allowHeaders`, a preflight gets the headers that it asks for: a bundle may read any.
const addCorsHeaders = cors({
  origin: allowedOrigin,
  allowMethods: ["GET", "POST", "PUT", "DELETE"],
  exposeHeaders: ["ETag", "WWW-Authenticate", "Mcp-Session-Id", "Retry-After", REQUEST_ID_HEADER],
  maxAge: 600,
});

export const checkOrigin: MiddlewareHandler<AppEnv> = (c, next) => {
  const origin = c.req.header("Origin");
  if (origin === undefined) return next();
  if (c.req.header("Upgrade")?.toLowerCase() !== "websocket") return addCorsHeaders(c, next);
  // Browsers apply no CORS to a WebSocket, so the refusal has to be ours.
  if (allowedOrigin(origin, c)) return next();
  throw new CountersignError("forbidden", "this page's origin is not in ALLOWED_ORIGINS");
};

/** Reads this one setting alone, so that a page can be told that another is missing. */
function allowedOrigin(origin: string, c: Ctx): string | undefined {
  const allowed = allowedOriginsSchema.safeParse(c.env.ALLOWED_ORIGINS).data ?? [];
  if (allowed === "any") return "*";
  return allowed.includes(origin) || origin === new URL(c.req.url).origin ? origin : undefined;
}
