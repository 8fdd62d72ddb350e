import { BUILT_IN_ACTIONS, type Bundle, type ToolSpec } from "../policy/spec.ts";

/** What one must know of a bundle to write a restriction or a membership, and nothing else. */
export interface BundleNames {
  roles: { name: string; inherits: string[]; isDefault: boolean }[];
  agents: { name: string; tools: Pick<ToolSpec, "name" | "effect" | "category" | "runsAt">[] }[];
  /** A declared type has no `actions`, since it takes any. */
  resourceTypes: {
    name: string;
    actions?: readonly string[];
    attributes: Record<string, string>;
  }[];
}

const TOOL_ATTRIBUTES = { agent: "string", effect: "string", category: "string" };

/** Copies each field by name, so that a key added to the bundle later cannot leak through. */
export function namesIn(bundle: Bundle): BundleNames {
  return {
    roles: Object.entries(bundle.roles ?? {}).map(([name, { inherits = [] }]) => ({
      name,
      inherits,
      isDefault: bundle.defaultRoles?.includes(name) ?? false,
    })),
    agents: Object.entries(bundle.agents ?? {}).map(([agent, { tools = [] }]) => ({
      name: agent,
      tools: tools.map(({ name, effect, category, runsAt }) => ({
        name,
        effect,
        category,
        runsAt,
      })),
    })),
    resourceTypes: [
      ...Array.from(BUILT_IN_ACTIONS, ([name, actions]) => ({
        name,
        actions,
        attributes: name === "tool" ? TOOL_ATTRIBUTES : {},
      })),
      ...Object.entries(bundle.resourceTypes ?? {}).map(([name, { attributes = {} }]) => ({
        name,
        attributes,
      })),
    ],
  };
}
