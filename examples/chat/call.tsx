import type { CallPart } from "countersign/client";
import type { ReactElement } from "react";
import { ExactText } from "../../src/console/ui/exact-text.tsx";
import { Arguments } from "../../src/console/ui/request-details.tsx";

interface CallProps {
  call: CallPart;
  isRunning: boolean;
}

/** A call that waits for nobody: one quiet line, which opens to its arguments and result. */
export function CallView({ call, isRunning }: CallProps): ReactElement {
  const { tool, input, verdict, result } = call;
  const isDenied = verdict?.allowed === false;
  const tone =
    isDenied || result?.isError ? "bad" : verdict && (result || isRunning) ? "good" : "quiet";
  return (
    <details className="call" data-tone={tone} open={call.authorizationId !== undefined}>
      <summary>
        <code>
          <ExactText text={tool} />
        </code>{" "}
        <span className="outcome">{describe(call, isRunning)}</span>
        {isDenied && <bdi className="reason">{verdict.reason}</bdi>}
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

function describe({ verdict, result, edited }: CallPart, isRunning: boolean): string {
  if (verdict?.allowed === false) return "Denied";
  const ending = result?.isError ? "ended in an error" : "done";
  const progress = result ? ending : isRunning ? "in progress…" : "no result: it may have run";
  return verdict ? `Allowed${edited ? " as edited" : ""}, ${progress}` : progress;
}
