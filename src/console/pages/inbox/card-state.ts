/** What a card may say, given what the gateway has and has not confirmed. */

import type { ApprovalStatus } from "../../../core/protocol/approvals.ts";
import type { Answer } from "../../../sdk/client/types.ts";
import { couldNotConfirm } from "../../ui/answer-form.tsx";
import { describeStatus } from "./outcome.tsx";

/** The reader's latest answer. */
export interface Sent {
  reply: Answer;
  at: number;
  /** Set if no reply came, so the answer may or may not count. */
  failure?: Error;
}

interface Evidence {
  reader: string;
  isListed: boolean;
  /** The list's last poll failed. */
  isStale: boolean;
  hasAllowed: boolean;
  mayAllow: boolean;
  sent?: Sent;
  /** If it is pending, it was read after `sent`. */
  status?: ApprovalStatus;
}

interface CardState {
  label: string;
  isClosed: boolean;
  warning?: string;
}

export function cardStateOf(evidence: Evidence): CardState {
  const { reader, isListed, isStale, hasAllowed, mayAllow, status } = evidence;
  // Once the gateway lists the approval, the sent answer adds nothing.
  const sent = evidence.sent?.reply.allow && hasAllowed ? undefined : evidence.sent;
  const warning = sent?.failure && warningOf(sent.failure, status);

  if (status && (status.status !== "pending" || !isListed)) {
    return { label: describeStatus(status, reader), isClosed: true, warning };
  }
  if (sent && !sent.failure) return { label: describeAnswer(sent.reply), isClosed: true };
  if (sent && !status) return { label: "Could not confirm", isClosed: !isListed, warning };
  if (!isListed) return { label: "No longer listed", isClosed: true };
  const whom = mayAllow ? "your answer" : "others";
  const label = isStale ? `Last seen waiting for ${whom}` : `Waiting for ${whom}`;
  return { label, isClosed: false, warning };
}

function warningOf(failure: Error, known: ApprovalStatus | undefined): string | undefined {
  if (!known || known.status === "unknown") return couldNotConfirm(failure);
  if (known.status === "pending") return "The gateway shows no such answer yet. Answer again.";
  return undefined;
}

function describeAnswer({ allow, input }: Answer): string {
  if (!allow) return "Answered. You said no";
  return input === undefined ? "Answered. You said yes" : "Answered. You edited it";
}
