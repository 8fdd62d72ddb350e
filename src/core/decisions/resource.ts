import type { Policy } from "../policy/compile.ts";
import type { ResourceRef } from "../policy/port.ts";
import { CountersignError } from "../protocol/errors.ts";
import { findInexact, type Json, ownEntry } from "../protocol/json.ts";
import { idSchema } from "../protocol/parse.ts";
import type { AttributeType } from "../protocol/scope.ts";

/**
 * Validates a caller's description of a resource. An attribute of the wrong type is
 * refused: `"3" == 3` is false rather than an error, so it would slip past a restriction.
 */
export function checkResource(policy: Policy, resource: ResourceRef): ResourceRef {
  // An attribute cannot override the fields that every resource has.
  const { id: _id, tenantId: _tenantId, ...attributes } = resource.attributes ?? {};
  const declared = policy.bundle.resourceTypes.get(resource.type)?.fields ?? [];
  for (const [name, type] of declared) {
    const value = ownEntry(attributes, name);
    if (value === undefined || value === null) continue;
    const what = `the attribute "${name}" of ${resource.type}`;
    const expected = type === "list" ? "list of strings" : type;
    const problem = isOfType(value, type)
      ? findInexact(value, what)
      : `${what} must be a ${expected}`;
    if (problem) throw new CountersignError("invalid_input", problem);
  }
  return { ...resource, attributes };
}

/** The names of a tool and its agent. Its other attributes are the bundle's to give. */
export function namesOfTool(
  { id, attributes }: ResourceRef,
  actingAgent: string | undefined,
): { name: string; agent: string } {
  const agent = idSchema.safeParse(attributes?.agent ?? actingAgent).data;
  if (id !== undefined && agent !== undefined) return { name: id, agent };
  throw new CountersignError(
    "invalid_input",
    "a tool needs its name as `id`, and its agent's name as the attribute `agent`",
  );
}

function isOfType(value: Json, type: AttributeType): boolean {
  if (type !== "list") return typeof value === type;
  return Array.isArray(value) && value.every((item) => typeof item === "string");
}
