import { type ReactNode, useState } from "react";
import type { CountersignError } from "../../../core/protocol/errors.ts";
import { LIMITS } from "../../../core/protocol/limits.ts";
import {
  KNOWN_OUTCOMES,
  type KnownOutcome,
  type UnknownCall,
} from "../../../core/protocol/outcomes.ts";
import { asSentence } from "../../../core/protocol/wording.ts";
import { useApi, useSession } from "../../session.ts";
import { isUnconfirmed } from "../../ui/answer-form.tsx";
import { ExactText } from "../../ui/exact-text.tsx";
import { ErrorNotice } from "../../ui/notice.tsx";
import { Arguments } from "../../ui/request-details.tsx";
import { formatMinute } from "./format.ts";

const SHOWN = 20;

const OUTCOMES: Record<KnownOutcome, string> = {
  succeeded: "It succeeded",
  failed: "It failed",
  not_run: "It did not run",
};

/** The writes whose result never came, whatever the period. It shows nothing while there are none. */
export function UnknownCalls(): ReactNode {
  const path = `${useSession().tenantPath}/calls?state=unknown&limit=${SHOWN}`;
  const { data, error, mutate } = useApi<{ calls: UnknownCall[]; next: string | null }>(path);
  if (error) return <ErrorNotice error={error} retry={mutate} />;
  if (!data?.calls.length) return null;
  return (
    <section className="card stack unknown-calls" aria-labelledby="unknown-calls">
      <h2 id="unknown-calls">Calls with an unknown outcome</h2>
      <p className="muted">
        Each was released, and its result never came. Look for its id in the system that it acts on,
        and record what you find.{data.next && ` These are the oldest ${SHOWN}.`}
      </p>
      {data.calls.map((call) => (
        <UnknownCallForm key={call.callId} call={call} onSettled={mutate} />
      ))}
    </section>
  );
}

function UnknownCallForm(props: { call: UnknownCall; onSettled(): Promise<unknown> }): ReactNode {
  const { callId, tool, principalId, since, input } = props.call;
  const { api, me, tenantPath } = useSession();
  const [outcome, setOutcome] = useState("");
  const [note, setNote] = useState("");
  const [isSending, setIsSending] = useState(false);
  const [problem, setProblem] = useState("");

  async function record(event: { preventDefault(): void }): Promise<void> {
    event.preventDefault();
    if (isSending) return;
    setIsSending(true);
    setProblem("");
    try {
      const body = { outcome, note: note.trim() || undefined };
      await api.send("POST", `${tenantPath}/calls/${encodeURIComponent(callId)}/outcome`, { body });
      await props.onSettled();
    } catch (error) {
      const lead = isUnconfirmed(error) ? "Could not confirm that it was recorded" : "Not recorded";
      setProblem(asSentence(`${lead}: ${(error as CountersignError).message}`));
    }
    setIsSending(false);
  }

  return (
    <form className="stack" aria-label={`${tool}, ${callId}`} onSubmit={record}>
      <p>
        <strong>
          <ExactText text={tool} />
        </strong>{" "}
        for <ExactText text={principalId} />, unknown since{" "}
        <time dateTime={since}>{formatMinute(since)}</time>
        <br />
        <code className="muted">
          <ExactText text={callId} />
        </code>
      </p>
      {input && <Arguments value={input} />}
      {me.may.writePolicy && (
        <div className="row">
          <select
            aria-label="Outcome"
            required
            value={outcome}
            onChange={(e) => setOutcome(e.target.value)}
          >
            <option value="">What happened?</option>
            {KNOWN_OUTCOMES.map((it) => (
              <option key={it} value={it}>
                {OUTCOMES[it]}
              </option>
            ))}
          </select>
          <input
            aria-label="Note for the audit log"
            placeholder="Note (optional)"
            maxLength={LIMITS.noteLength}
            value={note}
            onChange={(e) => setNote(e.target.value)}
          />
          <button type="submit" aria-disabled={isSending}>
            Record
          </button>
        </div>
      )}
      {problem && (
        <p role="alert" className="problem">
          {problem}
        </p>
      )}
    </form>
  );
}
