import type { CallPart, Conversation, OutgoingAnswer } from "countersign/client";
import { type ReactElement, useState } from "react";
import { ExactText } from "../../src/console/ui/exact-text.tsx";
import { Arguments } from "../../src/console/ui/request-details.tsx";
import { describeDenial } from "../../src/core/protocol/wording.ts";

interface CallProps {
  call: CallPart;
  isRunning: boolean;
}

/** A call that waits for nobody: one quiet line, which opens to its arguments and result. */
export function CallView({ call, isRunning }: CallProps): ReactElement {
  const { tool, input, verdict, deferred } = call;
  // A deferred call's own result only tells the model to wait.
  const result = deferred ? undefined : call.result;
  const isDenied = verdict?.allowed === false;
  const tone =
    isDenied || result?.isError ? "bad" : verdict && (result || isRunning) ? "good" : "quiet";
  return (
    <details
      className="call"
      data-tone={tone}
      open={call.authorizationId !== undefined && deferred !== "released"}
    >
      <summary>
        <code>
          <ExactText text={tool} />
        </code>{" "}
        <span className="outcome">{describe(call, isRunning)}</span>
        {isDenied && <bdi className="reason">{describeDenial(verdict)}</bdi>}
      </summary>
      <Arguments value={input} />
      {result && !isDenied && (
        <details className="result" open={result.isError || !call.authorizationId}>
          <summary>Result{result.truncated && " (only its start was kept)"}</summary>
          <Arguments value={result.output} />
        </details>
      )}
    </details>
  );
}

const DEFERRED = {
  pending: "Waiting for approval",
  approved: "Approved, waiting to run",
  released: "Allowed later, see below",
  denied: "Denied",
};

function describe({ verdict, result, edited, deferred }: CallPart, isRunning: boolean): string {
  if (deferred) return DEFERRED[deferred];
  if (verdict?.allowed === false) return "Denied";
  const ending = result?.isError ? "ended in an error" : "done";
  const progress = result ? ending : isRunning ? "in progress…" : "no result: it may have run";
  return verdict ? `Allowed${edited ? " as edited" : ""}, ${progress}` : progress;
}

interface WithdrawProps {
  authorizationId: string;
  answers: readonly OutgoingAnswer[];
  conversation: Conversation;
}

/** For a deferred call that is approved, and has not been claimed yet. */
export function Withdraw({ authorizationId, answers, conversation }: WithdrawProps): ReactElement {
  const [problem, setProblem] = useState("");
  const isSending = answers.some((it) => it.authorizationId === authorizationId);
  function withdraw(): void {
    if (isSending) return;
    setProblem("");
    conversation
      .answer(authorizationId, { allow: false })
      .catch((error: Error) => setProblem(error.message));
  }
  return (
    <p className="muted delivery">
      {isSending
        ? "Withdrawing. It may run until the gateway confirms."
        : "It runs when the agent’s backend is reached."}{" "}
      <button type="button" className="link" aria-disabled={isSending} onClick={withdraw}>
        Withdraw
      </button>{" "}
      <span role="alert" className="problem">
        {problem}
      </span>
    </p>
  );
}
