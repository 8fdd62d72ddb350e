/** What differs for a call that the gateway runs itself, over MCP, which carries no model's call id. */

import { type Call, isOpen } from "../approvals/call.ts";
import type { Verdict } from "../approvals/decision.ts";
import { RUN_ENDED } from "../approvals/denials.ts";
import type { Denial } from "../protocol/decision.ts";
import { TIMING } from "../protocol/limits.ts";
import { applyEvent, cancel } from "./settle.ts";
import type { Step } from "./store.ts";
import { findByInput, type Slot, type StreamState } from "./stream-state.ts";

export interface McpTerms {
  /** What a 2025 client's cancellation names the call by. */
  requestKey: string;
  /** The agent's `mcpTimeout`. */
  timeoutMs: number;
  /** Why no server can run the call. */
  obstacle?: Denial;
}

/** Whether an obstacle is the reason to give. A tool that no server offers is in no catalog. */
export function obstructs(verdict: Verdict): boolean {
  return verdict.is !== "refused" || verdict.denial.code === "not_discovered";
}

export function cancelMcpRequest(step: Step, runId: string, requestKey: string): void {
  for (const call of step.ledger.openCalls()) {
    if (call.runId !== runId || call.mcpRequest !== requestKey) continue;
    applyEvent(step, call, { type: "cut_off", denial: RUN_ENDED });
  }
  // It can overtake its call, so it is kept, as a cancelled attempt of that name.
  cancel(step, runId, requestKey);
}

export function wasCancelled({ ledger }: Step, runId: string, requestKey: string): boolean {
  return ledger.findAttempt(runId, requestKey) !== undefined;
}

/** Whether the attempt's call waits for people, and for nothing from its guard. */
export function isParked({ ledger }: Step, runId: string, attemptId: string): boolean {
  const ref = ledger.findAttempt(runId, attemptId)?.call;
  const state = ref && ledger.findCall(ref)?.state;
  return state?.is === "parked" && state.question.abandonAt === undefined;
}

/** Only the Worker that holds an MCP request can run its call, and a restart may have ended it too. */
export function doubtMcpCallers(step: Step): void {
  for (const call of step.ledger.openCalls()) {
    if (call.mcpRequest === undefined) continue;
    applyEvent(step, call, { type: "silent", graceMs: TIMING.mcpReturnMs });
  }
}

/** Whether an MCP call is about to be cancelled, unless its Worker comes back. */
export function isMcpCallerInDoubt({ ledger }: Step, authorizationId: string): boolean {
  const call = ledger.findCallByQuestion(authorizationId);
  return (
    call?.mcpRequest !== undefined && isOpen(call) && call.state.question.abandonAt !== undefined
  );
}

/**
 * Takes the stream's result for a slot, if its call came over MCP. The gateway has shown the real
 * result itself, so all that the stream adds is that the backend has stopped waiting.
 */
export function takeMcpResult(step: Step, stream: StreamState, slot: Slot): boolean {
  const callOf = ({ call }: Slot): Call | undefined => call && step.ledger.findCall(call);
  const isSettled = (other: Slot): boolean => {
    const call = other.overMcp ? callOf(other) : undefined;
    return call !== undefined && !isOpen(call);
  };
  const call = callOf(slot);
  if (!slot.overMcp || !call) return false;
  if (!isOpen(call)) return true;

  // Two calls with one tool and input may have been paired crosswise.
  const twin = findByInput(stream.slots.filter(isSettled), slot);
  if (twin) twin.call = slot.call;
  else applyEvent(step, call, { type: "cut_off", denial: RUN_ENDED });
  return true;
}

/** A framework that fills in defaults sends another input than its stream showed, so nothing pairs. */
export function takeUnpaired(stream: StreamState, tool: string): boolean {
  const unpaired = stream.slots.find((it) => it.overMcp && !it.streamed && it.tool === tool);
  stream.slots = stream.slots.filter((slot) => slot !== unpaired);
  return unpaired !== undefined;
}
