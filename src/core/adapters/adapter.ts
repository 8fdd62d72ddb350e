import * as z from "zod";
import { isJsonObject, type Json, type JsonObject, parseJson } from "../protocol/json.ts";
import { parseWith } from "../protocol/parse.ts";
import type { ApprovedCall } from "../protocol/runs.ts";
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
  /** Set if the gateway started the run, so that the backend executes these. There is no `message`. */
  resume?: { runId: string; calls: ApprovedCall[] };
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

const WHAT = "an event of the backend's stream";
const typedEvent = z.looseObject({ type: z.string() });

/** A field that came out of `JSON.parse`. Absent reads as null. */
export const jsonField = z
  .custom<Json>()
  .optional()
  .transform((value) => value ?? null);

/** Parses events by their `type`. One of a type that is not listed reads as undefined. */
export function eventParser<
  const Options extends readonly [z.ZodObject<{ type: z.ZodLiteral<string> }>, ...z.ZodObject[]],
>(options: Options): (data: string) => z.output<Options[number]> | undefined {
  const schemas = new Map<unknown, z.ZodType>(
    options.map((schema) => [schema.shape.type.value, schema]),
  );
  return (data) => {
    const event = parseJson(data, WHAT, "quote");
    const schema = isJsonObject(event) ? schemas.get(event.type) : undefined;
    if (!schema) parseWith(typedEvent, event, WHAT);
    return schema && (parseWith(schema, event, WHAT) as z.output<Options[number]>);
  };
}
