import { createContext, type ReactElement, use, useId, useRef } from "react";
import type {
  Answer,
  Conversation,
  OutgoingAnswer,
  PendingQuestion,
} from "../../sdk/client/types.ts";
import { AnswerForm, answerOptionsFor } from "./answer-form.tsx";
import { Countdown } from "./countdown.tsx";
import { CallDetails, QuorumRows, RepeatWarning, RequestTitle } from "./request-details.tsx";

/** The principal's id. In their own conversation, they are the requester of every call. */
export const SignedInAs = createContext("");

const ANSWER_LABELS: Record<OutgoingAnswer["state"], string> = {
  queued: "Your answer will be sent once connected",
  sent: "Sending your answer",
  unconfirmed: "Could not confirm your answer",
  accepted: "Answered",
};

interface ApprovalCardProps {
  request: PendingQuestion;
  answers: readonly OutgoingAnswer[];
  conversation: Pick<Conversation, "answer">;
  consoleUrl?: string;
}

export function ApprovalCard(props: ApprovalCardProps): ReactElement {
  const { request, answers, conversation, consoleUrl = "/console/" } = props;
  const { authorizationId, approvers } = request;
  const me = use(SignedInAs);
  const options = answerOptionsFor(request, me, me);
  const given = answers.find((it) => it.authorizationId === authorizationId);
  const mayBeTaken = given?.state === "unconfirmed" || given?.state === "accepted";
  const waiting = options.mayAllow ? "Waiting for your answer" : "Waiting for others";
  const headingId = useId();
  const card = useRef<HTMLElement>(null);

  function answer(reply: Answer): Promise<unknown> {
    card.current?.parentElement?.focus({ preventScroll: true });
    return conversation.answer(authorizationId, reply);
  }

  return (
    <section ref={card} className="approval-request" part="card" aria-labelledby={headingId}>
      <header>
        <span>{given ? ANSWER_LABELS[given.state] : waiting}</span>
        {!mayBeTaken && <Countdown deadline={request.deadline} />}
      </header>
      <RequestTitle id={headingId} request={request} />
      <RepeatWarning request={request} />
      <CallDetails request={request} deadline={request.deadline} />
      {approvers && (
        <>
          <dl className="particulars">
            <QuorumRows request={request} requester={me} />
          </dl>
          <p className="muted">
            The others answer in{" "}
            <a href={`${consoleUrl}#/inbox/${authorizationId}`} target="_blank" rel="noopener">
              the console’s inbox
            </a>
            .
          </p>
        </>
      )}
      {request.deferred && (
        <p className="muted">
          The agent has gone on without the answer, and you can leave too. The call runs once it is
          approved. Deny withdraws it.
        </p>
      )}
      {mayBeTaken && (
        <p role="status" className="muted">
          You chose {given.allow ? "Allow" : "Deny"}.{" "}
          {given.state === "unconfirmed" &&
            "The connection failed, and your answer may have arrived. "}
          The outcome will show here.
        </p>
      )}
      {/* Hidden and not removed, so that it can still show a refusal. */}
      <div hidden={mayBeTaken}>
        <AnswerForm request={request} options={options} onAnswer={answer} />
      </div>
    </section>
  );
}
