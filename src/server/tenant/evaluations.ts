/** Decisions that one principal asks for about others of the same tenant. */
import type { AuditEvent } from "../../core/audit/event.ts";
import { createRequestBudget } from "../../core/cel/budget.ts";
import { answerEvaluation } from "../../core/decisions/answer.ts";
import type { Audited } from "../../core/decisions/caller.ts";
import { type PolicyContext, rolesOf } from "../../core/policy/compile.ts";
import type { Evaluation, EvaluationResult } from "../../core/protocol/decision-requests.ts";
import { CountersignError, ERROR_STATUS } from "../../core/protocol/errors.ts";
import { type Identity, identityWithoutToken } from "../../core/protocol/identity.ts";
import { rolesAt } from "../../core/protocol/membership.ts";
import { systemClock } from "../clock.ts";
import { readMemberships } from "../db/memberships.ts";
import { loadPolicyContext } from "../db/policy-cache.ts";
import type { Env } from "../settings/settings.ts";
import { authorize, recordEvents } from "./client.ts";

const TRIES = 3;

/** An evaluation, or why it could not be read. */
export type Item = Evaluation | CountersignError;

type Prepared = { evaluation: Evaluation; subject: PolicyContext } | CountersignError;

/** Decides in order, under one version of the policy, until a decision equals `stopAt`. */
export async function evaluateAll(
  env: Env,
  caller: Identity,
  items: readonly Item[],
  stopAt?: boolean,
): Promise<EvaluationResult[]> {
  const prepared = await prepare(env, caller, items);
  const clock = systemClock();
  const budget = createRequestBudget();
  const results: EvaluationResult[] = [];
  const audited: AuditEvent[] = [];
  for (const item of prepared) {
    const { answer, events } =
      item instanceof CountersignError
        ? failed(item)
        : await answerEvaluation({ ...item.subject, ...clock, budget }, item.evaluation).catch(
            failed,
          );
    results.push(answer);
    audited.push(...events.map((event) => ({ ...event, evaluatorId: caller.principalId })));
    if (answer.decision === stopAt) break;
  }
  await recordEvents(env, audited);
  return results;
}

/** Checks the caller's right and loads each subject once. A change in between starts it afresh. */
async function prepare(env: Env, caller: Identity, items: readonly Item[]): Promise<Prepared[]> {
  const named = items.flatMap((item) => (item instanceof CountersignError ? [] : item.subject.id));
  const ids = [...new Set(named)];
  for (let tried = 0; tried < TRIES; tried++) {
    const policyContext = await loadPolicyContext(env, caller);
    await authorize(env, policyContext, "evaluate", { type: "policy", tenantId: caller.tenantId });
    const subjectOf = await loadSubjects(env, caller, policyContext, ids);
    // Asked again, since the policy may have changed or passed its five seconds during the load.
    const { version } = (await loadPolicyContext(env, caller)).policy;
    const isCurrent = ({ policy }: PolicyContext): boolean => policy.version === version;
    if (isCurrent(policyContext) && ids.map(subjectOf).every(isCurrent)) {
      return items.map((item) =>
        item instanceof CountersignError
          ? item
          : { evaluation: item, subject: subjectOf(item.subject.id) },
      );
    }
  }
  throw new CountersignError("unavailable", "the policy kept changing meanwhile; try again");
}

/** A subject showed no token, so it has no claims, and none of the caller's roles. */
async function loadSubjects(
  env: Env,
  caller: Identity,
  { policy, pauses }: PolicyContext,
  ids: readonly string[],
): Promise<(id: string) => PolicyContext> {
  const [first, ...others] = ids;
  // One subject is the common case, and the cache answers it with no query.
  if (first !== undefined && others.length === 0) {
    const subject = await loadPolicyContext(env, identityWithoutToken(caller.tenantId, first));
    return () => subject;
  }
  const { tenantId } = caller;
  const memberships = await readMemberships(env.DB, tenantId, ids, policy.version);
  return (principalId) => {
    const membership = memberships.get(principalId) ?? { roles: [] };
    const { attributes = {} } = membership;
    const roleIds = rolesOf(policy.bundle, rolesAt(membership, Date.now()));
    return { policy, pauses, context: { principalId, tenantId, roleIds, attributes, claims: {} } };
  };
}

function failed(error: unknown): Audited<EvaluationResult> {
  if (!(error instanceof CountersignError)) throw error;
  const { code, message } = error;
  const context = { error: { status: ERROR_STATUS[code], code, message } };
  return { answer: { decision: false, context }, events: [] };
}
