import type { Json, JsonObject } from "../../core/protocol/json.ts";
import type { Issuer } from "../settings/issuers.ts";
import { findClaim, refusal, requireClaim } from "./read-claim.ts";

/** Any origin and prefix, since a proxy may stand in front of the gateway. */
const MCP_ENDPOINT = /\/v1\/agents\/([^/]+)\/mcp\/*$/i;

/**
 * An MCP client is an agent, so a token that was issued for its endpoint must not answer approval
 * requests or read transcripts. `mcpAgent` is the agent at whose endpoint the token is shown.
 */
export function checkAudience(issuer: Issuer, claims: JsonObject, mcpAgent?: string): void {
  const { audience, audienceClaim } = issuer;
  const named = [requireClaim(claims, audienceClaim)].flat();
  const accepted = audience.filter((it) => named.includes(it));
  if (accepted.length === 0) {
    throw refusal(`the token's "${audienceClaim}" claim is not the audience set in AUTH_ISSUERS`);
  }
  // Where `audienceClaim` names the client, `aud` still says what the token was issued for.
  for (const audiences of [accepted, [findClaim(claims, "aud") ?? []].flat()]) {
    const agents = audiences.map(mcpAgentOf);
    const isForMcpOnly = agents.length > 0 && !agents.includes(undefined);
    if (isForMcpOnly && !agents.includes(mcpAgent)) {
      throw refusal(
        "the token's audience is one agent's MCP endpoint, and it is valid there alone; this needs a token with another audience of AUTH_ISSUERS",
      );
    }
  }
}

function mcpAgentOf(audience: Json): string | undefined {
  if (typeof audience !== "string") return undefined;
  const name = audience.replace(/[?#].*/s, "").match(MCP_ENDPOINT)?.[1];
  try {
    return name && decodeURIComponent(name);
  } catch {
    return name;
  }
}
