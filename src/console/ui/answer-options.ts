import type { ApprovalRequestBody } from "../../core/protocol/frames.ts";

/** What to offer one person. The gateway checks every answer for itself. */
export interface AnswerOptions {
  hasAllowed: boolean;
  mayAllow: boolean;
  mayEdit: boolean;
  mayRemember: boolean;
}

export function answerOptionsFor(
  request: ApprovalRequestBody,
  requester: string,
  reader: string,
): AnswerOptions {
  const isOwn = reader === requester;
  const hasAllowed = request.approvedBy?.includes(reader) ?? false;
  const mayAllow = !hasAllowed && (!isOwn || request.asksRequester !== false);
  return {
    hasAllowed,
    mayAllow,
    mayEdit: isOwn && mayAllow && request.editable === true,
    mayRemember: isOwn && mayAllow && request.rememberable === true,
  };
}
