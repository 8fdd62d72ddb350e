/** What a stock chat client sends: its own history as `messages`, and any other fields. */
import { isJsonObject, type Json, type JsonObject } from "./json.ts";

/** Marks the `toolCallId` of a delegate's call in a client's history. It was not the model's own. */
export const DELEGATE_CALL_PREFIX = "countersign-delegate:";

/** Only a client that keeps its own history can use the backend's own chunks. */
export function hasHistory(stock: JsonObject | undefined): boolean {
  return Array.isArray(stock?.messages);
}

/** What the user last wrote, in `parts` or `content`. Empty if the history ends otherwise. */
export function lastUserText(messages: Json | undefined): string {
  const last = Array.isArray(messages) ? messages.at(-1) : undefined;
  if (!isJsonObject(last) || last.role !== "user") return "";
  const content = last.parts ?? last.content;
  if (typeof content === "string") return content;
  return objectsIn(content)
    .flatMap(({ type, text }) => (type === "text" && typeof text === "string" ? [text] : []))
    .join("\n");
}

export function objectsIn(list: Json | undefined): JsonObject[] {
  return Array.isArray(list) ? list.filter((item) => isJsonObject(item)) : [];
}
