import { Hono, type MiddlewareHandler, type Next } from "hono";
import { cors } from "hono/cors";
import { routePath } from "hono/route";
import { CountersignError } from "../../core/protocol/errors.ts";
import { fixJurisdiction } from "../db/jurisdiction.ts";
import { assertMigrated } from "../db/query.ts";
import { log, logFailure } from "../log.ts";
import { allowedOriginsSchema, settingsOf } from "../settings/settings.ts";
import { adminRoutes, diagnosticsRoutes, meRoutes } from "./admin/routes.ts";
import { approvalRoutes } from "./approvals.ts";
import { authzenRoutes } from "./authzen.ts";
import { channelRoutes } from "./channels.ts";
import { chatRoutes } from "./chat.ts";
import { consoleRoutes } from "./console.ts";
import { decisionRoutes } from "./decisions.ts";
import { mcpRoutes } from "./mcp.ts";
import { modelProxyRoutes } from "./model-proxy.ts";
import { type AppEnv, answerError, answerNotFound, type Ctx, releaseBody } from "./request.ts";
import { runRoutes } from "./runs.ts";

const REQUEST_ID_HEADER = "Countersign-Request-Id";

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

// With no `allowHeaders`, a preflight gets the headers that it asks for: a bundle may read any.
const addCorsHeaders = cors({
  origin: allowedOrigin,
  allowMethods: ["GET", "POST", "PUT", "DELETE"],
  exposeHeaders: ["ETag", "WWW-Authenticate", "Mcp-Session-Id", "Retry-After", REQUEST_ID_HEADER],
  maxAge: 600,
});

const checkOrigin: MiddlewareHandler<AppEnv> = (c, next) => {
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

const migrated = new WeakSet<D1Database>();

/** Only success is remembered, so applying the migrations needs no restart. */
export async function requireReady(c: Ctx, next: Next): Promise<void> {
  settingsOf(c.env);
  if (!migrated.has(c.env.DB)) {
    await assertMigrated(c.env.DB);
    await fixJurisdiction(c.env);
    migrated.add(c.env.DB);
  }
  await next();
}

/** Answers only behind `requireReady`, which is the whole check. */
const healthRoutes = new Hono<AppEnv>().get("/health", (c) => c.json({ status: "ok" }));

/** The document is a static asset, made by `npm run schemas`, so it costs the Worker no size. */
const openApiRoutes = new Hono<AppEnv>().get("/openapi.json", async (c) => {
  const asset = await c.env.ASSETS?.fetch(c.req.url);
  if (asset?.ok) return new Response(asset.body, asset);
  await asset?.body?.cancel();
  const message =
    "the binding ASSETS has no openapi.json; give wrangler.toml the [assets] section of docs/guides/deploy.md";
  throw new CountersignError("capability_unavailable", message);
});

export const app = new Hono<AppEnv>();

app.onError(answerError);
app.notFound(answerNotFound);
app.use(logRequest, checkOrigin, releaseBody);
app.route("/", diagnosticsRoutes);
app.route("/", consoleRoutes);
app.route("/", openApiRoutes);
app.use(requireReady);

app.route("/", healthRoutes);
app.route("/", meRoutes);
app.route("/", chatRoutes);
app.route("/", runRoutes);
app.route("/", mcpRoutes);
app.route("/", modelProxyRoutes);
app.route("/", approvalRoutes);
app.route("/", channelRoutes);
app.route("/", decisionRoutes);
app.route("/", authzenRoutes);
app.route("/", adminRoutes);
