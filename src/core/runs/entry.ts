import type { FrameBody, FramePosition, RunFrame } from "../protocol/frames.ts";
import { byteLength, type Json } from "../protocol/json.ts";
import { LIMITS } from "../protocol/limits.ts";
import { prefixOf } from "../protocol/text.ts";

/** What the transcript needs beyond the frames. */
export type NoteBody =
  | { type: "message"; text: string }
  | { type: "outcome"; output: Json; isError: boolean; truncated?: true }
  /** Stands in for the result of a released call until the real one is known. */
  | { type: "unreported"; output: string };

/**
 * One line of a conversation's log. Replays and the transcript are both read from it, so a client
 * and the model cannot be told different stories.
 */
export interface Entry extends FramePosition {
  body: FrameBody | NoteBody;
  /** Whether clients get it. */
  sent: boolean;
  /** The `seq` of the `tool_call` that it belongs to, since `toolCallId`s are reused. */
  callSeq?: number;
}

export function frameOf({ body, sent, callSeq: _, ...position }: Entry): RunFrame | undefined {
  // Only `emit` marks an entry as sent, and it takes nothing but frames.
  return sent ? { ...(body as FrameBody), ...position } : undefined;
}

/** The entry as it is stored: a very large output is cut, and marked as such. */
export function storedFormOf(entry: Entry): Entry {
  const { body } = entry;
  if (body.type !== "tool_result" && body.type !== "outcome") return entry;
  const text = JSON.stringify(body.output);
  if (byteLength(text) <= LIMITS.storedOutputBytes) return entry;
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(LIMITS.storedOutputBytes));
  return { ...entry, body: { ...body, output: prefixOf(text, read), truncated: true } };
}
