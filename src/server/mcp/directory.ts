import type { Tool } from "@modelcontextprotocol/client";
import type { Misconfiguration } from "../../core/audit/event.ts";
import { type Agent, findTool } from "../../core/policy/agent.ts";
import type { Denial } from "../../core/protocol/decision.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import { logFailure } from "../log.ts";
import { causeOf, type Upstream } from "./upstream.ts";

export interface McpMisconfiguration extends Misconfiguration {
  /** The tool's name or, if it is `unreachable`, the server's. */
  id: string;
}

export interface Offer {
  upstream: Upstream;
  tool: Tool;
}

export interface Outage {
  server: string;
  reason: string;
}

/** Which of an agent's servers offer which tools, as they say now, to this principal. */
export interface Directory {
  agent: Agent;
  offers: ReadonlyMap<string, readonly Offer[]>;
  outages: Outage[];
}

export type Route = { offer: Offer } | { obstacle: Denial; misconfiguration?: McpMisconfiguration };

export async function survey(agent: Agent, upstreams: readonly Upstream[]): Promise<Directory> {
  const outages: Outage[] = [];
  const offersOf = async (upstream: Upstream): Promise<Offer[]> => {
    try {
      const byName = new Map((await upstream.listTools()).map((tool) => [tool.name, tool]));
      return [...byName.values()].map((tool) => ({ upstream, tool }));
    } catch (error) {
      const server = upstream.name;
      const reason = `the MCP server "${server}" of agents.${agent.name}.mcp ${causeOf(error)}`;
      logFailure("mcp_server_unavailable", error, { reason });
      outages.push({ server, reason });
      return [];
    }
  };
  const offers = (await Promise.all(upstreams.map(offersOf))).flat();
  return { agent, offers: Map.groupBy(offers, ({ tool }) => tool.name), outages };
}

/** A `runsAt` tool has no gates, on the promise that it runs elsewhere. */
export function isDeclared(agent: Agent, name: string): boolean {
  const tool = findTool(agent, name);
  return tool !== undefined && tool.listing.runsAt === undefined;
}

/** The one server that runs a declared tool, or why there is none. */
export function routeTo({ agent, offers, outages }: Directory, name: string): Route {
  const found = offers.get(name) ?? [];
  const [offer] = found;
  if (offer && found.length === 1) return { offer };
  if (!offer && outages.length > 0) {
    return { obstacle: { code: "unavailable", reason: reasonsOf(outages) } };
  }
  const servers = found.map(({ upstream }) => `"${upstream.name}"`).join(" and ");
  const reason = offer
    ? `the tool "${name}" is served by ${servers}; rename it on one, or remove one from agents.${agent.name}.mcp`
    : `no server of agents.${agent.name}.mcp has the tool "${name}"`;
  return {
    obstacle: { code: "capability_unavailable", reason },
    misconfiguration: { mistake: offer ? "ambiguous" : "unserved", id: name, reason },
  };
}

export function reasonsOf(outages: readonly Outage[]): string {
  return outages.map(({ reason }) => reason).join("; ");
}

/** Everything that a listing leaves out for a reason other than the policy. */
export function misconfigurationsIn(directory: Directory): McpMisconfiguration[] {
  const { agent, offers, outages } = directory;
  const tools = [...offers.keys()].flatMap((name): McpMisconfiguration | [] => {
    if (findTool(agent, name)) {
      const route = routeTo(directory, name);
      return ("misconfiguration" in route && route.misconfiguration) || [];
    }
    const id = name.slice(0, LIMITS.idLength).toWellFormed();
    const reason = `an MCP server has a tool "${id}" that the bundle lacks; to serve it, declare it under agents.${agent.name}.tools`;
    return { mistake: "undeclared", id, reason };
  });
  const servers = outages.map(
    ({ server, reason }): McpMisconfiguration => ({ mistake: "unreachable", id: server, reason }),
  );
  return [...servers, ...tools];
}
