import type {
  Conversation,
  OutgoingAnswer,
  OutgoingMessage,
  PendingQuestion,
  Turn,
} from "countersign/client";
import { memo, type ReactElement } from "react";
import { ApprovalCard } from "../../src/console/ui/approval-card.tsx";
import { asSentence } from "../../src/core/protocol/wording.ts";
import { CallView, Withdraw } from "./call.tsx";

interface TurnProps {
  turn: Turn;
  pending: readonly PendingQuestion[];
  answers: readonly OutgoingAnswer[];
  conversation: Conversation;
}

export const TurnView = memo(function TurnView(props: TurnProps): ReactElement {
  const { turn, pending, answers, conversation } = props;

  // Parts are only ever added at the end, and a call's id may be reused, so position is the key.
  function renderPart(part: Turn["parts"][number], position: number): ReactElement {
    if (part.type === "text") return <Said key={position} by="Agent" text={part.text} />;
    const { authorizationId = "", deferred } = part;
    // Later turns may join a deferred request. Its card stays in the turn that made it.
    const request = pending.find(
      (open) =>
        open.authorizationId === authorizationId && (open.rootRunId ?? open.runId) === turn.runId,
    );
    return (
      // Focus rests here after an answer, so that the keyboard keeps its place when the card goes.
      <div key={position} className="call-place" tabIndex={-1}>
        {request ? (
          <ApprovalCard key={request.authorizationId} {...{ request, answers, conversation }} />
        ) : (
          <CallView call={part} isRunning={turn.state === "running"} />
        )}
        {deferred === "approved" && <Withdraw {...{ authorizationId, answers, conversation }} />}
      </div>
    );
  }

  return (
    <>
      {turn.prompt !== undefined && <Said by="You" text={turn.prompt} />}
      {turn.resumed && <p className="muted">Resumed after an approval.</p>}
      {turn.parts.map(renderPart)}
      {turn.state === "stopped" && <p className="muted">Stopped.</p>}
      {turn.error && <p className="problem">The agent could not finish: {turn.error.message}</p>}
    </>
  );
});

function Said({ by, text }: { by: "You" | "Agent"; text: string }): ReactElement {
  return (
    <p className={by === "You" ? "said mine" : "said"}>
      <span className="screen-reader-only">{by}: </span>
      <bdi>{text}</bdi>
    </p>
  );
}

interface OutgoingProps {
  message: OutgoingMessage;
  conversation: Conversation;
}

export function Outgoing({ message, conversation }: OutgoingProps): ReactElement {
  const discard = (): void => conversation.discard(message.id);
  function resend(): void {
    discard();
    conversation.send(message.text);
  }
  const { state, text, truncated } = message;
  const delivery = describeDelivery(message);
  return (
    <>
      <Said by="You" text={truncated ? `${text}…` : text} />
      {delivery && (
        <p className="muted delivery">
          {delivery}{" "}
          {state === "refused" && !truncated && (
            <button type="button" className="link" onClick={resend}>
              Send again
            </button>
          )}
          {state !== "accepted" && (
            <button type="button" className="link" onClick={discard}>
              Discard
            </button>
          )}
        </p>
      )}
    </>
  );
}

function describeDelivery(message: OutgoingMessage): string | undefined {
  switch (message.state) {
    case "queued":
      return "Will be sent once connected.";
    case "sent":
      return undefined;
    case "accepted":
      return message.waiting && "Queued until this reply ends.";
    case "refused":
      return asSentence(
        `${message.error.code === "conflict" ? "Dropped" : "Not sent"}: ${message.error.message}`,
      );
  }
}
