import { BUILT_IN_ACTIONS, MCP_ACTIONS } from "../../policy/spec.ts";
import { nameFittingBoth } from "../../policy/tool-pattern.ts";
import { LIMITS } from "../../protocol/limits.ts";
import { formatPath, type Path, type Report } from "../document/problem.ts";
import {
  approversOf,
  namesAt,
  type Outline,
  type Part,
  partsOf,
  type RulePart,
  wrote,
} from "./outline.ts";

/** Every name must lead somewhere: a restriction on a misspelt tool would restrict nothing. */
export function checkReferences({ bundle, agents, tools, rules }: Outline, report: Report): void {
  const known = {
    role: new Set(Object.keys(bundle.roles ?? {})),
    agent: new Set(agents.map(({ name }) => name)),
    tool: new Set(tools.flatMap(({ spec }) => spec.name ?? [])),
    policy: new Set(Object.keys(bundle.policies ?? {})),
    resource_type: new Set([
      ...BUILT_IN_ACTIONS.keys(),
      ...Object.keys(MCP_ACTIONS),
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
    for (const approvers of approversOf(rule)) {
      const steps = partsOf(approvers.spec.escalate, [...approvers.path, "escalate"]);
      for (const it of [approvers, ...steps]) expect("role", namesAt(it.spec, "roles", it.path));
    }
    if (!Object.hasOwn(bundle.resourceTypes ?? {}, spec.resourceType ?? ""))
      checkActions(rule, report);
  }
}

function checkActions({ spec, path }: RulePart, report: Report): void {
  const ofMcp = Object.entries(MCP_ACTIONS).find(([type]) => type === spec.resourceType);
  const actions = ofMcp ? [ofMcp[1]] : BUILT_IN_ACTIONS.get(spec.resourceType ?? "");
  if (!actions) return;
  for (const { spec: action, path: at } of namesAt(spec, "action", path)) {
    if (action === "*" || actions.includes(action)) continue;
    const message = `no action "${action}" on ${spec.resourceType}; it has ${actions.join(" and ")}`;
    report.error("unknown_action", at, message);
  }
}

export function checkDuplicates({ agents, rules }: Outline, report: Report): void {
  for (const agent of agents) {
    const names = agent.tools.map(({ spec, path }) => ({
      name: spec.name,
      path: [...path, "name"],
    }));
    reportRepeats("duplicate_tool", names, report);
  }
  // Decisions and audit events name a restriction by its id alone, so `policies` share the ids.
  const ids = rules
    .filter(({ kind }) => kind === "restriction")
    .map(({ spec, path }) => ({ name: spec.id, path: [...path, "id"] }));
  reportRepeats("duplicate_restriction", ids, report);
}

/** The longest pattern wins, so two of one length must not fit the same name. */
export function checkPatterns({ agents }: Outline, report: Report): void {
  for (const agent of agents) {
    const patterns = agent.tools.flatMap(({ spec: { match }, path }) =>
      match === undefined ? [] : { match, path: [...path, "match"] },
    );
    const [excess] = patterns.splice(LIMITS.toolPatterns);
    if (excess) {
      const message = `an agent has a limit of ${LIMITS.toolPatterns} tools with match`;
      report.error("too_large", excess.path, message);
    }
    for (const [index, { match, path }] of patterns.entries()) {
      for (const earlier of patterns.slice(0, index)) {
        if (earlier.match.length !== match.length) continue;
        const name = nameFittingBoth(earlier.match, match);
        if (name === undefined) continue;
        const message = `"${name}" fits both this and "${earlier.match}", and neither is longer; make one more specific`;
        report.error("ambiguous_match", path, message);
        break;
      }
    }
  }
}

function reportRepeats(
  code: string,
  names: readonly { name: string | undefined; path: Path }[],
  report: Report,
): void {
  const firstUse = new Map<string, Path>();
  for (const { name, path } of names) {
    if (name === undefined) continue;
    const first = firstUse.get(name);
    if (first) report.error(code, path, `"${name}" is already used at ${formatPath(first)}`);
    else firstUse.set(name, path);
  }
}

const MAX_ROLES_SHOWN = 8;

/** Reports each `inherits` entry that closes a cycle. It keeps its own stack, as chains can be long. */
export function checkInheritance({ bundle }: Outline, report: Report): void {
  const roles = new Map(Object.entries(bundle.roles ?? {}));
  const finished = new Set<string>();
  for (const start of roles.keys()) {
    if (finished.has(start)) continue;
    const trail = [{ role: start, next: 0 }];
    const depthOf = new Map([[start, 0]]);
    for (let step = trail.at(-1); step; step = trail.at(-1)) {
      const parents = roles.get(step.role)?.inherits ?? [];
      const index = step.next++;
      if (index >= parents.length) {
        finished.add(step.role);
        trail.pop();
        continue;
      }
      const parent = parents[index];
      if (parent === undefined || finished.has(parent)) continue;
      const depth = depthOf.get(parent);
      if (depth === undefined) {
        depthOf.set(parent, trail.length);
        trail.push({ role: parent, next: 0 });
        continue;
      }
      const shown = trail.slice(depth, depth + MAX_ROLES_SHOWN).map(({ role }) => role);
      if (trail.length - depth > MAX_ROLES_SHOWN) shown.push("…");
      const message = `roles inherit in a cycle: ${[...shown, parent].join(" → ")}`;
      report.error("inheritance_cycle", ["roles", step.role, "inherits", index], message);
    }
  }
}

/** Every resource has these, beside its attributes. */
const OWN_FIELDS = ["id", "tenantId"];

export function checkResourceTypes({ bundle }: Outline, report: Report): void {
  for (const [type, spec] of Object.entries(bundle.resourceTypes ?? {})) {
    const path = ["resourceTypes", type];
    if (BUILT_IN_ACTIONS.has(type) || type === "*") {
      report.error("reserved_name", path, `"${type}" is reserved; choose another name`, "key");
    }
    const attributes = Object.keys(spec?.attributes ?? {});
    for (const name of OWN_FIELDS.filter((field) => attributes.includes(field))) {
      const message = `every resource has "${name}", so it cannot be declared as an attribute`;
      report.error("reserved_name", [...path, "attributes", name], message, "key");
    }
    const fields = new Set([...OWN_FIELDS, ...attributes]);
    for (const name of Object.keys(spec?.columns ?? {})) {
      if (fields.has(name)) continue;
      const message = `${type} has no attribute "${name}"${report.suggest(name, fields)}`;
      report.error("unknown_attribute", [...path, "columns", name], message, "key");
    }
  }
}

export function checkRestrictions({ rules }: Outline, report: Report): void {
  for (const { kind, spec, path } of rules) {
    const denies = wrote(spec, "deny");
    if (kind !== "restriction" || denies !== wrote(spec, "obligations")) continue;
    const message = denies
      ? "a restriction has either deny or obligations, not both"
      : "a restriction needs either deny, with a reason, or obligations";
    report.error("deny_or_obligations", path, message);
  }
}
