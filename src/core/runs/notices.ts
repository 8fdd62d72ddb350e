import type { Notice } from "../protocol/approvals.ts";
import type { FrameBody } from "../protocol/frames.ts";
import type { Run } from "./run.ts";

/** What the webhook is told when clients are told of a question, or of its outcome. */
export function noticeOf(run: Run, tool: string, body: FrameBody, now: number): Notice | undefined {
  if (!run.settings.notifies || !("authorizationId" in body)) return undefined;
  const { tenantId, principalId } = run.identity;
  const { authorizationId } = body;
  if (authorizationId === undefined) return undefined;
  const about = { authorizationId, tenantId, principalId, agent: run.agent, tool };
  const timestamp = new Date(now).toISOString();
  if (body.type === "tool_authorization") {
    const { expiresAt, approvers, replaces } = body;
    const data = { ...about, expiresAt, approvers, replaces };
    return { type: "approval.requested", timestamp, data };
  }
  if (body.type !== "signal") return undefined;
  const data = { ...about, allowed: body.allowed, code: body.code };
  return { type: "approval.settled", timestamp, data };
}
