import { ConditionError, type Scope } from "../cel/index.ts";
import type { Obligation } from "../protocol/decision.ts";
import { LIMITS } from "../protocol/limits.ts";
import { idSchema } from "../protocol/parse.ts";
import type { KeyedObligation } from "./rules.ts";

/** The obligation, with the people that its `principals` names for this call. */
export function withNamedApprovers(
  { obligation, principals: expression }: KeyedObligation,
  scope: Scope,
): Obligation | ConditionError {
  if (!expression || obligation.kind === "redact" || !obligation.approvers) return obligation;
  const failure = (cause: string): ConditionError =>
    new ConditionError(`approvers.principals: ${cause}`);

  const ids = expression.evaluate(scope);
  if (ids instanceof ConditionError) return failure(ids.message);
  if (Array.isArray(ids) && ids.length > LIMITS.quorum) {
    return failure(`it names more than the limit of ${LIMITS.quorum} people`);
  }
  if (!Array.isArray(ids) || !ids.every((id) => idSchema.safeParse(id).success)) {
    return failure("it is not a list of ids");
  }
  const { approvers } = obligation;
  if (ids.length + approvers.roles.length === 0 && !approvers.escalate) {
    return failure("it names nobody");
  }
  return { ...obligation, approvers: { ...approvers, principals: [...new Set(ids)].sort() } };
}
