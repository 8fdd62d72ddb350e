import { byteLength, isJsonObject, type Json } from "../protocol/json.ts";

/** A backend's request, less its oldest turns. It is the same object if nothing is left out. */
export function withinHistoryLimit(body: object, limit: number | undefined): object {
  if (limit === undefined || !("messages" in body) || !Array.isArray(body.messages)) return body;
  const messages = latestTurns(body.messages, limit);
  return messages === body.messages ? body : { ...body, messages };
}

/**
 * The latest turns whose JSON fits `limit` bytes. In every protocol a turn starts at a message whose
 * role is `user`. The newest turn stays whatever its size, and so do the instructions before the first.
 */
function latestTurns(messages: Json[], limit: number): Json[] {
  const roleAt = (index: number): unknown => isJsonObject(messages[index]) && messages[index].role;
  let instructions = 0;
  while (roleAt(instructions) === "system" || roleAt(instructions) === "developer") instructions++;

  const kept = messages.slice(0, instructions);
  let bytes = kept.reduce<number>((sum, message) => sum + sizeOf(message), 1);
  let start: number | undefined;
  for (let index = messages.length - 1; index >= instructions; index--) {
    bytes += sizeOf(messages[index]);
    if (bytes > limit && start !== undefined) return kept.concat(messages.slice(start));
    if (roleAt(index) === "user") start = index;
  }
  return messages;
}

/** With the comma or bracket after it. */
function sizeOf(message: Json | undefined): number {
  return byteLength(JSON.stringify(message)) + 1;
}
