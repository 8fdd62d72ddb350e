import { type ReactElement, useId, useState } from "react";
import type { CountersignError } from "../../../core/protocol/errors.ts";
import type { Answer } from "../../../sdk/client/types.ts";
import { hrefOf } from "../../route.ts";
import { useSession } from "../../session.ts";
import { AnswerForm, isUnconfirmed } from "../../ui/answer-form.tsx";
import { answerOptionsFor } from "../../ui/answer-options.ts";
import { Countdown } from "../../ui/countdown.tsx";
import { ExactText } from "../../ui/exact-text.tsx";
import { CallDetails, Names, QuorumRows, RequestTitle } from "../../ui/request-details.tsx";
import { cardStateOf, type Sent } from "./card-state.ts";
import type { InboxItem } from "./entries.ts";
import { OutcomeLink } from "./outcome.tsx";
import { useStatus } from "./use-status.ts";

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
  const evidence = { ...options, reader, isListed, isStale, sent, status };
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
      <RequestTitle id={`${id}-title`} tool={request.tool} />
      <CallDetails request={request} />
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
            <time dateTime={askedAt}>{TIME.format(new Date(askedAt))}</time>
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

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
