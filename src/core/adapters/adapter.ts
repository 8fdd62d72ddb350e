import type { JsonObject } from "../protocol/json.ts";
import type { TranscriptMessage } from "../protocol/transcript.ts";
import type { BackendEvent } from "../runs/streamed.ts";

export interface Prompt {
  threadId: string;
  message: string;
  /** The conversation so far, ending with `message`. */
  messages: TranscriptMessage[];
  /**
   * The body that a standard client sent, unchecked: extra fields, and perhaps its own history as
   * `messages`. An adapter forwards it with its own ids and without any approval state,
   * and closes the calls that it left open (see `outcomeFinder`).
   */
  clientBody?: JsonObject;
}

/** Reads one reply. It throws a `CountersignError` on data that the protocol does not allow. */
export interface ReplyReader {
  /** Takes the `data` of one server-sent event. */
  read(data: string): BackendEvent[];
  /** Whether the stream may end here without having broken off. */
  isComplete(): boolean;
}

/** One backend protocol. */
export interface StreamAdapter {
  requestBody(prompt: Prompt): object;
  /** `verbatim`: a standard client reads this reply, so it wants the protocol's other events too. */
  replyReader(verbatim: boolean, prompt: Prompt): ReplyReader;
}
