import type { UIMessage } from "@ai-sdk/react";
import type { UseChatHelpers } from "countersign/react";
import type { ReactElement } from "react";

interface PartProps {
  part: UIMessage["parts"][number];
  respond: UseChatHelpers["addToolApprovalResponse"];
}

/** Nothing here is Countersign's: these are the AI SDK's own parts and approval states. */
export function Part({ part, respond }: PartProps): ReactElement | null {
  if (part.type === "text") return <p>{part.text}</p>;
  if (part.type === "reasoning") return <blockquote>{part.text}</blockquote>;
  if (!("toolCallId" in part)) return null;
  return (
    <fieldset>
      <legend>{`${part.type}: ${part.state}`}</legend>
      <pre>{JSON.stringify(part.input, null, 2)}</pre>
      {part.state === "output-error" && <p>{part.errorText}</p>}
      {part.state === "approval-requested" && (
        <>
          <button type="button" onClick={() => respond({ id: part.approval.id, approved: true })}>
            Allow
          </button>
          <button type="button" onClick={() => respond({ id: part.approval.id, approved: false })}>
            Deny
          </button>
        </>
      )}
    </fieldset>
  );
}
