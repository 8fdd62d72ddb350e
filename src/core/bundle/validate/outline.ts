import { type ParsedCondition, parseCondition } from "../../cel/index.ts";
import type { AgentSpec, Bundle, RestrictionSpec, ToolSpec } from "../../policy/spec.ts";
import type { Path } from "../document/problem.ts";
import type { Draft } from "../document/shape.ts";

export type BundleDraft = Draft<Bundle>;

export interface Part<T> {
  spec: T;
  path: Path;
}

export type ToolPart = Part<Draft<ToolSpec>>;

export interface AgentPart extends Part<Draft<AgentSpec>> {
  name: string;
  tools: ToolPart[];
}

export interface RulePart extends Part<Draft<RestrictionSpec>> {
  kind: "permission" | "restriction";
  /** The entry of `policies` that holds it. */
  policy?: string;
}

/** A bundle's parts, each with its path, as the checks walk them. */
export interface Outline {
  bundle: BundleDraft;
  agents: AgentPart[];
  tools: ToolPart[];
  rules: RulePart[];
  /** The rules are a tenant's. Only they are reported on, and less work is spent on them. */
  isTenant?: boolean;
  /** Parsing is most of the cost of a check, so each condition is parsed once for all of them. */
  parse(source: string, variables: readonly string[]): ParsedCondition;
}

export function outlineOf(bundle: BundleDraft): Outline {
  const agents = Object.entries(bundle.agents ?? {}).map(([name, spec = {}]): AgentPart => {
    const path = ["agents", name];
    return { name, spec, path, tools: partsOf(spec.tools, [...path, "tools"]) };
  });
  const permissions = Object.entries(bundle.roles ?? {}).flatMap(([name, role]) =>
    partsOf(role?.permissions, ["roles", name, "permissions"]),
  );
  const narrowing = Object.entries(bundle.policies ?? {}).flatMap(([policy, spec]) =>
    partsOf(spec?.restrictions, ["policies", policy, "restrictions"]).map((part) => ({
      ...part,
      policy,
    })),
  );
  const restrictions = [...partsOf(bundle.restrictions, ["restrictions"]), ...narrowing];
  const parsed = new Map<string, ParsedCondition>();
  return {
    parse(source, variables) {
      const key = `${variables}:${source}`;
      const condition = parsed.get(key) ?? parseCondition(source, variables);
      parsed.set(key, condition);
      return condition;
    },
    bundle,
    agents,
    tools: agents.flatMap((agent) => agent.tools),
    rules: [
      ...permissions.map((part): RulePart => ({ ...part, kind: "permission" })),
      ...restrictions.map((part): RulePart => ({ ...part, kind: "restriction" })),
    ],
  };
}

export function partsOf<T>(list: readonly (T | undefined)[] | undefined, path: Path): Part<T>[] {
  return (list ?? []).flatMap((spec, index) =>
    spec === undefined ? [] : [{ spec, path: [...path, index] }],
  );
}

/** Whether the author wrote a key, even if its value was unsound and has been reported. */
export function wrote<T extends object>(spec: T, key: keyof T): boolean {
  return Object.hasOwn(spec, key);
}
