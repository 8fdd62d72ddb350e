/** The transitions that end a call's wait, and what may follow them. */
import { type Denial, toDenialResult } from "../protocol/decision.ts";
import type { Json } from "../protocol/json.ts";
import { fieldsToRedact, redactOutput, WITHHELD } from "../protocol/redact.ts";
import type { AuditNote, Call, CallEffect, CallRecord, FinalReply, Transition } from "./call.ts";
import type { Permit, Verdict } from "./decision.ts";
import { ALREADY_RELEASED } from "./denials.ts";
import { askedNote } from "./pending.ts";

export function release(record: CallRecord, permit: Permit, input: Json): Transition {
  const { effect, obligations, untrusted, observed } = permit;
  const notes = releaseNotes(permit, record.approvals.at(-1)?.principalId ?? permit.grantedBy);
  const until = record.approvals.find(({ own }) => own)?.rememberUntil;
  const terms = { repeatable: effect === "read", redact: fieldsToRedact(obligations) };
  const state = { is: "released" as const, ...terms, reported: false };
  return {
    call: { ...record, observed: observed && true, state },
    effects: [
      ...notes.map(audit),
      ...signal(record, { allowed: true, ...record.edit }),
      { type: "history", untrusted },
      ...(until === undefined ? [] : [{ type: "remember" as const, approved: input, until }]),
    ],
    reply: allowed(record, permit),
  };
}

/** A further attempt at a released call: only a read that is still permitted runs again. */
export function repeat(call: Call, verdict: Verdict | undefined): Transition {
  if (verdict?.is === "permitted" && verdict.effect === "read") {
    return { call, effects: [], reply: allowed(call, verdict) };
  }
  const denial = verdict?.is === "refused" ? verdict.denial : ALREADY_RELEASED;
  return {
    call,
    effects: [audit({ kind: "denied", ...denial })],
    reply: { status: "denied", ...denial },
  };
}

export function reported(call: Call, output: Json, isError: boolean): Transition {
  const { state } = call;
  if (state.is !== "released" || state.reported) return { call, effects: [] };
  return {
    call: { ...call, state: { ...state, reported: true } },
    effects: [
      audit(executedNote(isError)),
      { type: "result", output: outputToShow(call, output), isError },
    ],
  };
}

/** The guard has redacted an output already. Doing it again covers a guard that only said it would. */
export function outputToShow({ state }: Call, output: Json): Json {
  const redacted = redactOutput(output, state.is === "released" ? state.redact : []);
  return redacted === undefined ? WITHHELD : redacted;
}

export function deny(
  record: CallRecord,
  denial: Denial,
  cause: Pick<AuditNote, "ruleId" | "approverId" | "waitedMs">,
): Transition {
  return {
    call: { ...record, state: { is: "denied", denial, collected: false } },
    effects: [
      audit({ kind: "denied", ...denial, ...cause }),
      ...signal(record, { allowed: false, ...denial }),
      { type: "result", output: toDenialResult(denial), isError: true },
    ],
  };
}

/** Hands a denial to the attempt that asked. The same call again is then a new one. */
export function collect({ call, effects }: Transition): Transition {
  if (call.state.is !== "denied") return { call, effects };
  return {
    call: { ...call, state: { ...call.state, collected: true } },
    effects,
    reply: { status: "denied", ...call.state.denial },
  };
}

export function releaseNotes(permit: Permit, approverId?: string): AuditNote[] {
  const { effect, ruleId, grantId, grantedBy, observed } = permit;
  const notes = notesOn(observed ?? permit);
  if (grantId) {
    const reason = `by ${grantId}`;
    notes.unshift({ kind: "approved", code: "remembered", reason, approverId: grantedBy });
  }
  if (effect !== "read") notes.push({ kind: "allowed_write", code: effect, ruleId, approverId });
  return notes;
}

export function executedNote(isError: boolean): AuditNote {
  return { kind: "executed", code: isError ? "failed" : "succeeded" };
}

/** What the audit log is told of a verdict that did not hold the call up. */
function notesOn(verdict: Verdict): AuditNote[] {
  switch (verdict.is) {
    case "refused":
      return [{ kind: "denied", ...verdict.denial, ruleId: verdict.ruleId }];
    case "asks":
      return [askedNote(verdict)];
    case "permitted":
      return verdict.obligations.map(({ kind }) => ({ kind: "obligation", code: kind }));
  }
}

function allowed({ edit }: CallRecord, { obligations, policyVersion }: Permit): FinalReply {
  return { status: "allowed", obligations, policyVersion, ...edit };
}

function signal(
  { authorizationId }: CallRecord,
  outcome: { allowed: boolean; input?: Json } & Partial<Denial>,
): CallEffect[] {
  if (authorizationId === undefined) return [];
  return [
    { type: "frame", body: { type: "signal", signal: "authorize", authorizationId, ...outcome } },
  ];
}

function audit(note: AuditNote): CallEffect {
  return { type: "audit", note };
}
