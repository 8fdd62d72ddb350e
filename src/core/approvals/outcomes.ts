/** The transitions that release or deny a call, and those that may follow them. */
import type { AuditNote } from "../audit/event.ts";
import { type Denial, toDenialResult } from "../protocol/decision.ts";
import type { Json } from "../protocol/json.ts";
import type { OutcomeSettlement } from "../protocol/outcomes.ts";
import { fieldsToRedact, redactOutput, WITHHELD } from "../protocol/redact.ts";
import type {
  Call,
  CallEffect,
  CallRecord,
  FinalReply,
  ReleasedState,
  Transition,
} from "./call.ts";
import {
  type CallDecision,
  decisionNotes,
  executedNote,
  observedFlag,
  type PermitDecision,
  settledNote,
  UNKNOWN_OUTCOME_NOTE,
} from "./decision.ts";
import { ALREADY_RELEASED } from "./denials.ts";

export function release(record: CallRecord, permit: PermitDecision, input: Json): Transition {
  const { effect, obligations, untrusted, toolId = record.tool, isSource = false } = permit;
  const until = record.approvals.find(({ own }) => own)?.rememberUntil;
  const redact = fieldsToRedact(obligations);
  const state: ReleasedState = {
    ...{ is: "released", repeatable: effect === "read", redact, reported: false },
    ...(permit.grantId !== undefined && { remembered: true }),
  };
  return {
    call: { ...record, observed: observedFlag(permit), state },
    effects: [
      ...decisionNotes(permit, record.approvals).map(audit),
      ...signal(record, { allowed: true, ...record.edit }),
      { type: "history", untrusted, toolId },
      { type: "released", toolId, input, isRead: state.repeatable, isSource },
      ...(until === undefined ? [] : [{ type: "remember" as const, approved: input, until }]),
    ],
    reply: allowed(record, permit),
  };
}

/** A further attempt at a released call. Only a read that is still permitted runs again. */
export function repeat(call: Call, decision: CallDecision | undefined): Transition {
  if (decision?.is === "permitted" && decision.effect === "read") {
    return { call, effects: [], reply: allowed(call, decision) };
  }
  const denial = decision?.is === "refused" ? decision.denial : ALREADY_RELEASED;
  return {
    call,
    effects: [audit({ kind: "denied", ...denial })],
    reply: { status: "denied", ...denial },
  };
}

export function reported(call: Call, output: Json, isError: boolean): Transition {
  const { state } = call;
  if (state.is !== "released" || state.reported) return { call, effects: [] };
  const shown = outputToShow(call, output);
  return {
    call: {
      ...call,
      state: { ...state, reported: true, outcome: isError ? "failed" : "succeeded" },
    },
    effects: [
      audit(executedNote(isError)),
      { type: "result", output: shown, isError },
      { type: "ended", output: shown, failed: isError },
    ],
  };
}

/** Gives up on a write's result. A late one, or a person, may still say how it ended. */
export function loseResult(call: Call, output?: Json): Transition {
  const { state } = call;
  const isDue = state.is === "released" && !state.repeatable && !state.reported && !state.outcome;
  if (!isDue) return { call, effects: [] };
  return {
    call: { ...call, state: { ...state, outcome: "unknown" } },
    effects: [
      audit(UNKNOWN_OUTCOME_NOTE),
      ...(output === undefined ? [] : [{ type: "result" as const, output, isError: true }]),
    ],
  };
}

export function settle(call: Call, settlement: OutcomeSettlement, by: string): Transition {
  const { state } = call;
  if (state.is !== "released" || state.outcome !== "unknown") return { call, effects: [] };
  return {
    call: { ...call, state: { ...state, reported: true, outcome: settlement.outcome } },
    effects: [
      audit(settledNote(settlement, by)),
      { type: "ended", failed: settlement.outcome !== "succeeded" },
    ],
  };
}

/** The guard should have redacted the output. Redacting again covers one that did not. */
export function outputToShow({ state }: Call, output: Json): Json {
  const redacted = redactOutput(output, state.is === "released" ? state.redact : []);
  return redacted === undefined ? WITHHELD : redacted;
}

export function deny(
  record: CallRecord,
  denial: Denial,
  cause: Pick<AuditNote, "ruleId" | "approverId" | "via" | "waitedMs">,
): Transition {
  return {
    call: { ...record, state: { is: "denied", denial, collected: false } },
    effects: [
      audit({ kind: "denied", ...denial, ...cause }),
      ...signal(record, { allowed: false, ...denial }),
      ...deniedResult(record, denial),
    ],
  };
}

/** A deferred call has had its one result. The transcript replaces that when it is read. */
export function deniedResult({ deferred }: CallRecord, denial: Denial): CallEffect[] {
  return deferred ? [] : [{ type: "result", output: toDenialResult(denial), isError: true }];
}

/** Gives a denial to the attempt that asked. The same call again is then a new one. */
export function collect({ call, effects }: Transition): Transition {
  if (call.state.is !== "denied") return { call, effects };
  return {
    call: { ...call, state: { ...call.state, collected: true } },
    effects,
    reply: { status: "denied", ...call.state.denial },
  };
}

export function audit(note: AuditNote): CallEffect {
  return { type: "audit", note };
}

function allowed({ edit }: CallRecord, permit: PermitDecision): FinalReply {
  const { obligations, policyVersion } = permit;
  return { status: "allowed", obligations, policyVersion, ...edit };
}

/** Tells clients how an approval request ended. A call that needed none has no signal. */
function signal(
  { authorizationId }: CallRecord,
  outcome: { allowed: boolean; input?: Json } & Partial<Denial>,
): CallEffect[] {
  if (authorizationId === undefined) return [];
  return [
    { type: "frame", body: { type: "signal", signal: "authorize", authorizationId, ...outcome } },
  ];
}
