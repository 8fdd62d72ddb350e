import { walk } from "../../cel/ast.ts";
import {
  type Condition,
  type ConditionError,
  compileCondition,
  type Expr,
  type ParsedCondition,
  parseCondition,
  type Scope,
  variablesOf,
} from "../../cel/index.ts";
import { toolAttributes } from "../../policy/compile-agent.ts";
import { REMEMBER_VARIABLES, SUM_VARIABLES, variablesFor } from "../../policy/lazy-condition.ts";
import type {
  AgentSpec,
  ApproversSpec,
  Bundle,
  FactSpec,
  RestrictionSpec,
  ToolSpec,
} from "../../policy/spec.ts";
import type { Path } from "../document/problem.ts";
import type { PartlyValid } from "../document/shape.ts";

export type BundleDraft = PartlyValid<Bundle>;

export interface Part<T> {
  spec: T;
  path: Path;
}

export type ToolPart = Part<PartlyValid<ToolSpec>>;

export interface AgentPart extends Part<PartlyValid<AgentSpec>> {
  name: string;
  tools: ToolPart[];
}

export interface RulePart extends Part<PartlyValid<RestrictionSpec>> {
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

/** The `approvers` of a rule's obligations. */
export function approversOf({
  spec,
  path,
}: Omit<RulePart, "kind">): Part<PartlyValid<ApproversSpec>>[] {
  return partsOf(spec.obligations, [...path, "obligations"]).flatMap((it) =>
    "approvers" in it.spec && it.spec.approvers
      ? [{ spec: it.spec.approvers, path: [...it.path, "approvers"] }]
      : [],
  );
}

export interface FactPart extends Part<PartlyValid<FactSpec>> {
  name: string;
  from: Part<string>[];
}

export function factsOf(tool: ToolPart): FactPart[] {
  return Object.entries(tool.spec.facts ?? {}).map(([name, spec = {}]) => {
    const path = [...tool.path, "facts", name];
    return { name, spec, path, from: namesAt(spec, "from", path) };
  });
}

/** The name, or each of the names, under a key. */
export function namesAt<Key extends string>(
  holder: { [K in NoInfer<Key>]?: string | (string | undefined)[] },
  key: Key,
  base: Path,
): Part<string>[] {
  const value: string | (string | undefined)[] | undefined = holder[key];
  const path = [...base, key];
  return typeof value === "string" ? [{ spec: value, path }] : partsOf(value, path);
}

/** Whether the author wrote a key, even if its value was unsound and has been reported. */
export function wrote<T extends object>(spec: T, key: keyof T): boolean {
  return Object.hasOwn(spec, key);
}

/** A tool of one agent, with what conditions see of it before there is a call. */
export interface ToolTarget {
  name: string;
  agent: AgentPart;
  tool: ToolPart;
  scope: Scope;
}

/** A rule, or another place that holds a condition over calls or resources. */
export interface Site {
  kind: RulePart["kind"] | "gate" | "remember" | "sum";
  path: Path;
  resourceType: string;
  rule?: RulePart;
  /** Absent if there is none, or it does not parse. */
  condition?: { source: string; expr: Expr; readsTool: boolean };
  /** The tools that it covers. Absent if it is not about tools, or they are too many to visit. */
  targets?: readonly ToolTarget[];
}

/** The variables whose types or values differ from one tool to the next. */
const PER_TOOL = ["input", "approved", "resource", "tool", "facts"];
/** Rules times tools is quadratic, so the rules that cover more than a few share an allowance. */
const FEW_TOOLS = 4;
const SHARED_VISITS = { bundle: 20_000, tenant: 1000 };
/** A longer condition counts as more than one visit. */
const CHARACTERS_PER_VISIT = 100;

export function targetsOf({ agents }: Outline): ToolTarget[] {
  return agents.flatMap((agent) =>
    agent.tools.flatMap((tool) => {
      const { name, effect, category } = tool.spec;
      if (name === undefined || effect === undefined) return [];
      const resource = toolAttributes(agent.name, { name, effect, category });
      return [{ name, agent, tool, scope: { resource, tool: { name } } }];
    }),
  );
}

export function* sitesOf(outline: Outline): Generator<Site> {
  function conditionOf(source: unknown, variables: readonly string[]): Site["condition"] {
    if (typeof source !== "string") return undefined;
    const parsed = outline.parse(source, variables);
    if (!parsed.ok) return undefined;
    const read = variablesOf(parsed.expr);
    return { source, expr: parsed.expr, readsTool: PER_TOOL.some((name) => read.has(name)) };
  }

  const all = targetsOf(outline);
  const byName = Map.groupBy(all, ({ name }) => name);
  let visitsLeft = outline.isTenant ? SHARED_VISITS.tenant : SHARED_VISITS.bundle;
  function covered(
    ids: (string | undefined)[] | undefined,
    source: unknown,
  ): ToolTarget[] | undefined {
    const groups = ids ? Array.from(new Set(ids), (id) => byName.get(id ?? "") ?? []) : [all];
    const count = groups.reduce((sum, group) => sum + group.length, 0);
    if (count <= FEW_TOOLS) return groups.flat();
    const visits = count * Math.ceil(String(source).length / CHARACTERS_PER_VISIT);
    if (visits > visitsLeft) return undefined;
    visitsLeft -= visits;
    return groups.flat();
  }

  for (const target of outline.isTenant ? [] : all) {
    const { spec, path } = target.tool;
    const own = { resourceType: "tool", targets: [target] };
    const gate = conditionOf(spec.authorize, variablesFor("tool"));
    if (gate) yield { ...own, kind: "gate", path: [...path, "authorize"], condition: gate };
    const condition = conditionOf(spec.remember, REMEMBER_VARIABLES);
    if (condition) yield { ...own, kind: "remember", path: [...path, "remember"], condition };
  }
  for (const [name, total] of Object.entries((!outline.isTenant && outline.bundle.totals) || {})) {
    const condition = conditionOf(total?.sum, SUM_VARIABLES);
    const targets = covered(total?.tools ?? [], total?.sum);
    yield { kind: "sum", path: ["totals", name, "sum"], resourceType: "tool", condition, targets };
  }
  for (const rule of outline.rules) {
    const { resourceType = "", ids, when } = rule.spec;
    const targets = resourceType === "tool" ? covered(ids, when) : undefined;
    yield {
      kind: rule.kind,
      path: [...rule.path, "when"],
      resourceType,
      rule,
      condition: conditionOf(when, variablesFor(resourceType)),
      targets: targets?.filter((target) => appliesTo(rule, target)),
    };
  }
}

/** An entry of `policies` narrows only the agents that name it. */
export function appliesTo(
  { policy }: Pick<RulePart, "policy">,
  { agent }: Pick<ToolTarget, "agent">,
): boolean {
  return policy === undefined || policy === agent.spec.authorizationPolicyId;
}

const toolTests = new WeakMap<Expr, Condition | null>();

/** What a test comes to for a tool, if it reads nothing but that tool's own attributes. */
export function resultFor(target: ToolTarget, test: Expr): boolean | ConditionError | undefined {
  if (target.tool.spec.match && variablesOf(test).has("tool")) return undefined;
  if (!toolTests.has(test))
    toolTests.set(test, readsOnlyTool(test) ? compileCondition(test) : null);
  return toolTests.get(test)?.test(target.scope);
}

export function settledFor(target: ToolTarget, test: Expr): boolean | undefined {
  const result = resultFor(target, test);
  return typeof result === "boolean" ? result : undefined;
}

function readsOnlyTool(test: Expr): boolean {
  const names = new Set<Expr>();
  let readsMore = false;
  walk(test, (expr, bound) => {
    if (expr.kind === "select" && expr.field === "name") names.add(expr.target);
    if (expr.kind !== "variable" || bound.includes(expr.name)) return;
    readsMore ||= expr.name !== "resource" && !(expr.name === "tool" && names.has(expr));
  });
  return !readsMore;
}
