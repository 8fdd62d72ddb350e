/** Remembered answers. One begins to count when its own call is released. */
import type { Call } from "../approvals/call.ts";
import { auditEvent } from "../audit/event.ts";
import type { Grant } from "../protocol/approvals.ts";
import { CountersignError } from "../protocol/errors.ts";
import type { Json } from "../protocol/json.ts";
import { LIMITS } from "../protocol/limits.ts";
import { actorSubject, type ConversationActor, type Run } from "./run.ts";
import type { Transaction } from "./store.ts";

export function activeGrants({ store, now }: Transaction): Grant[] {
  return store.grants().filter(({ expiresAt }) => Date.parse(expiresAt) > now);
}

/** Answers whose calls still wait count too, so that a release never has to refuse one. */
export function requireRoomForGrant(tx: Transaction): void {
  const waiting = tx.store.openCalls().filter(({ approvals }) => {
    return approvals.some(({ rememberUntil }) => rememberUntil !== undefined);
  });
  if (activeGrants(tx).length + waiting.length < LIMITS.grants) return;
  throw new CountersignError(
    "rate_limited",
    `this conversation is at its limit of ${LIMITS.grants} remembered answers; revoke one`,
  );
}

export function remember(
  tx: Transaction,
  run: Run,
  { tool, callId, inputDigest, auditInput, policyVersion }: Call,
  { approved, until }: { approved: Json; until: number },
): void {
  const { store, now } = tx;
  if (until <= now) return;
  for (const { id, expiresAt } of store.grants()) {
    if (Date.parse(expiresAt) <= now) store.deleteGrant(id);
  }
  const id = `grant_${tx.randomId()}`;
  const expiresAt = new Date(until).toISOString();
  store.saveGrant({ id, agent: run.agent, tool, approved, expiresAt });
  const subject = {
    ...actorSubject({ ...run, policyVersion }),
    ...{ action: "create", resource: { type: "grant", id } },
    ...{ callId, inputDigest, input: auditInput },
  };
  const reason = `an answer for "${tool}" is remembered until ${expiresAt}`;
  store.audit(auditEvent(tx, subject, { kind: "policy_changed", reason }));
}

export function revokeGrant(tx: Transaction, id: string, by: ConversationActor): void {
  const grant = activeGrants(tx).find((it) => it.id === id);
  if (!grant) throw new CountersignError("not_found", "this conversation has no such grant");
  tx.store.deleteGrant(id);
  const subject = { ...actorSubject(by), action: "revoke", resource: { type: "grant", id } };
  const reason = `an answer for "${grant.tool}" is no longer remembered`;
  tx.store.audit(auditEvent(tx, subject, { kind: "policy_changed", reason }));
}
