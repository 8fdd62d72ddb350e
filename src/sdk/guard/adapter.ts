import { type CountersignError, misconfigured } from "../../core/protocol/errors.ts";
import { isJsonObject, type JsonObject } from "../../core/protocol/json.ts";
import { type Edited, OutputWithheldError } from "./tool-io.ts";

const MEDIA: readonly unknown[] = ["image", "image_url", "audio", "video", "file"];

function isText(part: JsonObject): boolean {
  return part.type === "text" && typeof part.text === "string";
}

/** An output's parts, if a framework would send it as text and media rather than as data. */
function partsOf(output: unknown): JsonObject[] | undefined {
  const parts: unknown[] = Array.isArray(output) ? output : [output];
  if (!parts.every((part): part is JsonObject => isJsonObject(part) && "type" in part)) {
    return undefined;
  }
  return parts.some((part) => isText(part) || MEDIA.includes(part.type)) ? parts : undefined;
}

/** A policy's paths name what is inside a text part, and can name nothing inside an image. */
export function redactable(output: unknown): unknown {
  const parts = partsOf(output);
  if (!parts) return output;
  if (!parts.every(isText)) throw new OutputWithheldError({ toolFailed: false });
  const texts = parts.map((part) => part.text);
  return texts.length === 1 ? texts[0] : texts;
}

/** Reports the edit in a first part and keeps the others, since JSON would lose an image. */
export function showEdit(result: Edited<unknown>): Edited<unknown> | JsonObject[] {
  const { output, ...edit } = result;
  const parts = partsOf(output);
  return parts ? [{ type: "text", text: JSON.stringify(edit) }, ...parts] : result;
}

/**
 * The gateway's id for the call that a guarded tool is executing. Use it as an idempotency key.
 * Pass what the framework gives the tool: the AI SDK's `options`, LangChain's `config` or the OpenAI
 * Agents SDK's `details`.
 */
export function callIdOf(options: object | undefined): string {
  if (options && "callId" in options && typeof options.callId === "string") return options.callId;
  throw misconfigured("this call has no callId, since its tool was not wrapped by guard()");
}

/** Passing such a tool through would let it run whatever the policy says. */
export function unguardable(tool: string, why: string): CountersignError {
  return misconfigured(`"${tool}" cannot be guarded: ${why}`);
}

const GUARDED = Symbol.for("countersign.guarded");

/** Spread it into each tool that `guard` returns. A copy of that tool keeps it. */
export const GUARDED_MARK = { [GUARDED]: true };

export function isGuarded(tool: object): boolean {
  return GUARDED in tool;
}

/** A copy that keeps the class, and the symbols under which frameworks mark their tools. */
export function copyWith<Tool extends object>(tool: Tool, changes: object): Tool {
  return Object.create(Object.getPrototypeOf(tool), {
    ...Object.getOwnPropertyDescriptors(tool),
    ...Object.getOwnPropertyDescriptors(changes),
  });
}
