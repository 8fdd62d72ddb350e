/** Which of an agent's servers offer which tools. */
import { isSpecType, type Tool } from "@modelcontextprotocol/server";
import type { Misconfiguration } from "../../core/audit/event.ts";
import { type Agent, findTool } from "../../core/policy/agent.ts";
import type { Denial } from "../../core/protocol/decision.ts";
import {
  isJsonObject,
  type Json,
  type JsonObject,
  objectOf,
  stringOf,
} from "../../core/protocol/json.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import type { ToolRoute } from "../conversation/mcp-sessions.ts";
import { logFailure } from "../log.ts";
import { causeOf } from "../mcp-client/session.ts";
import type { Upstream } from "./upstream.ts";

export interface McpMisconfiguration extends Misconfiguration {
  /** The tool's name or, if it is `unreachable`, the server's. */
  id: string;
}

interface Offer {
  server: string;
  /** Absent if clients would refuse its schema, and with it the whole list. */
  tool: Tool | undefined;
}

export interface Outage {
  server: string;
  reason: string;
}

/** What the servers say now, to this principal. */
export interface Directory {
  agent: Agent;
  offers: ReadonlyMap<string, readonly Offer[]>;
  outages: Outage[];
}

export interface Obstacle {
  obstacle: Denial;
  misconfiguration?: McpMisconfiguration;
}

export interface Listed {
  upstream: Upstream;
  item: JsonObject;
}

/** One list of each server. Those that fail are named, and the others still count. */
export async function listAll(
  agent: Agent,
  upstreams: readonly Upstream[],
  method: string,
  field: string,
): Promise<{ listed: Listed[]; outages: Outage[] }> {
  const outages: Outage[] = [];
  const listOf = async (upstream: Upstream): Promise<Listed[]> => {
    try {
      return (await upstream.list(method, field)).map((item) => ({ upstream, item }));
    } catch (error) {
      const server = upstream.name;
      const reason = `the MCP server "${server}" of agents.${agent.name}.mcp ${causeOf(error)}`;
      logFailure("mcp_server_unavailable", error, { reason });
      outages.push({ server, reason });
      return [];
    }
  };
  return { listed: (await Promise.all(upstreams.map(listOf))).flat(), outages };
}

export async function survey(agent: Agent, upstreams: readonly Upstream[]): Promise<Directory> {
  const { listed, outages } = await listAll(agent, upstreams, "tools/list", "tools");
  const offers = new Map<string, Offer[]>();
  for (const {
    upstream: { name: server },
    item,
  } of listed) {
    const name = stringOf(item.name);
    const others = offers.get(name)?.filter((it) => it.server !== server) ?? [];
    if (name !== "") offers.set(name, [...others, { server, tool: soundPartOf(item) }]);
  }
  return { agent, offers, outages };
}

const OPTIONAL_FIELDS = ["title", "description", "icons", "outputSchema", "_meta"];

/** Leaves out each optional field that a client would refuse. A schema that says nothing takes any object. */
function soundPartOf(item: JsonObject): Tool | undefined {
  const schema = objectOf(item.inputSchema);
  const isUntyped = !["type", "anyOf", "oneOf", "allOf", "$ref"].some((key) => key in schema);
  const tool: JsonObject = {
    name: stringOf(item.name),
    inputSchema: isUntyped ? { type: "object", ...schema } : schema,
  };
  const isSound = (it: unknown): it is Tool => isSpecType.Tool(it);
  if (objectOf(tool.inputSchema).type !== "object") return undefined;
  for (const field of OPTIONAL_FIELDS) {
    const value = item[field];
    if (value != null && isSound({ name: "", inputSchema: { type: "object" }, [field]: value }))
      tool[field] = value;
  }
  return isSound(tool) ? tool : undefined;
}

/** A `runsAt` tool has no gates, on the promise that it runs elsewhere. */
export function isDeclared(agent: Agent, name: string): boolean {
  const tool = findTool(agent, name);
  return tool !== undefined && tool.listing.runsAt === undefined;
}

/** The one server that runs a declared tool, or why there is none. */
export function offerOf(
  { agent, offers, outages }: Directory,
  name: string,
): { server: string; tool: Tool } | Obstacle {
  const found = offers.get(name) ?? [];
  const [offer] = found;
  const mistaken = (mistake: Misconfiguration["mistake"], reason: string): Obstacle => ({
    obstacle: { code: "capability_unavailable", reason },
    misconfiguration: { mistake, id: name, reason },
  });
  if (found.length > 1) {
    const servers = found.map(({ server }) => `"${server}"`).join(" and ");
    const repair = `rename it on one, or remove one from agents.${agent.name}.mcp`;
    return mistaken("ambiguous", `the tool "${name}" is served by ${servers}; ${repair}`);
  }
  if (offer?.tool) return { server: offer.server, tool: offer.tool };
  if (offer) {
    const fault = 'an inputSchema that MCP does not allow; its root must have "type": "object"';
    return mistaken(
      "unserved",
      `the MCP server "${offer.server}" lists the tool "${name}" with ${fault}`,
    );
  }
  if (outages.length > 0) return { obstacle: { code: "unavailable", reason: reasonsOf(outages) } };
  return mistaken("unserved", `no server of agents.${agent.name}.mcp has the tool "${name}"`);
}

/** What a call needs to know, for each declared tool that can be called. */
export function routesIn(directory: Directory): Map<string, ToolRoute> {
  const routes = new Map<string, ToolRoute>();
  for (const name of directory.offers.keys()) {
    const offer = isDeclared(directory.agent, name) && offerOf(directory, name);
    if (offer && "tool" in offer && routes.size < LIMITS.offeredTools)
      routes.set(name, routeOf(offer));
  }
  return routes;
}

export function routeOf({ server, tool }: { server: string; tool: Tool }): ToolRoute {
  const parameters = [...headerParametersIn(tool.inputSchema as Json, [])];
  return parameters.length > 0
    ? { server, parameters: Object.fromEntries(parameters) }
    : { server };
}

function* headerParametersIn(schema: Json, path: string[]): Generator<[string, string[]]> {
  if (!isJsonObject(schema)) return;
  const header = stringOf(schema["x-mcp-header"]);
  if (/^[\w!#$%&'*+.^`|~-]+$/.test(header)) yield [header, path];
  for (const [key, inner] of Object.entries(objectOf(schema.properties))) {
    yield* headerParametersIn(inner, [...path, key]);
  }
}

export function reasonsOf(outages: readonly Outage[]): string {
  return outages.map(({ reason }) => reason).join("; ");
}

/** Everything that a listing leaves out for a reason other than the policy. */
export function misconfigurationsIn(directory: Directory): McpMisconfiguration[] {
  const { agent, offers, outages } = directory;
  const tools = [...offers.keys()].flatMap((name): McpMisconfiguration | [] => {
    if (findTool(agent, name)) {
      const offer = offerOf(directory, name);
      return ("misconfiguration" in offer && offer.misconfiguration) || [];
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
