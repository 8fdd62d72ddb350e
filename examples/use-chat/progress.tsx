import type { OutgoingMessage } from "countersign/client";
import type { UseChatHelpers } from "countersign/react";
import type { ReactElement } from "react";

type ProgressProps = Pick<UseChatHelpers, "outbox" | "answers" | "isStopping">;

/** What the AI SDK's messages cannot say: whether a message, an answer or a stop has arrived. */
export function Progress({ outbox, answers, isStopping }: ProgressProps): ReactElement {
  return (
    <div role="status">
      {outbox.map((message) => (
        <p key={message.id}>{`${describe(message)}: ${message.text}`}</p>
      ))}
      {answers.some(({ state }) => state === "unconfirmed") && (
        <p>Could not confirm your answer.</p>
      )}
      {isStopping && <p>The stop is not confirmed yet.</p>}
    </div>
  );
}

function describe(message: OutgoingMessage): string {
  if (message.state === "refused") return "Dropped";
  if (message.state === "queued") return "Will be sent once connected";
  return message.state === "accepted" && message.waiting ? "Queued" : "Sending";
}
