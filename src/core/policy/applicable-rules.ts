import type { Json } from "../protocol/json.ts";
import type { Agent, Tool } from "./agent.ts";
import type { Policy } from "./compile.ts";
import type { ResourceRef } from "./port.ts";
import type { Permission, Restriction } from "./rules.ts";

export interface AccessRequest {
  action: string;
  resource: ResourceRef;
  /** The agent that is acting. Its own restrictions apply, as do those of a tool's agent. */
  agent?: string;
}

/** The rules that apply to an action on one resource, whatever the call's input turns out to be. */
export interface ApplicableRules {
  /** In the order of their roles. */
  permissions: Permission[];
  restrictions: Restriction[];
  tool?: Tool;
  /** Set if the request names an agent or a tool that the bundle lacks. No rule applies then. */
  unknown?: string;
}

const NONE: readonly never[] = [];

export function applicableRules(
  policy: Policy,
  roles: readonly string[],
  request: AccessRequest,
): ApplicableRules {
  const { action, resource, agent: actor } = request;
  const { type, id } = resource;
  const { agents } = policy.bundle;
  const owner = type === "tool" ? resource.attributes?.agent : id;
  const agent = typeof owner === "string" && hasOwner(type) ? agents.get(owner) : undefined;
  const tool = type === "tool" && id !== undefined ? agent?.tools.get(id) : undefined;
  const acting = actor === undefined ? agent : agents.get(actor);

  const unknown = findUnknown(request, owner, agent, tool, acting);
  if (unknown) return { permissions: [], restrictions: [], unknown };

  const ofActor = acting === agent ? undefined : acting?.restrictions;
  const restrictions: Restriction[] = [];
  for (const index of [
    policy.bundle.restrictions,
    policy.tenantRestrictions,
    agent?.restrictions,
    ofActor,
  ]) {
    for (const rule of index?.on(type, action, id) ?? NONE) restrictions.push(rule);
  }
  if (tool?.gate) restrictions.push(tool.gate);
  return { permissions: permissionsOn(policy, roles, type, action, id), restrictions, tool };
}

/** In the order of the roles. */
export function permissionsOn(
  { bundle }: Policy,
  roles: Iterable<string>,
  type: string,
  action: string,
  id: string | undefined,
): Permission[] {
  const found: Permission[] = [];
  for (const role of roles) {
    for (const rule of bundle.permissions.get(role)?.on(type, action, id) ?? NONE) found.push(rule);
  }
  return found;
}

function hasOwner(type: string): boolean {
  return type === "tool" || type === "conversation";
}

/** Says which agent or tool a request names that the bundle lacks. */
function findUnknown(
  { resource: { type, id }, agent: actor }: AccessRequest,
  owner: Json | undefined,
  agent: Agent | undefined,
  tool: Tool | undefined,
  acting: Agent | undefined,
): string | undefined {
  if (hasOwner(type) && !agent) {
    return typeof owner === "string"
      ? `the bundle has no agent "${owner}"`
      : "the resource names no agent";
  }
  if (type === "tool" && !tool) return `agent "${owner}" has no tool "${id ?? ""}"`;
  return actor !== undefined && !acting ? `the bundle has no agent "${actor}"` : undefined;
}
