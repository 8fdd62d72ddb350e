/** Rules cut into their smallest parts, so that how they were ordered, split or named does not show. */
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
  | { is: "approvers"; approvers: Required<Approvers> }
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
    const { roles, count } = effect.approvers;
    return (
      count >= other.approvers.count && roles.every((it) => other.approvers.roles.includes(it))
    );
  }
  if (effect.is === "redact" && other.is === "redact") {
    const [outer, inner] = [effect.field.split("."), other.field.split(".")];
    return outer.length <= inner.length && overlap(outer, inner);
  }
  return effect.is === "deny" || effect.is === other.is;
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
    const { roles, count = 1 } = it.approvers;
    return { is: "approvers", approvers: { roles: [...new Set(roles)].sort(), count } };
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
