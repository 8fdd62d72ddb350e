/** How the Worker and the conversations reach a tenant's object. */
import type { PolicySource } from "../../core/approvals/evaluator.ts";
import { type AuditEvent, type AuditSubject, auditEvent } from "../../core/audit/event.ts";
import type { Audited } from "../../core/decisions/caller.ts";
import type { PolicyContext } from "../../core/policy/compile.ts";
import { decide } from "../../core/policy/decide.ts";
import type { ResourceRef } from "../../core/policy/port.ts";
import type { Denial } from "../../core/protocol/decision.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { digestOf } from "../../core/protocol/tool-input.ts";
import { systemClock } from "../clock.ts";
import { cachedPolicyContext, loadPolicyContext } from "../db/policy-cache.ts";
import { type ObjectClient, objectClient } from "../durable/object.ts";
import { logFailure } from "../log.ts";
import type { Env } from "../settings/settings.ts";
import type { Tenant } from "./tenant.ts";

/** A request's body. Its sender may repeat it under the same `requestId`. */
export interface Repeatable {
  requestId?: string | undefined;
}

export function tenantOf(env: Env, tenantId: string): ObjectClient<Tenant> {
  return objectClient(env, "TENANTS", tenantId);
}

export function policySourceOf(env: Env): PolicySource {
  return {
    now: () => Date.now(),
    sleep,
    cachedContext: (identity) => cachedPolicyContext(env, identity),
    loadContext: (identity, fresh) => loadPolicyContext(env, identity, { fresh }),
    async evaluateAtTenant(call) {
      const reply = await tenantOf(env, call.identity.tenantId).once((tenant) =>
        tenant.weigh(call),
      );
      return { decision: reply.verdict, receipts: reply.receipts };
    },
    refund: (tenantId, receipts) =>
      tenantOf(env, tenantId)
        .once((tenant) => tenant.takeBack(receipts))
        .catch((error: unknown) => logFailure("take_back_failed", error)),
  };
}

/** Resolves once the events, which are all of one tenant, are durable. */
export async function recordEvents(
  env: Env,
  events: readonly AuditEvent[],
  request?: Repeatable,
): Promise<void> {
  const [first] = events;
  if (!first) return;
  const named = request?.requestId === undefined ? events : await withStableIds(events, request);
  await tenantOf(env, first.tenantId).retrying((tenant) => tenant.record(...named));
}

/** Gives the answer only when its events are stored. */
export async function recordAndAnswer<T>(
  env: Env,
  { answer, events }: Audited<T>,
  request?: Repeatable,
): Promise<T> {
  await recordEvents(env, events, request);
  return answer;
}

/**
 * The log keeps one event for each id, so a repeat is stored once. The ids depend on the content
 * too, so a reused `requestId` cannot hide another decision.
 */
async function withStableIds(
  events: readonly AuditEvent[],
  request: Repeatable,
): Promise<AuditEvent[]> {
  const contents = events.map(({ id: _id, at: _at, callId: _callId, ...content }) => content);
  const digest = await digestOf(JSON.stringify([request, contents]));
  return events.map((event, index) => ({ ...event, id: `${digest}:${index}` }));
}

function sleep(ms: number, interrupt?: Promise<void>): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms);
    void interrupt?.then(() => {
      clearTimeout(timer);
      resolve();
    });
  });
}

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
