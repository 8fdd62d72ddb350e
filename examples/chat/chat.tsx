import type { Conversation, ConversationSnapshot } from "countersign/client";
import { type ReactElement, useEffect, useRef, useState, useSyncExternalStore } from "react";
import { ApprovalCard } from "../../src/console/ui/approval-card.tsx";
import { asSentence } from "../../src/core/protocol/wording.ts";
import { Composer } from "./composer.tsx";
import { Remembered, type Thread } from "./remembered.tsx";
import { Outgoing, TurnView } from "./turn.tsx";
import { useFollowEnd } from "./use-follow-end.ts";
import { Welcome } from "./welcome.tsx";

const STATUS_LABELS: Record<ConversationSnapshot["status"], string> = {
  connecting: "Connecting…",
  open: "Connected",
  reconnecting: "Reconnecting…",
  failed: "Not connected",
  closed: "Not connected",
};

interface ChatProps {
  conversation: Conversation;
  thread: Thread;
}

export function Chat({ conversation, thread }: ChatProps): ReactElement {
  const snapshot = useSyncExternalStore(conversation.subscribe, conversation.getSnapshot);
  const { status, error, turns, pending, outbox, answers, isStopping, hasEarlier } = snapshot;
  const { scroller, content, follow } = useFollowEnd();
  const input = useRef<HTMLTextAreaElement>(null);

  const isEmpty = status !== "connecting" && turns.length + outbox.length + pending.length === 0;
  const isRunning =
    turns.some(({ state }) => state === "running") ||
    outbox.some(({ state }) => state === "sent" || state === "accepted");
  // An approval request stands in its call's place, unless that is on an earlier page of the transcript.
  const unplaced = pending.filter(({ authorizationId, runId, rootRunId = runId }) => {
    const parts = turns.find((turn) => turn.runId === rootRunId)?.parts ?? [];
    return parts.every((part) => part.type === "text" || part.authorizationId !== authorizationId);
  });
  const awaited = pending.filter(({ deferred }) => !deferred);

  useEffect(() => {
    document.title = `${pending.length > 0 ? `(${pending.length}) ` : ""}Countersign demo`;
  }, [pending.length]);

  function send(text: string): void {
    conversation.send(text);
    follow();
    input.current?.focus();
  }

  return (
    <main className="chat">
      <div className="scroller" ref={scroller}>
        {isEmpty && <Welcome thread={thread} onPick={send} />}
        <div className={isEmpty ? undefined : "column"} ref={content}>
          {hasEarlier && <Earlier load={conversation.loadEarlier} />}
          {/* Busy while text streams, so that a screen reader gets sentences and not fragments. */}
          <div role="log" aria-label="Conversation" aria-busy={isRunning && awaited.length === 0}>
            {turns.map((turn) => (
              <TurnView key={turn.runId} {...{ turn, pending, answers, conversation }} />
            ))}
            {unplaced.map((request) => (
              <ApprovalCard key={request.authorizationId} {...{ request, answers, conversation }} />
            ))}
            {outbox.map((message) => (
              <Outgoing key={message.id} {...{ message, conversation }} />
            ))}
            {isStopping && status !== "open" && (
              <p className="muted">Will stop once connected. Until then the agent may carry on.</p>
            )}
            {isRunning && awaited.length === 0 && <div className="working" aria-hidden="true" />}
          </div>
        </div>
      </div>
      <div className="column bottom">
        {error && (
          <p role="alert" className="banner">
            <span>
              {status === "failed" ? `Refused (${error.code})` : "Connection trouble"}:{" "}
              {asSentence(error.message)}
            </span>
            {status !== "open" && (
              <button type="button" className="link" onClick={conversation.reconnect}>
                Try again
              </button>
            )}
          </p>
        )}
        <Remembered thread={thread} pending={pending} />
        <Composer
          ref={input}
          placeholder={
            awaited.length > answers.length ? "Sending denies the call" : "Ask about an order"
          }
          onSend={send}
          onStop={isRunning ? conversation.stop : undefined}
        />
        <footer className="muted">
          <span role="status" className="connection" data-status={status}>
            {STATUS_LABELS[status]}
          </span>
          <span>Scripted model, demo accounts</span>
        </footer>
      </div>
    </main>
  );
}

function Earlier({ load }: { load: () => Promise<void> }): ReactElement {
  const [problem, setProblem] = useState("");
  function show(): void {
    setProblem("");
    load().catch((error: Error) => setProblem(error.message));
  }
  return (
    <p className="earlier">
      <button type="button" className="link" onClick={show}>
        Show earlier messages
      </button>
      <span role="alert" className="problem">
        {problem}
      </span>
    </p>
  );
}
