import type { ApprovalRequestBody } from "../../core/protocol/frames.ts";

/** What to offer one person. The gateway checks every answer for itself. */
export interface Standing {
  hasAllowed: boolean;
  mayAllow: boolean;
  mayEdit: boolean;
  mayRemember: boolean;
}

export function standingOf(
  question: ApprovalRequestBody,
  requester: string,
  reader: string,
): Standing {
  const isOwn = reader === requester;
  const hasAllowed = question.approvedBy?.includes(reader) ?? false;
  const mayAllow = !hasAllowed && (!isOwn || question.asksRequester !== false);
  return {
    hasAllowed,
    mayAllow,
    mayEdit: isOwn && mayAllow && question.editable === true,
    mayRemember: isOwn && mayAllow && question.rememberable === true,
  };
}
