/** What a conversation keeps of each reply, in order to find it in the histories of later requests. */
import type { Json, JsonObject } from "../protocol/json.ts";

export interface ReleasedCall {
  /** The digest of its id, tool and released input. */
  key: string;
  id: string;
  attempt: string;
  /** The fields to remove from its result. */
  redact: string[];
  /** Set if a person changed its input. */
  edit?: Json;
}

/** What the provider must be shown in place of the program's copy of a reply. */
export interface Rewrite {
  /** Every round as the provider gave it, with the results of all but the last. */
  items: JsonObject[];
  /** What the gateway put after those, which the provider has not been sent yet. */
  unsent: JsonObject[];
  /** For each call of the last round: its refusal, or null if the program has it. */
  results: (JsonObject | null)[];
  lastReplyId: string;
}

/** How the history that the provider keeps ends, after a reply. */
export interface KeptEnd {
  /** A result for each call that the next request may leave without one. */
  owed: JsonObject[];
  /** The ids of the results that came with the reply's request, which a retry would repeat. */
  answered: string[];
}

export interface StoredReply {
  /** `turns.ts` makes them. */
  keys: string[];
  calls: ReleasedCall[];
  /** A `Rewrite` as JSON text. Absent if the program got the reply as the provider gave it. */
  rewrite?: string;
  keptEnd?: KeptEnd;
}

export interface RecalledReply extends StoredReply {
  seq: number;
  /** Some result of its calls has yet to be reported. */
  isAwaited: boolean;
}

export interface ReportedResult {
  /** The reply that had the call. */
  seq: number;
  attempt: string;
  output: Json;
  isError: boolean;
}
