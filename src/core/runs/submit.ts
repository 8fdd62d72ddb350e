import canonicalize from "canonicalize";
import {
  type Call,
  callKey,
  type FinalReply,
  isClosed,
  isOpen,
  refOf,
  type Terms,
  type Transition,
} from "../approvals/call.ts";
import { isOutage, refusal, type Verdict } from "../approvals/decision.ts";
import {
  AUDIT_BACKLOG,
  CONNECTION_CLOSED,
  deniedByPerson,
  RUN_ENDED,
  STALE_FACTS,
  TOO_MANY_PARKED,
  timedOut,
} from "../approvals/denials.ts";
import { advance, begin } from "../approvals/lifecycle.ts";
import { refreshFacts } from "../approvals/pending.ts";
import { type Approval, awaitsRequester } from "../approvals/quorum.ts";
import type { Denial } from "../protocol/decision.ts";
import { CountersignError } from "../protocol/errors.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { CallReply, CallRequest } from "../protocol/runs.ts";
import { type Case, caseOf, type Judged, type NeedsVerdict, verdictFor } from "./case.ts";
import { type McpTerms, obstructs, wasCancelled } from "./mcp.ts";
import { desertedAt } from "./presence.ts";
import { record, reportMiswiring } from "./record.ts";
import type { Run } from "./run.ts";
import { isSteered, requireRun } from "./runs.ts";
import type { Step } from "./store.ts";
import { announceSubmitted } from "./streamed.ts";

export interface Submission extends CallRequest {
  runId: string;
  inputDigest: string;
  /** The digest of `edited`. */
  editedDigest?: string;
  /** Set by the gateway alone, when it is the guard. */
  mcp?: McpTerms;
}

export type Progress =
  | NeedsVerdict
  /** The call is parked, but its id must not be told until the inbox has it. */
  | { is: "needs_listing" }
  /** `released`: to this attempt by this very step, so what its verdict added to the totals stands. */
  | { is: "reply"; reply: CallReply; released: boolean };

/** Takes a guard's request: a new call, a poll, or the repeat of one whose reply was lost. */
export function submit(step: Step, submission: Submission, judged?: Judged): Progress {
  const { ledger } = step;
  const run = requireRun(step, submission.runId);
  const key = callKey(submission.toolCallId, submission.inputDigest);
  const attempt = ledger.findAttempt(run.id, submission.attempt);
  if (attempt?.call && attempt.call.key !== key) {
    throw new CountersignError(
      "conflict",
      "this attempt was already used for another call; use a new random `attempt` for each execution",
    );
  }
  if (attempt?.reply) {
    const call = attempt.call && ledger.findCall(attempt.call);
    return { is: "reply", reply: finalReply(attempt.reply, submission, call), released: false };
  }

  // Denials are recorded too, so in the end a new attempt is turned away with no record at all.
  if (!attempt && ledger.auditBacklog() >= 2 * LIMITS.outboxEvents) {
    throw new CountersignError("unavailable", AUDIT_BACKLOG.reason);
  }

  const latest = attempt?.call ? ledger.findCall(attempt.call) : ledger.findLatestCall(run.id, key);
  const existing = latest && (attempt || !isClosed(latest)) ? latest : undefined;
  const next = existing
    ? poll(step, run, existing, submission, judged)
    : open(step, run, latest ? latest.generation + 1 : 0, submission, judged);
  if ("is" in next) return next;

  const call = record(step, run, existing, next);
  const { reply } = next;
  if (reply || !attempt) {
    ledger.saveAttempt({ runId: run.id, id: submission.attempt, call: refOf(call), reply });
  }
  if (!reply) return parkedReply(call);
  const released = reply.status === "allowed";
  return { is: "reply", reply: finalReply(reply, submission, call), released };
}

function open(
  step: Step,
  run: Run,
  generation: number,
  submission: Submission,
  judged: Judged | undefined,
): Transition | NeedsVerdict {
  const stage = { approvals: [], fresh: false, charging: true };
  const found = verdictOn(step, run, caseOf(step, run, submission, stage), judged);
  if (found.is === "needs_verdict") return found;
  const isFull = found.is === "asks" && step.ledger.openCalls().length >= LIMITS.parkedCalls;
  const obstacle = obstacleToRunning(step, run, submission, found) ?? (isFull && TOO_MANY_PARKED);
  const verdict = obstacle ? { ...found, ...refusal(obstacle, found.policyVersion) } : found;

  const { tool, toolCallId, inputDigest } = submission;
  const ref = { runId: run.id, key: callKey(toolCallId, inputDigest), generation };
  const place = run.ended ? { iteration: 1 } : announceSubmitted(step, run, ref, submission);
  const { policyVersion } = verdict;
  const names = { tool, toolCallId, inputDigest, mcpRequest: submission.mcp?.requestKey };
  const call = { ...ref, ...names, ...place, approvals: [], policyVersion };
  return begin(call, ifAskable(step, run, verdict, []), termsOf(step, run, submission), step);
}

function poll(
  step: Step,
  run: Run,
  stored: Call,
  submission: Submission,
  judged: Judged | undefined,
): Transition | NeedsVerdict {
  const call = withFreshFacts(stored, submission);
  const { state, approvals, edit, inputDigest } = call;
  const isReleasing = state.is === "approved" && !awaitsFacts(state.question);
  if (!isReleasing && !(state.is === "released" && state.repeatable)) {
    return advance(call, { type: "polled" }, step);
  }
  // A repeated read runs again, so it adds to the totals again.
  const stage = { approvals, fresh: isReleasing, charging: true };
  const { facts } = isReleasing ? state.question : (submission.edited ?? submission);
  const current = caseOf(step, run, { ...submission, ...edit, facts, inputDigest }, stage);
  const verdict = verdictOn(step, run, current, judged);
  if (verdict.is === "needs_verdict") return verdict;
  // A passing outage does not cost an approval: the call waits for as long as it could have.
  const canWait = isReleasing && isOutage(verdict) && step.now < state.question.deadline;
  if (canWait) return advance(call, { type: "polled" }, step);
  const hasStaleFacts = isReleasing && state.question.staleFacts && verdict.is === "asks";
  const final = hasStaleFacts ? refusal(STALE_FACTS, verdict.policyVersion) : verdict;
  return advance(call, { type: "polled", verdict: ifAskable(step, run, final, approvals) }, step);
}

function awaitsFacts({ staleFacts, refreshesFacts }: Terms): boolean {
  return staleFacts === true && refreshesFacts === true;
}

function withFreshFacts(call: Call, { edited, editedDigest }: Submission): Call {
  if (!edited || !editedDigest || !isOpen(call) || !awaitsFacts(call.state.question)) return call;
  const isOfThisEdit = canonicalize(edited.input) === canonicalize(call.state.question.input);
  return isOfThisEdit ? refreshFacts(call, edited.facts, editedDigest) : call;
}

function verdictOn(
  step: Step,
  run: Run,
  current: Case,
  judged: Judged | undefined,
): Verdict | NeedsVerdict {
  if (run.ended) return refusal(RUN_ENDED, run.policyVersion);
  const verdict = verdictFor(step, current, judged);
  if (verdict.is === "refused" && verdict.denial.code === "capability_unavailable") {
    reportMiswiring(step, run, current.tool, "unhonoured", verdict.denial.reason);
  }
  const mayWrite =
    verdict.is === "asks" || (verdict.is === "permitted" && verdict.effect !== "read");
  const isBehind = mayWrite && step.ledger.auditBacklog() >= LIMITS.outboxEvents;
  return isBehind ? refusal(AUDIT_BACKLOG, verdict.policyVersion) : verdict;
}

function obstacleToRunning(
  step: Step,
  run: Run,
  { mcp }: Submission,
  verdict: Verdict,
): Denial | undefined {
  if (!mcp || !obstructs(verdict)) return undefined;
  return wasCancelled(step, run.id, mcp.requestKey) ? RUN_ENDED : mcp.obstacle;
}

/** Refuses what would have been denied had it been parked a moment earlier. */
function ifAskable(step: Step, run: Run, verdict: Verdict, approvals: Approval[]): Verdict {
  if (verdict.is !== "asks") return verdict;
  const { policyVersion, auditInput, needs } = verdict;
  if (isSteered(step, run)) {
    const approverId = run.identity.principalId;
    return { ...refusal(deniedByPerson(), policyVersion), auditInput, approverId };
  }
  const isDeserted = step.now >= (desertedAt(step.ledger.presence(), run) ?? Infinity);
  if (!isDeserted || !awaitsRequester(needs, approvals)) return verdict;
  return { ...refusal(CONNECTION_CLOSED, policyVersion), auditInput };
}

function termsOf({ now }: Step, run: Run, submission: Submission): Terms {
  const { input, facts, refreshesFacts, honours, mcp } = submission;
  const timeoutMs = Math.min(run.settings.authorizeTimeoutMs, mcp?.timeoutMs ?? Infinity);
  const ownDeadline = now + timeoutMs;
  return {
    ...{ input, facts, refreshesFacts, honours },
    deadline: Math.min(ownDeadline, run.deadline),
    onDeadline: ownDeadline <= run.deadline ? timedOut(timeoutMs) : RUN_ENDED,
    polledAt: now,
  };
}

/** Unless it was edited, the submitted input has the digest that was decided and approved. */
function finalReply(final: FinalReply, submission: Submission, call: Call | undefined): CallReply {
  if (final.status !== "allowed") return final;
  const { input, listApprovals } = submission;
  const approvals = call?.approvals.map(({ principalId, roles }) => ({ principalId, roles }));
  return { input, ...final, ...(listApprovals && { approvals }) };
}

function parkedReply(call: Call): Progress {
  if (!isOpen(call)) throw new Error("a settled call gave no reply");
  const { question } = call.state;
  const { authorizationId, deadline, announced, input } = question;
  if (!announced) return { is: "needs_listing" };
  const expiresAt = new Date(deadline).toISOString();
  const edited = awaitsFacts(question) ? { input } : undefined;
  const reply = { status: "parked" as const, authorizationId, expiresAt, edited };
  return { is: "reply", reply, released: false };
}
