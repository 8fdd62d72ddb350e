/** Showing approval requests to people, and taking their answers. */
import { type Call, isOpen, type OpenCall } from "../approvals/call.ts";
import { type Approval, countsFor, type DenyDecision } from "../approvals/decision.ts";
import { STALE_FACTS } from "../approvals/denials.ts";
import type { CallEvaluation } from "../approvals/evaluator.ts";
import { type DecidedEdit, type Edit, editorOf } from "../approvals/lifecycle.ts";
import { asOutdated } from "../facts/recall.ts";
import { CountersignError } from "../protocol/errors.ts";
import type { AnswerBody, ApprovalRequestFrame } from "../protocol/frames.ts";
import type { Identity } from "../protocol/identity.ts";
import { parseDuration } from "../protocol/time.ts";
import { contextOf, decisionFor, type NeedsEvaluation } from "./call-context.ts";
import { findRepetition } from "./call-index.ts";
import { requireRoomForGrant } from "./grants.ts";
import { requestFrameOf } from "./inbox.ts";
import { applyEvent, runOf } from "./record.ts";
import type { Transaction } from "./store.ts";

export interface Answerer {
  principalId: string;
  /** With inherited ones. The requester's do not matter. */
  roles: string[];
  /** Those that their token claims. The others come from the bundle and their membership. */
  claimedRoles?: string[];
  /** The requester's identity, if the answer came with their token through the chat route. */
  identity?: Identity;
  /** The channel that the answer came through. */
  via?: string;
}

export interface CheckedAnswer extends Omit<AnswerBody, "input"> {
  edit?: Edit;
}

export const NO_SUCH_REQUEST = "there is no such authorizationId, or it is not yours to answer";

/** Tells clients of the approval requests that the inbox now has. */
export function announceListed(tx: Transaction, authorizationIds: readonly string[]): void {
  for (const call of tx.store.openCalls()) {
    const { authorizationId } = call.state.request;
    if (authorizationIds.includes(authorizationId)) applyEvent(tx, call, { type: "listed" });
  }
}

export function pendingRequests(tx: Transaction): ApprovalRequestFrame[] {
  return tx.store
    .openCalls()
    .filter(({ state }) => state.is === "pending" && state.request.announced)
    .map((call) => requestFrameOf(runOf(tx, call), call, tx.now))
    .sort((a, b) => a.seq - b.seq);
}

/** Takes one person's answer. If it throws, the call stays pending as it was. */
export function answer(
  tx: Transaction,
  given: CheckedAnswer,
  by: Answerer,
  evaluation?: CallEvaluation,
): NeedsEvaluation | undefined {
  const { call, approval } = requireAnswerable(tx, given, by);
  const { request } = call.state;
  const { note } = given;
  if (!given.allow) {
    applyEvent(tx, call, { type: "denied", by: by.principalId, note, via: by.via });
    return undefined;
  }

  if (approval.own && !request.needs.requester) {
    throw new CountersignError("forbidden", "this call waits for others: you can only deny it");
  }
  if (given.edit && approval.own) requireOption(call, request.editable, "input", "editable: true");
  if (given.edit && !approval.own) {
    requireOption(call, request.editableByApprovers, "input", "editable: anyone");
  }
  if (given.remember) {
    if (!approval.own) {
      throw new CountersignError("forbidden", "only the requester's answer can carry `remember`");
    }
    requireOption(call, request.rememberable, "remember", "a remember condition");
    requireRoomForGrant(tx);
    approval.rememberUntil = tx.now + (parseDuration(given.remember) ?? 0);
  }
  const changed = given.edit?.inputDigest === call.inputDigest ? undefined : given.edit;
  const edit = changed && decideEdit(tx, call, approval, changed, evaluation);
  if (edit && "is" in edit) return edit;

  applyEvent(tx, call, { type: "allowed", approval, note, via: by.via, edit });
  return undefined;
}

/** The open call, if this principal may answer it, and what their approval would count as. */
export function requireAnswerable(
  tx: Transaction,
  { authorizationId, allow }: Pick<AnswerBody, "authorizationId" | "allow">,
  { principalId, roles, claimedRoles }: Answerer,
): { call: OpenCall; approval: Approval } {
  const call = tx.store.findCallByRequest(authorizationId);
  if (!call) throw new CountersignError("not_found", NO_SUCH_REQUEST);
  // A call that can be deferred may wait long for its release, so it can be denied until then.
  const takesThis = call.state.is === "pending" || (!allow && call.deferral !== undefined);
  if (!isOpen(call) || !takesThis || call.authorizationId !== authorizationId) {
    throw new CountersignError("conflict", whySettled(call));
  }
  const own = principalId === runOf(tx, call).identity.principalId;
  const approval: Approval = { principalId, own, roles: own ? [] : roles };
  if (!own && call.deferral) approval.claimedRoles = claimedRoles;
  const { needs, escalatedMs } = call.state.request;
  if (!own && escalatedMs) approval.escalatedMs = escalatedMs;
  if (own || needs.approvers.some((each) => countsFor(each, approval))) return { call, approval };
  throw new CountersignError("not_found", NO_SUCH_REQUEST);
}

function whySettled({ state }: Call): string {
  if (state.is === "pending") return "this approval request has changed, and has a new id";
  const outcome = state.is === "denied" ? state.denial.reason : "it was allowed";
  return `this call is already settled: ${outcome}`;
}

/** An option is refused, never ignored: ignoring `input` would run arguments that nobody approved. */
function requireOption(
  { tool }: Call,
  isOffered: boolean | undefined,
  field: string,
  setting: string,
): void {
  if (isOffered) return;
  const message = `this answer can carry \`${field}\` only if the tool "${tool}" has ${setting}`;
  throw new CountersignError("forbidden", message);
}

function decideEdit(
  tx: Transaction,
  call: OpenCall,
  approval: Approval,
  changed: Edit,
  evaluation: CallEvaluation | undefined,
): DecidedEdit | NeedsEvaluation {
  const { request } = call.state;
  const run = runOf(tx, call);
  const repeats = findRepetition(tx, run, changed.contentDigest)?.repeats;
  // The editor has not seen this warning, so they are asked again with it.
  const isUnwarned = repeats !== undefined && repeats.callId !== request.repeats?.callId;
  const approvals = isUnwarned ? [] : [approval];
  const stage = {
    approvals,
    mustAsk: repeats !== undefined,
    editedBy: editorOf(approval),
    // Other arguments may select other results.
    shown: (request.recalled ?? []).map(asOutdated),
    fresh: true,
    charging: false,
  };
  const edited = contextOf(tx, run, { ...call, ...request, ...changed }, stage);
  const decision = decisionFor(tx, edited, evaluation);
  if (decision.is === "refused") throw refusedEdit(decision);
  if (decision.is === "needs_evaluation") return decision;
  if (decision.is === "asks" && request.facts && !request.refreshesFacts) {
    throw new CountersignError("forbidden", `the edit is refused: ${STALE_FACTS.reason}`);
  }
  // The editor's approval is void too, if the new arguments have other declared facts.
  return { ...changed, decision, repeats, approvals: decision.approvals ?? approvals };
}

function refusedEdit({ denial: { code, reason } }: DenyDecision): CountersignError {
  const status = code === "invalid_input" || code === "unavailable" ? code : "forbidden";
  return new CountersignError(status, `the edit is refused: ${reason}`);
}
