import { BUILT_IN_ACTIONS } from "../../policy/spec.ts";
import type { Path, Report } from "../document/problem.ts";
import { type Outline, type Part, partsOf, type RulePart } from "./outline.ts";

/** Every name must lead somewhere: a restriction on a misspelt tool would restrict nothing. */
export function checkReferences({ bundle, agents, tools, rules }: Outline, report: Report): void {
  const known = {
    role: new Set(Object.keys(bundle.roles ?? {})),
    agent: new Set(agents.map(({ name }) => name)),
    tool: new Set(tools.flatMap(({ spec }) => spec.name ?? [])),
    policy: new Set(Object.keys(bundle.policies ?? {})),
    resource_type: new Set([
      ...BUILT_IN_ACTIONS.keys(),
      ...Object.keys(bundle.resourceTypes ?? {}),
    ]),
  };
  function expect(kind: keyof typeof known, names: readonly Part<string>[]): void {
    for (const { spec: name, path } of names) {
      if (known[kind].has(name)) continue;
      const message = `no ${kind.replace("_", " ")} "${name}"${report.suggest(name, known[kind])}`;
      report.error(`unknown_${kind}`, path, message);
    }
  }

  expect("agent", namesAt(bundle, "defaultAgent", []));
  expect("role", namesAt(bundle, "defaultRoles", []));
  for (const [name, role = {}] of Object.entries(bundle.roles ?? {})) {
    expect("role", namesAt(role, "inherits", ["roles", name]));
  }
  for (const { spec, path } of agents) {
    expect("policy", namesAt(spec, "authorizationPolicyId", path));
    expect("agent", namesAt(spec, "delegates", path));
  }
  for (const [name, total = {}] of Object.entries(bundle.totals ?? {})) {
    expect("tool", namesAt(total, "tools", ["totals", name]));
  }
  for (const rule of rules) {
    const { spec, path } = rule;
    expect("resource_type", namesAt(spec, "resourceType", path));
    if (spec.resourceType === "tool") expect("tool", namesAt(spec, "ids", path));
    if (spec.resourceType === "conversation") expect("agent", namesAt(spec, "ids", path));
    for (const { spec: it, path: at } of partsOf(spec.obligations, [...path, "obligations"])) {
      if ("approvers" in it)
        expect("role", namesAt(it.approvers ?? {}, "roles", [...at, "approvers"]));
    }
    checkActions(rule, report);
  }
}

function checkActions({ spec, path }: RulePart, report: Report): void {
  const actions = BUILT_IN_ACTIONS.get(spec.resourceType ?? "");
  if (!actions) return;
  for (const { spec: action, path: at } of namesAt(spec, "action", path)) {
    if (action === "*" || actions.includes(action)) continue;
    const message = `no action "${action}" on ${spec.resourceType}; it has ${actions.join(" and ")}`;
    report.error("unknown_action", at, message);
  }
}

function namesAt<Key extends string>(
  holder: { [K in NoInfer<Key>]?: string | (string | undefined)[] },
  key: Key,
  base: Path,
): Part<string>[] {
  const value: string | (string | undefined)[] | undefined = holder[key];
  const path = [...base, key];
  return typeof value === "string" ? [{ spec: value, path }] : partsOf(value, path);
}
