import type { Call, OpenCall } from "../approvals/call.ts";
import type { Refusal } from "../approvals/decision.ts";
import { STALE_FACTS } from "../approvals/denials.ts";
import type { Edit } from "../approvals/lifecycle.ts";
import { type Approval, countsFor } from "../approvals/quorum.ts";
import { parseDuration } from "../protocol/duration.ts";
import { CountersignError } from "../protocol/errors.ts";
import type { Answer } from "../protocol/frames.ts";
import type { Identity } from "../protocol/identity.ts";
import type { Json } from "../protocol/json.ts";
import { caseOf, type Judged, type NeedsVerdict, verdictFor } from "./case.ts";
import { requireRoomForGrant } from "./grants.ts";
import { applyEvent, runOf } from "./settle.ts";
import type { Step } from "./store.ts";

export interface Answerer {
  principalId: string;
  /** With inherited ones. The requester's do not matter. */
  roles: string[];
  /** What the requester's token says, if the answer came through the chat route. Never set for anybody else. */
  identity?: Identity;
}

export interface CheckedAnswer extends Omit<Answer, "input"> {
  edit?: { input: Json; inputDigest: string };
}

export const NO_SUCH_QUESTION = "there is no such authorizationId, or it is not yours to answer";

/** Takes one person's answer. Whatever it refuses, the call stays parked as it was. */
export function answer(
  step: Step,
  given: CheckedAnswer,
  by: Answerer,
  judged?: Judged,
): NeedsVerdict | undefined {
  const { call, approval } = standingOf(step, given.authorizationId, by);
  const { question } = call.state;
  const { note } = given;
  if (!given.allow) {
    applyEvent(step, call, { type: "denied", by: by.principalId, note });
    return undefined;
  }

  if (approval.own && !question.needs.requester) {
    throw new CountersignError("forbidden", "this call waits for others: you can only deny it");
  }
  if (given.edit) requireOption(call, approval, question.editable, "input", "editable: true");
  if (given.remember) {
    requireOption(call, approval, question.rememberable, "remember", "a remember condition");
    requireRoomForGrant(step);
    approval.rememberUntil = step.now + (parseDuration(given.remember) ?? 0);
  }
  const changed = given.edit?.inputDigest === call.inputDigest ? undefined : given.edit;
  const edit = changed && judgeEdit(step, call, approval, changed, judged);
  if (edit && "is" in edit) return edit;

  applyEvent(step, call, { type: "allowed", approval, note, edit });
  return undefined;
}

/** The open question, if this principal may answer it. */
export function standingOf(
  step: Step,
  authorizationId: string,
  { principalId, roles }: Answerer,
): { call: OpenCall; approval: Approval } {
  const call = step.ledger.findCallByQuestion(authorizationId);
  if (!call) throw new CountersignError("not_found", NO_SUCH_QUESTION);
  const { state } = call;
  if (state.is !== "parked" || call.authorizationId !== authorizationId) {
    throw new CountersignError("conflict", whySettled(call));
  }
  const own = principalId === runOf(step, call).identity.principalId;
  const approval = { principalId, own, roles: own ? [] : roles };
  if (own || state.question.needs.approvers.some((approvers) => countsFor(approvers, approval))) {
    return { call: { ...call, state }, approval };
  }
  throw new CountersignError("not_found", NO_SUCH_QUESTION);
}

function whySettled({ state }: Call): string {
  if (state.is === "parked") return "this question has changed, and is asked under a new id";
  const outcome = state.is === "denied" ? state.denial.reason : "it was allowed";
  return `this call is already settled: ${outcome}`;
}

/** Ignoring `input` would run the original arguments under a yes that was meant for others. */
function requireOption(
  { tool }: Call,
  { own }: Approval,
  isOffered: boolean,
  field: string,
  setting: string,
): void {
  if (own && isOffered) return;
  const message = own
    ? `an answer can carry \`${field}\` only if the tool "${tool}" has ${setting}`
    : `only the requester's answer can carry \`${field}\``;
  throw new CountersignError("forbidden", message);
}

function judgeEdit(
  step: Step,
  call: OpenCall,
  approval: Approval,
  changed: Omit<Edit, "verdict">,
  judged: Judged | undefined,
): Edit | NeedsVerdict {
  const proposal = { ...call, ...call.state.question, ...changed };
  const stage = { approvals: [approval], fresh: true, charging: false };
  const verdict = verdictFor(step, caseOf(step, runOf(step, call), proposal, stage), judged);
  if (verdict.is === "refused") throw refusedEdit(verdict);
  if (verdict.is === "needs_verdict") return verdict;
  const { facts, refreshesFacts } = call.state.question;
  if (verdict.is === "asks" && facts && !refreshesFacts) {
    throw new CountersignError("forbidden", `the edit is refused: ${STALE_FACTS.reason}`);
  }
  return { ...changed, verdict };
}

function refusedEdit({ denial: { code, reason } }: Refusal): CountersignError {
  const status = code === "invalid_input" || code === "unavailable" ? code : "forbidden";
  return new CountersignError(status, `the edit is refused: ${reason}`);
}
