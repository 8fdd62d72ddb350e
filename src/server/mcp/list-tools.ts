import type { ListToolsResult, Tool } from "@modelcontextprotocol/server";
import { mayBeRedacted } from "../../core/policy/tools.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { isDeclared, misconfigurationsIn, reasonsOf, routeTo } from "./directory.ts";
import type { Exchange } from "./exchange.ts";

const UNAVAILABLE_KEY = "countersign/unavailable";

/** The tools that a server has, the bundle declares and the policy allows, on one page. */
export async function listTools(exchange: Exchange): Promise<ListToolsResult> {
  const { agent, guard } = exchange;
  const { policy } = await guard.policyContext();
  return exchange.withDirectory(async (directory) => {
    const { offers, outages } = directory;
    await exchange.report(misconfigurationsIn(directory));
    if (outages.length === agent.mcp.length) {
      throw new CountersignError("backend_unavailable", reasonsOf(outages));
    }

    const names = await guard.discover([...offers.keys()].filter((it) => isDeclared(agent, it)));
    const tools = names.flatMap((name): Tool | [] => {
      const route = routeTo(directory, name);
      const listing = agent.tools.get(name)?.listing;
      if (!listing || !("offer" in route)) return [];
      const { title, description, inputSchema, outputSchema } = route.offer.tool;
      return {
        ...{ name, title, inputSchema },
        description: listing.description ?? description,
        // Clients refuse a result that lacks a field which the schema requires.
        outputSchema: mayBeRedacted(policy, agent, name) ? undefined : outputSchema,
        annotations: {
          readOnlyHint: listing.effect === "read",
          destructiveHint: listing.effect === "destructive",
        },
      };
    });
    return outages.length > 0 ? { tools, _meta: { [UNAVAILABLE_KEY]: outages } } : { tools };
  });
}
