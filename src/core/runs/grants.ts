/** Remembered answers. One begins to count when its own call is released. */

import type { Call } from "../approvals/call.ts";
import type { Grant } from "../protocol/approvals.ts";
import { CountersignError } from "../protocol/errors.ts";
import type { Json } from "../protocol/json.ts";
import { LIMITS } from "../protocol/limits.ts";
import { type Actor, conversationEvent } from "./audit.ts";
import type { Run } from "./run.ts";
import type { Step } from "./store.ts";

export function activeGrants({ ledger, now }: Step): Grant[] {
  return ledger.grants().filter(({ expiresAt }) => Date.parse(expiresAt) > now);
}

/** Answers whose calls still wait count too, so that a release never has to refuse one. */
export function requireRoomForGrant(step: Step): void {
  const waiting = step.ledger.openCalls().filter(({ approvals }) => {
    return approvals.some(({ rememberUntil }) => rememberUntil !== undefined);
  });
  if (activeGrants(step).length + waiting.length < LIMITS.grants) return;
  throw new CountersignError(
    "rate_limited",
    `this conversation is at its limit of ${LIMITS.grants} remembered answers; revoke one`,
  );
}

export function remember(
  step: Step,
  run: Run,
  { tool, inputDigest, auditInput, policyVersion }: Call,
  { approved, until }: { approved: Json; until: number },
): void {
  const { ledger, now } = step;
  if (until <= now) return;
  for (const { id, expiresAt } of ledger.grants()) {
    if (Date.parse(expiresAt) <= now) ledger.deleteGrant(id);
  }
  const id = `grant_${step.randomId()}`;
  const expiresAt = new Date(until).toISOString();
  ledger.saveGrant({ id, agent: run.agent, tool, approved, expiresAt });
  ledger.audit({
    ...conversationEvent(step, { ...run, policyVersion }),
    kind: "policy_changed",
    action: "create",
    resource: { type: "grant", id },
    reason: `an answer for "${tool}" is remembered until ${expiresAt}`,
    inputDigest,
    input: auditInput,
  });
}

export function revokeGrant(step: Step, id: string, by: Actor): void {
  const grant = activeGrants(step).find((it) => it.id === id);
  if (!grant) throw new CountersignError("not_found", "this conversation has no such grant");
  step.ledger.deleteGrant(id);
  step.ledger.audit({
    ...conversationEvent(step, by),
    kind: "policy_changed",
    action: "revoke",
    resource: { type: "grant", id },
    reason: `an answer for "${grant.tool}" is no longer remembered`,
  });
}
