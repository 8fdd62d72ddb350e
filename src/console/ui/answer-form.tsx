import { type MouseEvent, type ReactElement, useState } from "react";
import type { ApprovalRequestBody } from "../../core/protocol/frames.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import { asSentence } from "../../core/protocol/wording.ts";
import type { Answer } from "../../sdk/client/types.ts";
import { type Draft, DraftFields, draftOf, readEdit } from "./draft-fields.tsx";

/** What to offer one person. The gateway checks every answer for itself. */
export interface AnswerOptions {
  isOwn: boolean;
  hasAllowed: boolean;
  mayAllow: boolean;
  /** These two say what an allow of theirs may carry, also once they have given it. */
  mayEdit: boolean;
  mayRemember: boolean;
}

export function answerOptionsFor(
  request: ApprovalRequestBody,
  requester: string,
  reader: string,
): AnswerOptions {
  const isOwn = reader === requester;
  const hasAllowed = request.approvedBy?.includes(reader) ?? false;
  const mayAllow = !hasAllowed && (!isOwn || request.asksRequester !== false);
  return {
    isOwn,
    hasAllowed,
    mayAllow,
    mayEdit: (isOwn ? request.editable : request.editableByApprovers) === true,
    mayRemember: isOwn && request.rememberable === true,
  };
}

interface AnswerFormProps {
  request: ApprovalRequestBody;
  options: AnswerOptions;
  /** The request takes no more answers. The form stays, with its focus and its note. */
  isClosed?: boolean;
  /** Shown as an alert, for a page that follows up an unconfirmed answer itself. */
  warning?: string;
  onAnswer(reply: Answer): Promise<unknown>;
}

const DURATIONS = { "10m": "For 10 minutes", "1h": "For 1 hour", "24h": "For 24 hours" };

/** A request that failed in this way may still have been carried out. */
export function isUnconfirmed(error: unknown): error is Error {
  return (error as { code?: string }).code === "unavailable";
}

export function couldNotConfirm({ message }: Error): string {
  return asSentence(`Could not confirm your answer: ${message}`);
}

/** It never takes the focus: a key that was meant for something else must not answer. */
export function AnswerForm(props: AnswerFormProps): ReactElement {
  const { request, options, isClosed = false, warning, onAnswer } = props;
  const [note, setNote] = useState("");
  const [draft, setDraft] = useState<Draft>();
  const [remember, setRemember] = useState("");
  const [isSending, setIsSending] = useState(false);
  const [problem, setProblem] = useState("");
  // Not `disabled`, which would drop the focus.
  const isIdle = !isClosed && !isSending;
  const canAllow = isIdle && options.mayAllow;

  const alert = !isSending && (problem || warning);

  async function send(reply: () => Answer): Promise<void> {
    setIsSending(true);
    setProblem("");
    try {
      await onAnswer(reply());
    } catch (error) {
      setProblem(
        isUnconfirmed(error)
          ? couldNotConfirm(error)
          : asSentence(`Your answer was not taken: ${(error as Error).message}`),
      );
    }
    setIsSending(false);
  }

  function deny(event: { preventDefault(): void }): void {
    event.preventDefault();
    if (isIdle) void send(() => ({ allow: false, note: note.trim() || undefined }));
  }

  function allow(click: MouseEvent): void {
    // The second half of a double click may land on a button that has just come under the pointer.
    if (!canAllow || click.detail > 1) return;
    void send(() => ({
      allow: true,
      input: draft && readEdit(draft, request.input),
      remember: remember || undefined,
    }));
  }

  return (
    <div className="answer">
      {(options.mayEdit || options.mayRemember) && (
        <div className={options.mayAllow ? "options" : "options spent"}>
          {options.mayEdit && (
            <button
              type="button"
              className="link"
              aria-expanded={draft !== undefined}
              onClick={() => setDraft(draft ? undefined : draftOf(request.input))}
            >
              {draft ? "Discard the edit" : "Edit the arguments"}
            </button>
          )}
          {options.mayRemember && (
            <label>
              Remember
              <select value={remember} onChange={(event) => setRemember(event.target.value)}>
                <option value="">No, ask each time</option>
                {Object.entries(DURATIONS).map(([value, label]) => (
                  <option key={value} value={value}>
                    {label}
                  </option>
                ))}
              </select>
            </label>
          )}
        </div>
      )}
      {draft && options.mayAllow && <DraftFields draft={draft} onChange={setDraft} />}
      <form onSubmit={deny}>
        <input
          aria-label="Note for the agent, if you deny"
          placeholder="Note, if you deny (optional)"
          maxLength={LIMITS.noteLength}
          readOnly={isClosed}
          value={note}
          onChange={(event) => setNote(event.target.value)}
          onKeyDown={(event) => event.key === "Enter" && !note.trim() && event.preventDefault()}
        />
        <button type="submit" aria-disabled={!isIdle}>
          Deny
        </button>
        <button type="button" className="primary" aria-disabled={!canAllow} onClick={allow}>
          {draft && options.mayAllow ? "Allow as edited" : "Allow"}
        </button>
      </form>
      {alert ? (
        <p role="alert" className="problem">
          {alert}
        </p>
      ) : (
        <p className="muted hint">
          {isSending ? "Sending your answer…" : hintFor(options, draft, remember)}
        </p>
      )}
    </div>
  );
}

function hintFor(options: AnswerOptions, draft: Draft | undefined, remember: string): string {
  if (options.hasAllowed) return "You have allowed it. Until the others do, you can still deny it.";
  if (!options.mayAllow) return "Only others can allow it. You can still deny it.";
  const then = options.isOwn
    ? "The policy checks your edit afresh."
    : "Your edit voids the other approvals, and the requester is asked to agree.";
  const runs = draft
    ? `Values are JSON, so text goes in quotes. ${then}`
    : "It runs once, with exactly these arguments. No answer means no.";
  return remember
    ? `${runs} Similar calls in this conversation, as the policy defines them, will not ask you.`
    : runs;
}
