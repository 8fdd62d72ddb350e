import type { Path } from "../../core/bundle/document/problem.ts";
import { principalOf } from "../../core/policy/compile.ts";
import type { Permission, RuleTarget } from "../../core/policy/rules.ts";
import type { Bundle, PermissionSpec, RestrictionSpec } from "../../core/policy/spec.ts";
import { permissionsIn, restrictionsOn, scopeOf } from "../explain/explain.ts";
import type { PolicyOutcome } from "../explain/outcome.ts";
import type { PreparedCase } from "../explain/test-case.ts";

export interface WrittenRule {
  name: string;
  path: Path;
}

/** Which of a bundle's rules have had their say. One whose condition never held is untested. */
export class Coverage {
  readonly #bundle: Bundle;
  readonly #reached = new Set<string>();

  constructor(bundle: Bundle) {
    this.#bundle = bundle;
  }

  record(prepared: PreparedCase, outcome: PolicyOutcome): void {
    const code = outcome.is === "denied" ? outcome.code : undefined;
    if (code === "cross_tenant" || code === "invalid_input") return;
    const scope = scopeOf(prepared);
    const holds = ({ when }: RuleTarget): boolean => (when?.test(scope) ?? true) === true;
    const { roles } = principalOf(prepared.policy, prepared.context);
    const grants = permissionsIn(prepared, roles).filter(holds);
    if (grants.length === 0) return;
    for (const rule of grants) this.#reached.add(permissionKey(rule.role, rule));

    const isRefused = outcome.is === "denied" || outcome.is === "hidden";
    for (const { source, rule } of restrictionsOn(prepared)) {
      // A denial overrules an obligation, which such a case therefore does not test.
      if (!holds(rule) || (isRefused && rule.deny === undefined)) continue;
      for (const policy of source === "agent" ? this.#policiesIn(prepared) : [undefined]) {
        this.#reached.add(restrictionKey(rule.id, policy));
      }
    }
  }

  get unreached(): WrittenRule[] {
    return rulesOf(this.#bundle).flatMap(({ key, ...rule }) =>
      this.#reached.has(key) ? [] : rule,
    );
  }

  #policiesIn({ call, request: { agent, resource } }: PreparedCase): string[] {
    const names = [call?.agent.name, agent, resource.type === "conversation" && resource.id];
    return names.flatMap((it) => (it && this.#bundle.agents?.[it]?.authorizationPolicyId) || []);
  }
}

function rulesOf(bundle: Bundle): (WrittenRule & { key: string })[] {
  const { agents = {}, roles = {}, restrictions = [], policies = {} } = bundle;
  const listed = (specs: RestrictionSpec[], base: Path, policy?: string) =>
    specs.map(({ id }, index) => ({
      key: restrictionKey(id, policy),
      name: `restriction ${id}`,
      path: [...base, "restrictions", index],
    }));
  return [
    ...Object.entries(agents).flatMap(([agent, { tools = [] }]) =>
      tools.flatMap(({ name, authorize }, index) => {
        const key = restrictionKey(`authorize:${agent}/${name}`);
        const path = ["agents", agent, "tools", index, "authorize"];
        return authorize ? { key, name: `gate of ${agent}/${name}`, path } : [];
      }),
    ),
    ...Object.entries(roles).flatMap(([role, { permissions = [] }]) =>
      permissions.map((spec, index) => ({
        key: permissionKey(role, spec),
        name: `permission of ${role} to ${[spec.action].flat().join(", ")} ${spec.resourceType}`,
        path: ["roles", role, "permissions", index],
      })),
    ),
    ...listed(restrictions, []),
    ...Object.entries(policies).flatMap(([id, it]) =>
      listed(it.restrictions, ["policies", id], id),
    ),
  ];
}

function permissionKey(role: string, rule: Permission | PermissionSpec): string {
  const when = typeof rule.when === "object" ? rule.when.source : rule.when;
  return JSON.stringify([role, rule.action, rule.resourceType, rule.ids, when]);
}

function restrictionKey(id: string, policy?: string): string {
  return JSON.stringify([id, policy]);
}
