import { type KeyboardEvent, type ReactElement, type Ref, useState } from "react";
import { asSentence } from "../../src/core/protocol/wording.ts";

interface ComposerProps {
  ref: Ref<HTMLTextAreaElement>;
  placeholder: string;
  onSend(text: string): void;
  /** Given while there is a run to stop. */
  onStop: (() => void) | undefined;
}

export function Composer({ ref, placeholder, onSend, onStop }: ComposerProps): ReactElement {
  const [text, setText] = useState("");
  const [problem, setProblem] = useState("");
  const isBlank = text.trim() === "";

  function submit(event: { preventDefault(): void }): void {
    event.preventDefault();
    if (isBlank) return;
    try {
      onSend(text);
      setText("");
      setProblem("");
    } catch (error) {
      setProblem((error as Error).message);
    }
  }

  function onKeyDown(event: KeyboardEvent): void {
    if (event.key === "Enter" && !event.shiftKey && !event.nativeEvent.isComposing) submit(event);
  }

  return (
    <>
      {problem && (
        <p role="alert" className="problem">
          Not sent: {asSentence(problem)}
        </p>
      )}
      <form className="composer" onSubmit={submit}>
        <textarea
          ref={ref}
          aria-label="Message"
          placeholder={placeholder}
          rows={1}
          value={text}
          onChange={(event) => setText(event.target.value)}
          onKeyDown={onKeyDown}
        />
        {onStop && isBlank ? (
          // It takes the place of Send, and so gets the second half of a double click.
          <button key="stop" type="button" onClick={({ detail }) => detail < 2 && onStop()}>
            Stop
          </button>
        ) : (
          <button key="send" type="submit" className="primary" disabled={isBlank}>
            Send
          </button>
        )}
      </form>
    </>
  );
}
