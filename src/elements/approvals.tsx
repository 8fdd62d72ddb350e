import { type ReactElement, useEffect, useReducer, useState } from "react";
import { ApprovalCard, SignedInAs } from "../console/ui/approval-card.tsx";
import { asSentence, describeDenial } from "../core/protocol/wording.ts";
import type { Answer, ConversationOptions, Verdict } from "../sdk/client/types.ts";
import { useConversation } from "../sdk/react/use-conversation.ts";

type ApprovalsProps = ConversationOptions & { url: string };

/** Connects afresh when the token turns out to be another user's, or for another tenant. */
export function Approvals(props: ApprovalsProps): ReactElement {
  const [key, restart] = useReducer((count: number) => count + 1, 0);
  return <Cards key={key} {...props} onOtherUser={restart} />;
}

function Cards({ onOtherUser, ...props }: ApprovalsProps & { onOtherUser(): void }): ReactElement {
  const { pending, answers, status, error, answer, reconnect } = useConversation(props);
  const base = props.url.replace(/\/+$/, "");
  const isOpen = status === "open";
  const { me, hasChanged } = useIdentity(base, props.token, isOpen);
  useEffect(() => {
    if (hasChanged) onOtherUser();
  }, [hasChanged, onOtherUser]);
  const [outcome, setOutcome] = useState("");

  async function answerAndTell(authorizationId: string, reply: Answer): Promise<Verdict> {
    const tool = pending.find((it) => it.authorizationId === authorizationId)?.tool;
    setOutcome("");
    const verdict = await answer(authorizationId, reply);
    if (!verdict.waiting) {
      const ending = verdict.allowed ? "was allowed" : `was denied: ${describeDenial(verdict)}`;
      setOutcome(asSentence(`${tool} ${ending}`));
    }
    return verdict;
  }

  return (
    <SignedInAs value={me}>
      {/* Focus rests here after an answer, so that the keyboard keeps its place when a card goes. */}
      <div className="approvals" tabIndex={-1}>
        {pending.map((request) => (
          <ApprovalCard
            key={request.authorizationId}
            {...{ request, answers }}
            conversation={{ answer: answerAndTell }}
            consoleUrl={`${base}/console/`}
          />
        ))}
      </div>
      <p role="status" className="muted" part="status">
        <span className="screen-reader-only">
          {pending.length > 0 && `Approval requests waiting: ${pending.length}. `}
        </span>
        {outcome}
      </p>
      {!isOpen && (status !== "connecting" || error) && (
        <p role="alert" className="problem" part="problem">
          {asSentence(`Approval requests may be out of date: ${error?.message ?? "reconnecting"}`)}{" "}
          <button type="button" className="link" onClick={reconnect}>
            Try again
          </button>
        </p>
      )}
    </SignedInAs>
  );
}

/**
 * Asks the gateway about each token, since only it knows which claim names the tenant.
 * `me` is empty until it is known. A card then offers Allow again to somebody who has allowed, which is harmless.
 */
function useIdentity(
  base: string,
  token: ApprovalsProps["token"],
  isOpen: boolean,
): { me: string; hasChanged: boolean } {
  const [known, setKnown] = useState({ me: "", tenantId: "", hasChanged: false });
  // `isOpen` repeats a request that failed while offline.
  useEffect(() => {
    async function ask(): Promise<void> {
      const bearer = typeof token === "string" ? token : await token();
      const reply = await fetch(`${base}/v1/me`, {
        headers: { Authorization: `Bearer ${bearer}` },
      });
      const { principalId: me, tenantId } = await reply.json();
      if (!me) return;
      setKnown((first) => {
        if (!first.me) return { me, tenantId, hasChanged: false };
        const isSame = first.me === me && first.tenantId === tenantId;
        return isSame ? first : { ...first, hasChanged: true };
      });
    }
    ask().catch(() => {});
  }, [base, token, isOpen]);
  return known;
}
