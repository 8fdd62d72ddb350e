/** Writes that were released, and whose result has not come. */
import type { Call } from "../approvals/call.ts";
import { loseResult, settle } from "../approvals/outcomes.ts";
import { TIMING } from "../protocol/limits.ts";
import type { KnownOutcome, OutcomeSettlement } from "../protocol/outcomes.ts";
import { OUTCOME_UNKNOWN } from "../protocol/transcript.ts";
import { findUnknown } from "./call-index.ts";
import { applyTransition, note, runOf } from "./record.ts";
import type { Run } from "./run.ts";
import type { Transaction } from "./store.ts";

/** Call it as a run ends. Returns when its missing results are due, if a write lacks one. */
export function awaitLateResults(tx: Transaction, run: Run, calls: Call[]): number | undefined {
  let dueAt: number | undefined;
  for (const call of calls) {
    const { state } = call;
    if (state.is !== "released" || state.reported) continue;
    note(tx, run, { type: "unreported", output: OUTCOME_UNKNOWN }, call);
    if (state.repeatable) continue;
    const outlived: Call = { ...call, state: { ...state, outlivedRun: true } };
    applyTransition(tx, call, { call: outlived, effects: [] });
    dueAt = tx.now + TIMING.resultAfterRunMs;
  }
  return dueAt;
}

export function loseResults(tx: Transaction, run: Run): void {
  tx.store.saveRun({ ...run, resultsDueAt: undefined });
  for (const call of [...tx.store.callsOfRun(run.id)]) applyTransition(tx, call, loseResult(call));
}

const SETTLED: Record<KnownOutcome, string> = {
  succeeded: "this call's result was lost; a person has since confirmed that it succeeded",
  failed: "this call's result was lost; a person has since confirmed that it failed",
  not_run: "this call's result was lost; a person has since confirmed that it did not run",
};

/** False if the conversation has no such call whose outcome is unknown. */
export function settleOutcome(
  tx: Transaction,
  callId: string,
  settlement: OutcomeSettlement,
  by: string,
): boolean {
  const call = findUnknown(tx, callId);
  if (!call) return false;
  applyTransition(tx, call, settle(call, settlement, by));
  const { outcome } = settlement;
  const result = { output: SETTLED[outcome], isError: outcome !== "succeeded" };
  note(tx, runOf(tx, call), { type: "outcome", ...result }, call);
  return true;
}
