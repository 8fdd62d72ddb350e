import type { UIMessage } from "@ai-sdk/react";
import { useChat } from "countersign/react";
import { type ReactElement, useEffect } from "react";
import { Part } from "./part.tsx";
import { Progress } from "./progress.tsx";
import { getToken } from "./session.ts";

interface ChatProps {
  url: string;
  id: string;
  saved: UIMessage[];
}

export function Chat({ url, id, saved }: ChatProps): ReactElement {
  const chat = useChat({
    id,
    messages: saved,
    gateway: { url, agent: "assistant", token: getToken },
  });
  const { messages, sendMessage, addToolApprovalResponse, stop, status, error } = chat;
  useEffect(() => sessionStorage.setItem("messages", JSON.stringify(messages)), [messages]);

  return (
    <>
      {messages.map((message) => (
        <article key={message.id}>
          <h4>{message.role}</h4>
          {message.parts.map((part, position) => (
            <Part key={position} part={part} respond={addToolApprovalResponse} />
          ))}
        </article>
      ))}
      <Progress {...chat} />
      {error && <p role="alert">{error.message}</p>}
      <form action={(form) => void sendMessage({ text: String(form.get("text")) })}>
        <input name="text" aria-label="Message" placeholder="Refund 240 on A-1" required />
        <button type="submit">Send</button>
        <button type="button" onClick={stop} disabled={status === "ready" || status === "error"}>
          Stop
        </button>
      </form>
    </>
  );
}
