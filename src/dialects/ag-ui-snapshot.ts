import * as z from "zod";
import type { BackendEvent } from "../gate/streamed.ts";
import type { JsonObject } from "../protocol/json.ts";
import { idSchema, parseWith, toolCallIdSchema } from "../protocol/parse.ts";
import { lastUserText } from "../protocol/stock.ts";
import type { StreamedCalls } from "./ag-ui-calls.ts";
import { contentSchema } from "./ag-ui-results.ts";

const WHAT = "a message of the backend's snapshot";

const toolCall = z.object({
  id: toolCallIdSchema,
  function: z.object({ name: idSchema, arguments: z.string() }),
});
const assistantMessage = z.object({
  content: z.string().nullish(),
  toolCalls: z.array(toolCall).nullish(),
});
const toolMessage = z.object({
  toolCallId: toolCallIdSchema,
  content: contentSchema,
  error: z.string().nullish(),
});

/** A snapshot holds the whole thread. This is the part that the present run added to `sent`. */
export function addedTo(sent: JsonObject[], snapshot: JsonObject[]): JsonObject[] {
  const ids = new Set(sent.map(({ id }) => id));
  const lastSent = snapshot.findLastIndex(({ id }) => ids.has(id));
  if (snapshot.some(({ id }) => id === sent.at(-1)?.id)) return snapshot.slice(lastSent + 1);

  // The backend gave the message an id of its own, or else the snapshot is from before it came.
  const asked = snapshot.findLastIndex(({ role }) => role === "user");
  const isThisTurn =
    asked > lastSent && lastUserText(snapshot.slice(asked, asked + 1)) === lastUserText(sent);
  return isThisTurn ? snapshot.slice(asked + 1) : [];
}

/** The calls and results in `added` that no event has shown, and all of its text. */
export function catchUp(
  calls: StreamedCalls,
  added: JsonObject[],
): { events: BackendEvent[]; text: string } {
  const events: BackendEvent[] = [];
  const occurrences = new Map<string, number>();
  let text = "";
  for (const message of added) {
    if (message.role === "assistant") {
      const { content, toolCalls } = parseWith(assistantMessage, message, WHAT);
      if (!message.subagentRunId) text += content ?? "";
      for (const { id, function: called } of toolCalls ?? []) {
        const occurrence = (occurrences.get(id) ?? 0) + 1;
        occurrences.set(id, occurrence);
        if (occurrence <= calls.countsOf(id).calls) continue;
        calls.start(id, called.name);
        calls.append(id, called.arguments);
        events.push(...calls.end(id));
      }
    } else if (message.role === "tool") {
      const { toolCallId: id, content, error } = parseWith(toolMessage, message, WHAT);
      if ((occurrences.get(id) ?? 0) <= calls.countsOf(id).results) continue;
      events.push(...calls.answerFromSnapshot(id, content, Boolean(error)));
    }
  }
  return { events, text };
}
