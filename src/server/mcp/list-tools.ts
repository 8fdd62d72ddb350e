import type { ListToolsResult, Tool } from "@modelcontextprotocol/server";
import { findTool } from "../../core/policy/agent.ts";
import { mayBeRedacted } from "../../core/policy/tools.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { isDeclared, misconfigurationsIn, type Outage, offerOf, reasonsOf } from "./directory.ts";
import type { McpExchange } from "./exchange.ts";

/** The tools that a server has, the bundle declares and the policy allows, on one page. */
export async function listTools(exchange: McpExchange): Promise<ListToolsResult> {
  const { agent, guard } = exchange;
  const { policy } = await guard.policyContext();
  const directory = await exchange.survey();
  const { offers, outages } = directory;
  await exchange.report(misconfigurationsIn(directory));
  requireSomeServer(outages, agent.mcp.length);

  const names = await guard.discover([...offers.keys()].filter((it) => isDeclared(agent, it)));
  const unusable: (Outage & { tool: string })[] = [];
  const tools = names.flatMap((name): Tool | [] => {
    const [offer, declared] = [offerOf(directory, name), findTool(agent, name)];
    if ("obstacle" in offer) {
      const server = offers.get(name)?.[0]?.server ?? "";
      unusable.push({ server, tool: name, reason: offer.obstacle.reason });
    }
    if (!declared || "obstacle" in offer) return [];
    const { description = offer.tool.description, effect } = declared.listing;
    // Clients refuse a result that lacks a field which the schema requires.
    const outputSchema = mayBeRedacted(policy, agent, declared)
      ? undefined
      : offer.tool.outputSchema;
    const annotations = {
      readOnlyHint: effect === "read",
      destructiveHint: effect === "destructive",
    };
    return { ...offer.tool, description, outputSchema, annotations };
  });
  return { tools, ...unavailable([...outages, ...unusable]) };
}

/** An empty list would look like the policy's answer. */
export function requireSomeServer(outages: Outage[], servers: number): void {
  if (outages.length === servers)
    throw new CountersignError("backend_unavailable", reasonsOf(outages));
}

export function unavailable(outages: Outage[]): { _meta?: Record<string, unknown> } {
  return outages.length > 0 ? { _meta: { "countersign/unavailable": outages } } : {};
}
