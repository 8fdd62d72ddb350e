import { Hono } from "hono";
import type { Agent } from "../../core/policy/agent.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { currentBundle, PolicyCache } from "../db/policy-cache.ts";
import type { McpGuard } from "../mcp/guard.ts";
import { routerGuard } from "../mcp/router-guard.ts";
import { runGuard } from "../mcp/run-guard.ts";
import { serveMcp } from "../mcp/serve.ts";
import { isKeyUrl, isLoopback } from "../settings/issuers.ts";
import { settingsOf } from "../settings/settings.ts";
import { callerOf } from "./caller.ts";
import {
  type AppEnv,
  answerError,
  bearerOf,
  type Ctx,
  programOf,
  readJson,
  requireKeyOf,
  requireRunOf,
  runOf,
  userOf,
} from "./request.ts";

const PATH = "/v1/agents/:agent/mcp";
const METADATA_PREFIX = "/.well-known/oauth-protected-resource";

/** Each principal has one conversation with a router. */
const ROUTER_THREAD = "mcp";

export const mcpRoutes = new Hono<AppEnv>();

mcpRoutes.post(PATH, async (c) => {
  requireAllowedOrigin(c);
  const agent = await mcpAgentOf(c);
  try {
    const guard = await guardOf(c, agent);
    const policyVersion = (await PolicyCache.of(c.env.DB).head()).latest.version;
    const incoming = { env: c.env, agent, guard, policyVersion, request: c.req.raw };
    return await serveMcp(incoming, await readJson(c), (work) => c.executionCtx.waitUntil(work));
  } catch (error) {
    const response = answerError(error, c);
    // Signing in never gives a run token, so only a router names an authorization server.
    if (response.status === 401 && agent.type === "mcp-router") {
      const metadata = urlOf(c, agent, METADATA_PREFIX);
      response.headers.set("WWW-Authenticate", `Bearer resource_metadata="${metadata}"`);
    }
    return response;
  }
});

/** How a 2025 client is told that there is no stream to listen to, and no session to end. */
mcpRoutes.on(["GET", "DELETE"], PATH, (c) => c.body(null, 405, { Allow: "POST" }));

/** RFC 9728. It takes no token, since it says where to get one. */
mcpRoutes.get(METADATA_PREFIX + PATH, async (c) => {
  const agent = await mcpAgentOf(c);
  if (agent.type !== "mcp-router") {
    const message = `the agent "${agent.name}" takes a run token, which no login gives`;
    throw new CountersignError("not_found", message);
  }
  const issuers = settingsOf(c.env).issuers.filter(({ issuer }) => isKeyUrl(issuer));
  return c.json({
    resource: urlOf(c, agent),
    resource_name: agent.name,
    authorization_servers: [...new Set(issuers.map(({ issuer }) => issuer))],
    scopes_supported: [...new Set(issuers.flatMap(({ mcpScope }) => mcpScope.split(" ")))],
    bearer_methods_supported: ["header"],
  });
});

/**
 * MCP requires this against DNS rebinding, in which a page's own name leads here. So the gateway's own
 * origin counts only where no such name can be: under TLS, or on loopback.
 */
function requireAllowedOrigin(c: Ctx): void {
  const origin = c.req.header("Origin");
  if (origin === undefined) return;
  const { allowedOrigins } = settingsOf(c.env);
  const own = new URL(c.req.url);
  const isOwn =
    own.protocol === "https:" ? origin === own.origin : [own.origin, origin].every(isLoopback);
  if (isOwn || allowedOrigins === "any" || allowedOrigins.includes(origin)) return;
  throw new CountersignError("forbidden", "this page's origin is not in ALLOWED_ORIGINS");
}

async function mcpAgentOf(c: Ctx): Promise<Agent> {
  const name = c.req.param("agent") ?? "";
  const agent = (await currentBundle(c.env)).agents.get(name);
  if (agent && agent.mcp.length > 0) return agent;
  const message = `the bundle has no agent "${name}" with MCP servers; set agents.${name}.mcp`;
  throw new CountersignError("not_found", message);
}

async function guardOf(c: Ctx, agent: Agent): Promise<McpGuard> {
  if (agent.type === "mcp-router") {
    const program = await programOf(c);
    const identity = program
      ? requireKeyOf(program, agent.name)
      : await userOf(c, bearerOf(c), { mcpAgent: agent.name });
    return routerGuard(c.env, agent, await callerOf(c, identity, agent.name, ROUTER_THREAD));
  }
  return runGuard(c.env, agent, requireRunOf(await runOf(c), agent.name));
}

function urlOf(c: Ctx, { name }: Agent, prefix = ""): string {
  return new URL(prefix + PATH.replace(":agent", name), c.req.url).href;
}
