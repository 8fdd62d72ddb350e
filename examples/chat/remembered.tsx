import type { PendingQuestion } from "countersign/client";
import { type ReactElement, useEffect, useState } from "react";
import useSWR from "swr";
import { createApi } from "../../src/console/api.ts";
import { ExactText } from "../../src/console/ui/exact-text.tsx";
import type { Grant } from "../../src/core/protocol/approvals.ts";
import type { CountersignError } from "../../src/core/protocol/errors.ts";
import { asSentence } from "../../src/core/protocol/wording.ts";
import { signIn } from "./demo.ts";

export interface Thread {
  issuer: string;
  account: string;
  agent: string;
  threadId: string;
}

interface RememberedProps {
  thread: Thread;
  /** When they change, an answer may have been remembered. */
  pending: readonly PendingQuestion[];
}

const OTHER_TABS = new BroadcastChannel("remembered answers");

/** The answers that stand in for the person in this conversation, each with a way to end it. */
export function Remembered({ thread, pending }: RememberedProps): ReactElement {
  const [problem, setProblem] = useState("");
  const { data, mutate } = useSWR(
    [thread, pending.map(({ authorizationId, approvedBy }) => [authorizationId, approvedBy])],
    () => callGrants<{ grants: Grant[] }>(thread, "GET"),
    { keepPreviousData: true, dedupingInterval: 0, refreshInterval: 15_000 },
  );
  const grants = data?.grants ?? [];

  useEffect(() => {
    const refresh = (): void => void mutate();
    OTHER_TABS.addEventListener("message", refresh);
    return () => OTHER_TABS.removeEventListener("message", refresh);
  }, [mutate]);

  function forget({ id }: Grant): void {
    setProblem("");
    callGrants(thread, "DELETE", `/${id}`)
      // One that is not found has been forgotten already, or has expired.
      .catch(({ code, message }: CountersignError) => code === "not_found" || setProblem(message))
      .finally(() => {
        OTHER_TABS.postMessage(null);
        return mutate();
      });
  }

  return (
    <>
      {grants.length > 0 && (
        <ul className="remembered" aria-label="Remembered answers">
          {grants.map((grant) => (
            <li key={grant.id}>
              <span>
                Until {TIME.format(new Date(grant.expiresAt))}, your yes covers calls like{" "}
                <code>
                  <ExactText text={`${grant.tool} ${JSON.stringify(grant.approved)}`} />
                </code>
              </span>
              <button type="button" className="link" onClick={() => forget(grant)}>
                Forget
              </button>
            </li>
          ))}
        </ul>
      )}
      {problem && (
        <p role="alert" className="banner">
          Could not forget it: {asSentence(problem)}
        </p>
      )}
    </>
  );
}

const TIME = new Intl.DateTimeFormat(undefined, {
  weekday: "short",
  hour: "numeric",
  minute: "2-digit",
});

async function callGrants<Body>(thread: Thread, method: string, path = ""): Promise<Body> {
  const { issuer, account, agent, threadId } = thread;
  const api = createApi(await signIn(issuer, account));
  return api.send(method, `/v1/agents/${agent}/grants${path}?${new URLSearchParams({ threadId })}`);
}
