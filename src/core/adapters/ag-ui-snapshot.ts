import * as z from "zod";
import type { Json, JsonObject } from "../protocol/json.ts";
import { asText } from "../protocol/json.ts";
import { idSchema, parseWith, toolCallIdSchema } from "../protocol/parse.ts";
import { lastUserText } from "../protocol/transcript.ts";
import type { BackendEvent } from "../runs/streamed.ts";
import type { StreamedCalls } from "./ag-ui-calls.ts";
import { contentSchema } from "./ag-ui-results.ts";

const WHAT = "a message of the backend's snapshot";
const KEPT = { ids: 256, length: 128 };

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

/** Enough to find where the messages that were sent end. It is held in memory for a whole turn. */
export interface SentMessages {
  lastIds: string[];
  lastUserText: string;
}

export function summarize(sent: JsonObject[]): SentMessages {
  return {
    lastIds: sent.slice(-KEPT.ids).map(({ id }) => fingerprint(id)),
    lastUserText: fingerprint(lastUserText(sent)),
  };
}

/** A slice keeps its whole string alive, and `JSON.stringify` makes a new one. */
function fingerprint(value: Json | undefined): string {
  const text = asText(value);
  return JSON.stringify([text.length, text.slice(0, KEPT.length), text.slice(-KEPT.length)]);
}

/** A snapshot holds the whole thread. This is the part that the present run added to `sent`. */
export function addedTo(sent: SentMessages, snapshot: JsonObject[]): JsonObject[] {
  const sentIds = new Set(sent.lastIds);
  const ids = snapshot.map(({ id }) => fingerprint(id));
  const lastSent = ids.findLastIndex((id) => sentIds.has(id));
  if (ids.some((id) => id === sent.lastIds.at(-1))) return snapshot.slice(lastSent + 1);

  // The backend gave the message an id of its own, or else the snapshot is from before it came.
  const asked = snapshot.findLastIndex(({ role }) => role === "user");
  const text = fingerprint(lastUserText(snapshot.slice(asked, asked + 1)));
  return asked > lastSent && text === sent.lastUserText ? snapshot.slice(asked + 1) : [];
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
