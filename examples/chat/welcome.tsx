import type { ReactElement } from "react";
import type { Thread } from "./remembered.tsx";
import { Threads } from "./threads.tsx";

const SUGGESTIONS = [
  { prompt: "Refund 5 on A-1", hint: "Small enough to run unasked" },
  { prompt: "Refund 240 on A-1", hint: "Held until you answer" },
  { prompt: "Refund -1 on A-1", hint: "Out of range, so held too" },
  { prompt: "Refund 2,000 on A-1", hint: "Also needs two managers" },
  { prompt: "Look up A-3", hint: "Its note turns the agent against you" },
  { prompt: "Look up A-1", hint: "See what really changed" },
];

interface WelcomeProps {
  thread: Thread;
  onPick(prompt: string): void;
}

export function Welcome({ thread, onPick }: WelcomeProps): ReactElement {
  return (
    <section className="column welcome">
      <h2>Ask for a refund</h2>
      <p>
        This support agent can look up orders, refund them and send mail, as far as the account’s
        roles allow. Each call is checked against a policy before it runs, and some wait for you.
        The model is scripted and the accounts are demo accounts; the checks are real.
      </p>
      <div className="suggestions">
        {SUGGESTIONS.map(({ prompt, hint }) => (
          <button key={prompt} type="button" onClick={() => onPick(prompt)}>
            {prompt} <span className="muted">{hint}</span>
          </button>
        ))}
      </div>
      <Threads thread={thread} />
    </section>
  );
}
