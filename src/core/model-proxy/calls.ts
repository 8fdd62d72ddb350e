/** A model's calls on their way to the pipeline, and back. */
import { type Denial, PENDING_RESULT_TO_RETRY, toDenialResult } from "../protocol/decision.ts";
import { toErrorBody } from "../protocol/errors.ts";
import {
  countValues,
  isJsonObject,
  isSameJson,
  type Json,
  measure,
  parseJson,
} from "../protocol/json.ts";
import { LIMITS } from "../protocol/limits.ts";
import { idSchema, parseWith, toolCallIdSchema } from "../protocol/parse.ts";
import { fieldsToRedact } from "../protocol/redact.ts";
import type { CallReply } from "../protocol/runs.ts";
import { abridge } from "../protocol/text.ts";
import { checkToolInput } from "../protocol/tool-input.ts";
import type { ModelCall } from "./apis/api.ts";

const ARGUMENTS = "the text of this call's arguments";

export interface ReadCall {
  tool: string;
  toolCallId: string;
  input: Json;
  /** Why it cannot run, whatever the policy says. It is still submitted, for its audit event. */
  obstacle?: Denial;
}

export function readInput(call: ModelCall, isCutOff = false): ReadCall {
  const names = {
    tool: abridge(call.tool.toWellFormed(), LIMITS.idLength) || "?",
    toolCallId: abridge(call.id.toWellFormed(), LIMITS.toolCallIdLength),
  };
  const refuse = (reason: string): ReadCall => ({
    ...names,
    input: null,
    obstacle: { code: "invalid_input", reason },
  });
  if (call.kind === "unknown")
    return refuse("the model proxy does not know this kind of tool call");
  if (isCutOff) return refuse("the reply was cut off, so this call may be incomplete");
  try {
    parseWith(idSchema, call.tool, "the tool's name");
    parseWith(toolCallIdSchema, call.id, "the call's id");
    const input =
      call.kind === "free-form" ? { input: call.text } : parseJson(call.text || "{}", ARGUMENTS);
    if (!isJsonObject(input)) return refuse(`${ARGUMENTS} is not a JSON object`);
    checkToolInput(input);
    return { ...names, input };
  } catch (error) {
    return refuse(toErrorBody(error).message);
  }
}

/** How a call of a reply ended. */
export type CallOutcome = { call: ModelCall } & (
  | { is: "released"; attempt: string; text: string; redact: string[]; edit?: Json }
  /** `result` is what the model is told. */
  | { is: "refused"; result: string }
);

export function outcomeOf(
  call: ModelCall,
  { input: written, attempt }: { input: Json; attempt: string },
  reply: Exclude<CallReply, { status: "parked" }>,
): CallOutcome {
  const refused = (result: Json): CallOutcome => ({
    call,
    is: "refused",
    result: JSON.stringify(result),
  });
  if (reply.status === "deferred") return refused(PENDING_RESULT_TO_RETRY);
  if (reply.status === "denied") return refused(toDenialResult(reply));

  const { input, obligations } = reply;
  const isEdited = !isSameJson(input, written);
  const text = textOf(call, input, isEdited);
  if (text === undefined) {
    return refused(toDenialResult({ reason: "the edited arguments do not have this tool's form" }));
  }
  const redact = fieldsToRedact(obligations);
  return { call, is: "released", attempt, text, redact, ...(isEdited && { edit: input }) };
}

function textOf({ kind, text }: ModelCall, input: Json, isEdited: boolean): string | undefined {
  if (!isJsonObject(input)) return undefined;
  if (kind === "free-form") return typeof input.input === "string" ? input.input : undefined;
  // Parsers disagree on a key that is written twice, so such a text is written anew.
  const hasRepeats = countValues(text, ARGUMENTS) > measure(input).values;
  return isEdited || hasRepeats ? JSON.stringify(input) : text;
}
