/** What the webhook is told of a call. */
import { type Call, isOpen, type OpenCall, requestBodyOf } from "../approvals/call.ts";
import { awaitedOf } from "../approvals/escalation.ts";
import type { Notice, NoticeContext, PendingNoticeData } from "../protocol/approvals.ts";
import type { ApprovalRequestBody, FrameBody } from "../protocol/frames.ts";
import type { Run } from "./run.ts";
import type { Transaction } from "./store.ts";

/** A frame that clients are sent, or something that only the webhook hears of. */
type NoticeCause = FrameBody | { type: "approval.escalated" | "approval.reminder" };

export function notify(
  { store, now }: Transaction,
  run: Run,
  call: Call,
  cause: NoticeCause,
): void {
  // The bundle may have got a webhook since a deferred call's run was opened.
  if (!(run.settings.notifies || call.deferred)) return;
  const notice = noticeOf(run, call, cause, now);
  if (!notice) return;
  const isAsking = isOpen(call) && "expiresAt" in notice.data;
  store.notify(run, notice, {
    summary: call.summary,
    ...(isAsking && contextOf(run, call, cause)),
  });
}

function noticeOf(run: Run, call: Call, cause: NoticeCause, now: number): Notice | undefined {
  const { tool, callId, deferral, authorizationId } = call;
  if (authorizationId === undefined) return undefined;
  const { tenantId, principalId } = run.identity;
  const about = { authorizationId, tenantId, principalId, agent: run.agent, tool };
  const timestamp = new Date(now).toISOString();
  function askingFor(request: ApprovalRequestBody): PendingNoticeData {
    const { authorizationId, expiresAt, approvers, replaces } = request;
    return { ...about, authorizationId, expiresAt, approvers, replaces };
  }
  switch (cause.type) {
    case "tool_authorization":
      return { type: "approval.requested", timestamp, data: askingFor(cause) };
    case "approval.escalated":
    case "approval.reminder":
      if (!isOpen(call)) return undefined;
      return { type: cause.type, timestamp, data: askingFor(requestBodyOf(call, now)) };
    case "approval": {
      if (!cause.claimBy || !deferral) return undefined;
      const data = { ...about, callId, resumeId: deferral.resumeId };
      return { type: "approval.granted", timestamp, data };
    }
    case "signal": {
      if (cause.signal !== "authorize") return undefined;
      const data = { ...about, allowed: cause.allowed, code: cause.code };
      return { type: "approval.settled", timestamp, data };
    }
    default:
      return undefined;
  }
}

function contextOf(run: Run, call: OpenCall, { type }: NoticeCause): NoticeContext {
  const { escalatedMs, reminded } = call.state.request;
  const sequence = type === "approval.reminder" ? reminded?.times : escalatedMs;
  return { awaited: awaitedOf(call, run.identity.principalId), sequence };
}
