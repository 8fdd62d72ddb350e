import type { RunErrorCode } from "./frames.ts";
import { isJsonObject, type Json, type JsonObject } from "./json.ts";

/** The `output` of a released call whose run ended first. A late result takes its place. */
export const OUTCOME_UNKNOWN = "the run ended before this call's result was known; it may have run";

export interface TextMessage {
  role: "user" | "assistant";
  runId: string;
  iteration: number;
  text: string;
}

export interface ToolMessage {
  role: "tool";
  runId: string;
  iteration: number;
  tool: string;
  toolCallId: string;
  input: Json;
  /** Absent while the call is open. A denial is `{authorized: false, reason}`. */
  output?: Json;
  isError?: boolean;
  /** `output` is only the start of the output's JSON text. */
  truncated?: true;
  /** Set if a delegate made the call, as on its frames. */
  agent?: string;
  rootRunId?: string;
  /** A person changed the arguments. `input` is what ran. */
  edited?: true;
  /** Set if a person was asked. */
  authorizationId?: string;
  /**
   * Its run went on without the answer, and this is what has become of it. A denial replaces its
   * pending `output`. Once `released`, its result is on a later message with this `authorizationId`.
   */
  deferred?: DeferredState;
}

/** Where a deferred call stands. An `approved` one waits to be claimed, and can still be denied. */
export type DeferredState = "pending" | "approved" | "released" | "denied";

export type TranscriptMessage = TextMessage | ToolMessage;

export interface TranscriptRun {
  runId: string;
  kind: "relayed" | "attached" | "child";
  /** It was opened to claim a deferred call, and no message started it. */
  resumed?: true;
  /** As of the page's `seq`. */
  state: "open" | "done" | "stopped" | "failed";
  error?: { code: RunErrorCode; message: string };
  /** Connect with this as `after` to be sent the run's frames again. */
  after: number;
}

/** A message that waits for the run under way to end. */
export interface QueuedMessage {
  /** Its client's own id for it, or else a random one. */
  id: string;
  /** The run that it will start. */
  runId: string;
  text: string;
  /** `text` is only the start of the message. */
  truncated?: true;
  /** It will start no run. It is listed until another message does. */
  dropped?: true;
}

export interface Transcript {
  messages: TranscriptMessage[];
  /** The runs that this page has anything of, oldest first. */
  runs: TranscriptRun[];
  /** The last frame that `messages` reflects: connect with `after=<seq>` to carry on from it. */
  seq: number;
  /** Set if there are older messages: pass it as `before` to read them. */
  earlier?: number;
  /** Oldest first. Absent if there are none. */
  queued?: QueuedMessage[];
}

/** Marks the `toolCallId` of a delegate's call in a client's history. It was not the model's own. */
export const DELEGATE_CALL_PREFIX = "countersign-delegate:";

/** Only a client that keeps its own history can use the backend's own chunks. */
export function hasHistory(clientBody: JsonObject | undefined): boolean {
  return Array.isArray(clientBody?.messages);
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

export interface ThreadSummary {
  threadId: string;
  /** The start of its first message. Null if the gateway has carried none, as in attached runs. */
  title: string | null;
  /** When a message or an attached run last began there. */
  updatedAt: string;
}

export interface ThreadPage {
  threads: ThreadSummary[];
  next: string | null;
}
