import type { ReactElement } from "react";
import useSWR from "swr";
import { createApi } from "../../src/console/api.ts";
import { Time } from "../../src/console/ui/time.tsx";
import type { ThreadPage } from "../../src/core/protocol/transcript.ts";
import { signIn } from "./demo.ts";
import type { Thread } from "./remembered.tsx";

export function addressOf({ account, threadId }: Pick<Thread, "account" | "threadId">): string {
  return `#${new URLSearchParams({ account, thread: threadId })}`;
}

/** The account's latest conversations. */
export function Threads({ thread }: { thread: Thread }): ReactElement | null {
  const { issuer, account, agent } = thread;
  const { data, error } = useSWR(["threads", thread], async () =>
    createApi(await signIn(issuer, account)).get<ThreadPage>(`/v1/agents/${agent}/threads`),
  );
  if (error) return <p>Your earlier conversations could not be loaded.</p>;
  if (!data?.threads.length) return null;
  return (
    <nav className="threads" aria-labelledby="threads">
      <h3 id="threads">Earlier conversations</h3>
      <ul>
        {data.threads.map(({ threadId, title, updatedAt }) => (
          <li key={threadId}>
            <a href={addressOf({ account, threadId })}>
              <bdi>{title ?? threadId}</bdi>
            </a>
            <span className="muted">
              <Time at={updatedAt} />
            </span>
          </li>
        ))}
      </ul>
    </nav>
  );
}
