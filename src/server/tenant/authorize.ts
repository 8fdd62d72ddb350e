import { type AuditSubject, auditEvent } from "../../core/audit/event.ts";
import type { PolicyContext } from "../../core/policy/context.ts";
import { decide } from "../../core/policy/decide.ts";
import type { ResourceRef } from "../../core/policy/port.ts";
import type { Denial } from "../../core/protocol/decision.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { systemClock } from "../clock.ts";
import type { Env } from "../settings/env.ts";
import { type Repeatable, recordEvents } from "./client.ts";

/**
 * Returns only if the policy allows the action outright. A denial is audited, then thrown. A write
 * that it allows is audited as `policy_changed`, in the transaction that makes it.
 */
export async function authorize(
  env: Env,
  { policy, context }: PolicyContext,
  action: string,
  resource: ResourceRef,
): Promise<void> {
  const decision = decide(policy, context, { action, resource, now: Date.now() });
  const [obligation] = decision.obligations;
  if (decision.allow && !obligation) return;

  const denial: DeniedAction["denial"] = decision.allow
    ? {
        code: "restricted",
        reason: `"${action}" on "${resource.type}" carries the obligation "${obligation?.kind}", which cannot be met here`,
      }
    : { code: decision.code, reason: decision.reason, ruleId: decision.ruleId };
  await refuse(env, { who: context, action, resource, policyVersion: policy.version, denial });
}

export interface DeniedAction extends AuditSubject {
  denial: Denial & { ruleId?: string };
}

/** Audits a denial and throws it. */
export async function refuse(
  env: Env,
  { denial, ...subject }: DeniedAction,
  request?: Repeatable,
): Promise<never> {
  const event = auditEvent(systemClock(), subject, { kind: "denied", ...denial });
  await recordEvents(env, [event], request);
  throw new CountersignError("forbidden", denial.reason);
}
