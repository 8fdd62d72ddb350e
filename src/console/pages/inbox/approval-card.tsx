import { type FocusEvent, type ReactElement, useId, useState } from "react";
import type { CountersignError } from "../../../core/protocol/errors.ts";
import { escapeHidden } from "../../../core/protocol/hidden-characters.ts";
import type { Answer } from "../../../sdk/client/types.ts";
import { hrefOf } from "../../route.ts";
import { useSession } from "../../session.ts";
import {
  AnswerForm,
  answerOptionsFor,
  couldNotConfirm,
  isUnconfirmed,
} from "../../ui/answer-form.tsx";
import { Countdown } from "../../ui/countdown.tsx";
import { ExactText } from "../../ui/exact-text.tsx";
import {
  CallDetails,
  Names,
  QuorumRows,
  RepeatWarning,
  RequestTitle,
} from "../../ui/request-details.tsx";
import { Time } from "../../ui/time.tsx";
import type { InboxItem } from "./entries.ts";
import { describeStatus, type KnownStatus, OutcomeLink, useStatus } from "./outcome.tsx";

interface ApprovalCardProps {
  entry: InboxItem;
  /** The last poll failed, so the entry may be out of date. */
  isStale: boolean;
  refresh(): Promise<unknown>;
}

export function ApprovalCard({ entry, isStale, refresh }: ApprovalCardProps): ReactElement {
  const { api, me } = useSession();
  const reader = me.kind === "user" ? me.principalId : "";
  const [sent, setSent] = useState<Sent>();
  const id = useId();
  const { authorizationId, principalId, askedAt } = entry.request;
  const isListed = entry.isOpen;
  const status = useStatus(authorizationId, sent || !isListed ? `${sent?.at} ${isListed}` : null);

  const edit = sent?.failure ? undefined : sent?.reply.input;
  const request = {
    ...entry.request,
    ...(edit !== undefined && { input: edit }),
    ...(status?.status === "pending" && { approvedBy: status.approvedBy }),
  };
  const options = answerOptionsFor(request, principalId, reader);
  const evidence = {
    ...options,
    reader,
    isDeferred: request.deferred,
    paused: request.paused,
    isListed,
    isStale,
    sent,
    status,
  };
  const { label, isClosed, warning } = cardStateOf(evidence);

  async function answer(reply: Answer): Promise<void> {
    try {
      await api.send("POST", `/v1/approvals/${authorizationId}`, { body: reply });
      setSent({ reply, at: Date.now() });
    } catch (error) {
      // After an unconfirmed answer, a conflict may be with that very answer.
      const mayHaveCounted = (error as CountersignError).code === "conflict" && sent?.failure;
      if (mayHaveCounted) setSent({ ...sent, at: Date.now() });
      else if (isUnconfirmed(error)) setSent({ reply, at: Date.now(), failure: error });
      else throw error;
    } finally {
      void refresh();
    }
  }

  return (
    <article
      className={isClosed ? "approval-request closed" : "approval-request"}
      aria-labelledby={`${id}-title ${id}-requester`}
      onFocus={showWholeCard}
    >
      <header>
        <span role="status" title={label}>
          {label}
        </span>
        {isClosed ? (
          <OutcomeLink id={authorizationId} status={status} />
        ) : (
          <Countdown deadline={entry.deadline} />
        )}
      </header>
      <RequestTitle id={`${id}-title`} request={request} />
      <RepeatWarning request={request} />
      <CallDetails request={request} deadline={entry.deadline} message={request.message} />
      <dl className="particulars">
        <dt>Asked by</dt>
        <dd id={`${id}-requester`}>
          <strong>
            <ExactText text={principalId} />
          </strong>
          , through <ExactText text={request.agent} />
        </dd>
        <dt>Asked at</dt>
        <dd>
          <a href={hrefOf(["inbox", authorizationId])} title="A link to this request">
            <Time at={askedAt} />
          </a>
          {request.replaces && " (changed since, and asked again)"}
        </dd>
        <dt>Held by</dt>
        <dd>
          <Names names={request.askedBy} />
        </dd>
        <QuorumRows request={request} requester={principalId} />
      </dl>
      <AnswerForm
        request={request}
        options={options}
        isClosed={isClosed}
        warning={warning}
        onAnswer={answer}
      />
    </article>
  );
}

/** A browser scrolls only the focused button into view, and may leave what it answers out of sight. */
function showWholeCard({ target, currentTarget }: FocusEvent): void {
  if (target.matches("button:focus-visible")) currentTarget.scrollIntoView({ block: "nearest" });
}

/** The reader's latest answer. */
export interface Sent {
  reply: Answer;
  at: number;
  /** Set if no reply came, so the answer may or may not count. */
  failure?: Error;
}

interface Evidence {
  reader: string;
  isDeferred?: boolean | undefined;
  paused?: string | undefined;
  isListed: boolean;
  /** The list's last poll failed. */
  isStale: boolean;
  hasAllowed: boolean;
  mayAllow: boolean;
  sent?: Sent;
  /** If it is pending, it was read after `sent`. */
  status?: KnownStatus;
}

interface CardState {
  label: string;
  isClosed: boolean;
  warning?: string;
}

function cardStateOf(evidence: Evidence): CardState {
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
  const waiting = isStale ? `Last seen waiting for ${whom}` : `Waiting for ${whom}`;
  // The pause comes first, since a phone cuts the label short.
  const before = evidence.paused === undefined ? "" : `Paused (${escapeHidden(evidence.paused)}). `;
  const label = before + waiting + (evidence.isDeferred ? " (deferred)" : "");
  return { label, isClosed: false, warning };
}

function warningOf(failure: Error, known: KnownStatus | undefined): string | undefined {
  if (!known || known.status === "unknown") return couldNotConfirm(failure);
  if (known.status === "pending") return "The gateway shows no such answer yet. Answer again.";
  return undefined;
}

function describeAnswer({ allow, input }: Answer): string {
  if (!allow) return "Answered. You said no";
  return input === undefined ? "Answered. You said yes" : "Answered. You edited it";
}
