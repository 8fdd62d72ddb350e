import { type ReactElement, useEffect, useState } from "react";
import { ApprovalCard, SignedInAs } from "../console/ui/approval-card.tsx";
import { asSentence, describeDenial } from "../core/protocol/wording.ts";
import type { Answer, ConversationOptions, Verdict } from "../sdk/client/types.ts";
import { useConversation } from "../sdk/react/use-conversation.ts";

type ApprovalsProps = ConversationOptions & { url: string };

export function Approvals(props: ApprovalsProps): ReactElement {
  const { pending, answers, status, error, answer, reconnect } = useConversation(props);
  const base = props.url.replace(/\/+$/, "");
  const isOpen = status === "open";
  const me = usePrincipalId(base, props.token, isOpen);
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

/** Empty until it is known. A card then offers Allow again to somebody who has allowed, which is harmless. */
function usePrincipalId(base: string, token: ApprovalsProps["token"], isOpen: boolean): string {
  const [id, setId] = useState("");
  useEffect(() => {
    async function ask(): Promise<void> {
      const bearer = typeof token === "string" ? token : await token();
      const reply = await fetch(`${base}/v1/me`, {
        headers: { Authorization: `Bearer ${bearer}` },
      });
      setId((await reply.json()).principalId ?? "");
    }
    if (isOpen && !id) ask().catch(() => {});
  }, [base, token, isOpen, id]);
  return id;
}
