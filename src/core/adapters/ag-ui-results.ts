import * as z from "zod";
import { findInexact, isJsonObject, type Json, parseJson } from "../protocol/json.ts";
import { objectsIn } from "../protocol/transcript.ts";
import type { BackendEvent } from "../runs/streamed.ts";

/** Text, or a list of text and media parts. */
export const contentSchema = z.union([z.string(), z.array(z.custom<Json>())]);
export type Content = z.output<typeof contentSchema>;

/** How frameworks word a failure. Anything else counts as the output of a tool that ran. */
const FAILURE_OPENING =
  /^(?:\w*Error(?::| invoking tool)|An error occurred while |Tool '[^']*' not found)/;
const FAILURE_ENDINGS = ["Please fix your mistakes.", "Fix the errors and try again."];

/** AG-UI's result has no error flag, so whether it is an error is read from its content. */
export function toResultEvent(toolCallId: string, content: Content, failed: boolean): BackendEvent {
  const output = outputIn(content);
  return { type: "tool_result", toolCallId, output, isError: failed || readsAsFailure(output) };
}

function outputIn(content: Content): Json {
  if (typeof content !== "string") {
    const texts = objectsIn(content).filter(({ type }) => type === "text");
    if (texts.length < content.length) return content;
    return outputIn(texts.map(({ text }) => (typeof text === "string" ? text : "")).join(""));
  }
  const data = jsonIn(content);
  // Parsing would round a long number, and the next turn's history would then misquote it.
  return typeof data === "object" && !findInexact(data, "") ? data : content;
}

function readsAsFailure(output: Json): boolean {
  if (isJsonObject(output)) {
    const isBareError = Boolean(output.error) && Object.keys(output).length === 1;
    return isBareError || (output.authorized === false && typeof output.reason === "string");
  }
  if (typeof output !== "string") return false;
  return FAILURE_OPENING.test(output) || FAILURE_ENDINGS.some((end) => output.endsWith(end));
}

/** Models and tools write text that may or may not be JSON. Other text stays as it is. */
export function jsonIn(text: string): Json {
  try {
    return parseJson(text, "the text");
  } catch {
    return text;
  }
}
