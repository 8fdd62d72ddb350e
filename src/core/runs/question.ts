import type { Call, OpenCall } from "../approvals/call.ts";
import { awaitsRequester } from "../approvals/quorum.ts";
import type { QuestionBody, QuestionFrame } from "../protocol/frames.ts";
import { lineageOf, type Run } from "./run.ts";

export function questionOf(call: OpenCall, now: number): QuestionBody {
  const { tool, toolCallId, state } = call;
  const { authorizationId, input, facts, replaces, needs, deadline } = state.question;
  const { approvers, requester: asksRequester } = needs;
  return {
    type: "tool_authorization",
    tool,
    toolCallId,
    authorizationId,
    input,
    expiresInSeconds: Math.ceil((deadline - now) / 1000),
    expiresAt: new Date(deadline).toISOString(),
    facts,
    replaces,
    ...(approvers.length > 0 && { approvers, asksRequester, approvedBy: approvedBy(call) }),
    editable: state.question.editable || undefined,
    rememberable: state.question.rememberable || undefined,
  };
}

/** The question as a frame, with the time that it has left now. */
export function questionFrameOf(run: Run, call: OpenCall, now: number): QuestionFrame {
  const { runId, iteration, questionSeq, callSeq = 0 } = call;
  const position = { seq: questionSeq ?? callSeq, runId, iteration, ...lineageOf(run) };
  return { ...questionOf(call, now), ...position };
}

export function approvedBy({ approvals }: Call): string[] {
  return approvals.map(({ principalId }) => principalId);
}

/** Whether the call would be lost with the requester's connection. */
export function isAskingRequester({ state, approvals }: Call): boolean {
  return state.is === "parked" && awaitsRequester(state.question.needs, approvals);
}
