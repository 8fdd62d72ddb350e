/** Opens the runs in which approved calls are claimed: for an attached backend, or to wake a relayed one. */
import { type Call, isOpen, type OpenCall, refOf, withRequest } from "../approvals/call.ts";
import { approvedCallOf, scheduleResume } from "../approvals/deferral.ts";
import { evaluateCall } from "../approvals/evaluate.ts";
import type { Agent } from "../policy/agent.ts";
import { findPause, type PolicyContext } from "../policy/compile.ts";
import { decide } from "../policy/decide.ts";
import type { Denial } from "../protocol/decision.ts";
import { CountersignError, type ResumeState } from "../protocol/errors.ts";
import type { Identity } from "../protocol/identity.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { ApprovedCall } from "../protocol/runs.ts";
import { contextOf } from "./call-context.ts";
import { callsToClaim, findByResumeId } from "./call-index.ts";
import { toolsToShow } from "./discover.ts";
import { identityOf } from "./presence.ts";
import { applyEvent, applyTransition, runOf } from "./record.ts";
import type { Caller, Run } from "./run.ts";
import { endRun, openRun, relayedRun, requireRoomForRun, requireRun } from "./runs.ts";
import type { Transaction } from "./store.ts";
import { newStreamState } from "./stream-state.ts";

export const NO_SUCH_RESUME_ID = "this agent has no deferred call with that resumeId";

export interface Resumption {
  run: Run;
  calls: ApprovedCall[];
}

/** Whom a deferred call was made for, if it can be resumed. */
export function findResumable(
  tx: Transaction,
  agent: string,
  resumeId: string,
): { call: OpenCall; identity: Identity } | ResumeState {
  const call = findByResumeId(tx, resumeId);
  const origin = call && runOf(tx, call);
  if (!call || origin?.agent !== agent) throw new CountersignError("not_found", NO_SUCH_RESUME_ID);
  if (!isOpen(call)) return call.state.is === "denied" ? "denied" : "claimed";
  return call.state.is === "pending" ? "pending" : { call, identity: identityOf(tx, origin) };
}

/** Opening the run claims nothing. */
export function resumeAttached(
  tx: Transaction,
  { name, settings }: Agent,
  policyVersion: number,
  resumeId: string,
): { run: Run; call: ApprovedCall } | ResumeState {
  const found = findResumable(tx, name, resumeId);
  if (typeof found === "string") return found;
  requireRoomForRun(tx);
  const { call } = found;
  const turn = { caller: callerOf(runOf(tx, call)), settings, policyVersion };
  return { run: openRun(tx, "attached", turn, toResume([call])), call: approvedCallOf(call) };
}

/** When a relayed backend is next to be woken. A run under way must end first. */
export function nextResumeAt(tx: Transaction): number {
  const at = Math.min(...tx.store.openCalls().map(resumeAtOf));
  return at < Infinity && relayedRun(tx) ? Infinity : at;
}

/** Starts one run for the calls that are due. */
export function resumeRelayed(tx: Transaction): void {
  const due = tx.store.openCalls().filter((call) => resumeAtOf(call) <= tx.now);
  const calls = due.slice(0, LIMITS.resumedCalls);
  const [first] = calls;
  if (!first) return;
  for (const call of calls) {
    const { claimable } = call.state.request;
    const next = withRequest(call, {
      claimable: claimable && { ...claimable, resumeAt: undefined },
    });
    applyTransition(tx, call, { call: next, effects: [] });
  }
  const origin = runOf(tx, first);
  const { settings, policyVersion } = origin;
  const turn = { caller: callerOf(origin), text: "", settings, policyVersion };
  const run = openRun(tx, "relayed", turn, toResume(calls));
  tx.streams.set(run.id, newStreamState());
  tx.store.relay(run, turn);
}

/**
 * Brings a resumed run up to date with the policy, before its backend is called. A backend cannot
 * submit a call whose tool it is no longer shown, so such a call is denied here. A paused call is
 * left for a later run. The run ends if none is left.
 */
export function prepareResumed(
  tx: Transaction,
  runId: string,
  policyContext: PolicyContext,
): Resumption {
  const opened = requireRun(tx, runId);
  const { bundle, version: policyVersion } = policyContext.policy;
  const agent = bundle.agents.get(opened.agent);
  if (opened.ended || !agent) return { run: opened, calls: [] };
  const { settings } = agent;
  const resumes = callsToClaim(tx, opened).flatMap((call) => {
    if (!findPause(policyContext, agent.name, call.tool)) return refOf(call);
    applyTransition(tx, call, { call: scheduleResume(call, false, tx.now), effects: [] });
    return [];
  });
  const deadline = tx.now + settings.runTimeoutMs;
  const run = { ...opened, settings, policyVersion, deadline, resumes };
  tx.store.saveRun(run);
  for (const call of callsToClaim(tx, run)) {
    const denial = findObstacle(tx, run, call, agent, policyContext);
    if (denial) applyEvent(tx, { ...call, policyVersion }, { type: "expired", denial });
  }
  const calls = callsToClaim(tx, run).map(approvedCallOf);
  if (calls.length === 0) endRun(tx, runId, { type: "done" });
  return { run, calls };
}

function findObstacle(
  tx: Transaction,
  run: Run,
  call: OpenCall,
  agent: Agent,
  policyContext: PolicyContext,
): Denial | undefined {
  const { policy, context } = policyContext;
  const { now } = tx;
  const resource = { type: "conversation", id: agent.name, tenantId: context.tenantId };
  const opening = decide(policy, context, { action: "open", resource, now });
  if (!opening.allow) return { code: opening.code, reason: opening.reason };
  if (toolsToShow(policyContext, agent, [call.tool]).length > 0) return undefined;
  const stage = { approvals: call.approvals, fresh: false, charging: false };
  const current = contextOf(tx, run, { ...call, ...call.state.request }, stage);
  const decision = evaluateCall(policyContext, current, { now });
  return decision.is === "refused" ? decision.denial : undefined;
}

function resumeAtOf({ state }: OpenCall): number {
  return state.request.claimable?.resumeAt ?? Infinity;
}

function toResume(calls: Call[]): Pick<Run, "resumes" | "catalog" | "outlivesConnection"> {
  const catalog = [...new Set(calls.map(({ tool }) => tool))];
  return { resumes: calls.map(refOf), catalog, outlivesConnection: true };
}

function callerOf({ identity, conversationId, agent, threadId = "", origin }: Run): Caller {
  return { identity, conversationId, agent, threadId, origin };
}
