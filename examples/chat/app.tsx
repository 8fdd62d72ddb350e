import { type Conversation, openConversation } from "countersign/client";
import { type ReactElement, useEffect, useState } from "react";
import { SignedInAs } from "../../src/console/ui/approval-card.tsx";
import { Chat } from "./chat.tsx";
import { type Demo, signIn } from "./demo.ts";
import { addressOf } from "./threads.tsx";

export function App({ demo }: { demo: Demo }): ReactElement {
  const { issuer, agent, accounts } = demo;
  // Kept in the address, so that a reload or a second tab finds the same conversation.
  const [start] = useState(() => new URLSearchParams(location.hash.slice(1)));
  const [threadId, setThreadId] = useState(() => start.get("thread") || crypto.randomUUID());
  const [account, setAccount] = useState(
    () => (accounts.find(({ id }) => id === start.get("account")) ?? accounts[0]).id,
  );
  const [conversation, setConversation] = useState<Conversation>();

  useEffect(() => {
    history.replaceState(null, "", addressOf({ account, threadId }));
    const token = (): Promise<string> => signIn(issuer, account);
    const opened = openConversation({ url: location.origin, agent, threadId, token });
    setConversation(opened);
    return opened.close;
  }, [issuer, agent, account, threadId]);

  function startNew(): void {
    const fresh = crypto.randomUUID();
    history.pushState(null, "", addressOf({ account, threadId: fresh }));
    setThreadId(fresh);
  }

  return (
    <div className="app">
      <header className="top">
        <h1>Countersign</h1>
        <a href="/console/" target="_blank" rel="noopener">
          Console
        </a>
        <label>
          <span className="muted">Account</span>
          <select
            aria-label="Account"
            value={account}
            onChange={(event) => setAccount(event.target.value)}
          >
            {accounts.map(({ id, label }) => (
              <option key={id} value={id}>
                {label}
              </option>
            ))}
          </select>
        </label>
        <button type="button" aria-label="New conversation" onClick={startNew}>
          New <span>conversation</span>
        </button>
      </header>
      <SignedInAs value={account}>
        {conversation && (
          <Chat
            key={`${account} ${threadId}`}
            conversation={conversation}
            thread={{ issuer, account, agent, threadId }}
          />
        )}
      </SignedInAs>
    </div>
  );
}
