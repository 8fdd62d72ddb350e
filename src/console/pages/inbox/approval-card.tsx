import { type ReactElement, useId, useState } from "react";
import type { CountersignError } from "../../../core/protocol/errors.ts";
import { hrefOf } from "../../route.ts";
import { useSession } from "../../session.ts";
import { AnswerForm, isUnconfirmed, type Reply } from "../../ui/answer-form.tsx";
import { Countdown } from "../../ui/countdown.tsx";
import { ExactText } from "../../ui/exact-text.tsx";
import { CallDetails, Names, QuestionTitle, QuorumRows } from "../../ui/question-details.tsx";
import { standingOf } from "../../ui/standing.ts";
import { cardStateOf, type Sent } from "./card-state.ts";
import type { Entry } from "./entries.ts";
import { OutcomeLink } from "./outcome.tsx";
import { useStatus } from "./use-status.ts";

interface ApprovalCardProps {
  entry: Entry;
  /** The last poll failed, so the entry may be out of date. */
  isStale: boolean;
  refresh(): Promise<unknown>;
}

export function ApprovalCard({ entry, isStale, refresh }: ApprovalCardProps): ReactElement {
  const { api, me } = useSession();
  const reader = me.kind === "user" ? me.principalId : "";
  const [sent, setSent] = useState<Sent>();
  const id = useId();
  const { authorizationId, principalId, askedAt } = entry.question;
  const isListed = entry.isOpen;
  const status = useStatus(authorizationId, sent || !isListed ? `${sent?.at} ${isListed}` : null);

  const edit = sent?.failure ? undefined : sent?.reply.input;
  const question = {
    ...entry.question,
    ...(edit !== undefined && { input: edit }),
    ...(status?.status === "pending" && { approvedBy: status.approvedBy }),
  };
  const standing = standingOf(question, principalId, reader);
  const evidence = { ...standing, reader, isListed, isStale, sent, status };
  const { label, isClosed, warning } = cardStateOf(evidence);

  async function answer(reply: Reply): Promise<void> {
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
      className={isClosed ? "question closed" : "question"}
      aria-labelledby={`${id}-title ${id}-asker`}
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
      <QuestionTitle id={`${id}-title`} tool={question.tool} />
      <CallDetails question={question} />
      <dl className="particulars">
        <dt>Asked by</dt>
        <dd id={`${id}-asker`}>
          <strong>
            <ExactText text={principalId} />
          </strong>
          , through <ExactText text={question.agent} />
        </dd>
        <dt>Asked at</dt>
        <dd>
          <a href={hrefOf(["inbox", authorizationId])} title="A link to this question">
            <time dateTime={askedAt}>{TIME.format(new Date(askedAt))}</time>
          </a>
          {question.replaces && " (changed since, and asked again)"}
        </dd>
        <dt>Held by</dt>
        <dd>
          <Names names={question.askedBy} />
        </dd>
        <QuorumRows question={question} requester={principalId} />
      </dl>
      <AnswerForm
        question={question}
        standing={standing}
        isClosed={isClosed}
        warning={warning}
        onAnswer={answer}
      />
    </article>
  );
}

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
