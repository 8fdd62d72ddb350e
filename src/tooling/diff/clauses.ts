/** Rules cut into their smallest parts, so that how they were ordered, split or named does not show. */

import { msOf } from "../../core/policy/compile-agent.ts";
import {
  BUILT_IN_ACTIONS,
  type Bundle,
  type PermissionSpec,
  type RestrictionSpec,
} from "../../core/policy/spec.ts";
import type { Approvers } from "../../core/protocol/decision.ts";
import { overlap } from "../conditions/expressions.ts";
import type { RuleStrength } from "./strength.ts";

export type Effect =
  | { is: "grant" | "deny" | "requester" }
  | { is: "approvers"; approvers: Approvers & { count: number } }
  | { is: "redact"; field: string };

/** One effect, on one action, for one id or for all. */
export interface RuleClause extends RuleStrength {
  /** A grant's role, or the agent that a restriction binds. Undefined binds every agent. */
  holder: string | undefined;
  resourceType: string;
  action: string;
  id: string | undefined;
  effect: Effect;
  /** The role, restriction or gate that it is part of. */
  subject: string;
}

// A grant that fails grants nothing, and a restriction that fails denies.
const GRANTS = { ifTrue: 1, ifError: 0 };
const OBLIGES = { ifTrue: 1, ifError: 2 };
const DENIES = { ifTrue: 2, ifError: 2 };

export function grantsOf({ roles = {} }: Bundle): RuleClause[] {
  return Object.entries(roles).flatMap(([holder, { permissions = [] }]) =>
    permissions.flatMap(targetsOf).map(
      (target): RuleClause => ({
        ...target,
        ...GRANTS,
        holder,
        effect: { is: "grant" },
        subject: `role ${holder}`,
      }),
    ),
  );
}

export function restrictionClausesOf({
  restrictions = [],
  agents = {},
  policies = {},
}: Bundle): RuleClause[] {
  const ofAgents = Object.entries(agents).flatMap(
    ([agent, { authorizationPolicyId: id, tools = [] }]) => [
      ...((id && policies[id]?.restrictions) || []).flatMap((spec) =>
        clausesOf(spec, `restriction ${spec.id} of agent ${agent}`, agent),
      ),
      ...tools.flatMap(({ name, authorize }): RuleClause | [] => {
        if (!authorize) return [];
        const when = authorize === true ? undefined : authorize;
        const target = { holder: agent, resourceType: "tool", action: "execute", id: name, when };
        return {
          ...target,
          ...OBLIGES,
          effect: { is: "requester" },
          subject: `gate of ${agent}/${name}`,
        };
      }),
    ],
  );
  return [...restrictions.flatMap((it) => clausesOf(it, `restriction ${it.id}`)), ...ofAgents];
}

/** Whether one effect does at least what another does. */
export function includes(effect: Effect, other: Effect): boolean {
  if (effect.is === "approvers" && other.is === "approvers") {
    const { count, principals = [] } = effect.approvers;
    const theirs = waitsOf(other.approvers);
    return (
      count >= other.approvers.count &&
      principals.every((it) => other.approvers.principals?.includes(it)) &&
      [...waitsOf(effect.approvers)].every(([role, ms]) => (theirs.get(role) ?? Infinity) <= ms)
    );
  }
  if (effect.is === "redact" && other.is === "redact") {
    const [outer, inner] = [effect.field.split("."), other.field.split(".")];
    return outer.length <= inner.length && overlap(outer, inner);
  }
  return effect.is === "deny" || effect.is === other.is;
}

/** How long each role waits until it may answer. */
function waitsOf({ roles, escalate = [] }: Approvers): Map<string, number> {
  const waits = [{ after: "0s", roles }, ...escalate].flatMap((step) =>
    step.roles.map((role): [string, number] => [role, msOf(step.after)]),
  );
  return new Map(waits.sort(([, a], [, b]) => b - a));
}

function clausesOf(spec: RestrictionSpec, subject: string, holder?: string): RuleClause[] {
  const force = spec.deny === undefined ? OBLIGES : DENIES;
  return effectsOf(spec).flatMap((effect) =>
    targetsOf(spec).map((target) => ({ ...target, ...force, holder, effect, subject })),
  );
}

function effectsOf({ deny, obligations = [] }: RestrictionSpec): Effect[] {
  if (deny !== undefined) return [{ is: "deny" }];
  return obligations.flatMap((it): Effect | Effect[] => {
    if (it.kind === "redact") return it.fields.map((field) => ({ is: "redact", field }));
    if (!it.approvers) return { is: "requester" };
    const { roles = [], count = 1, principals: source, escalate } = it.approvers;
    // Two expressions are taken to name the same people only if they are the same text.
    const principals = source === undefined ? undefined : [source.trim()];
    const approvers = { roles: [...new Set(roles)].sort(), count, principals, escalate };
    return { is: "approvers", approvers };
  });
}

function targetsOf(
  spec: PermissionSpec,
): Pick<RuleClause, "resourceType" | "action" | "id" | "when">[] {
  const { resourceType, ids = [undefined], when } = spec;
  const listed = [spec.action].flat();
  const actions = listed.includes("*") ? (BUILT_IN_ACTIONS.get(resourceType) ?? ["*"]) : listed;
  return actions.flatMap((action) => ids.map((id) => ({ resourceType, action, id, when })));
}
