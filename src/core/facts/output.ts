/** Reads a tool's output as the value of a fact, the same way whichever enforcement point reported it. */
import {
  isJsonObject,
  isJsonText,
  type Json,
  type JsonObject,
  parseJson,
  stringOf,
} from "../protocol/json.ts";
import { LIMITS } from "../protocol/limits.ts";
import { TOO_LARGE_TO_READ, UNREPORTABLE } from "../protocol/outcomes.ts";
import { isMcpPart, isMcpResult, MCP_WRAPPER, WITHHELD } from "../protocol/redact.ts";

/** What is reported in place of an output. */
const SUBSTITUTES: readonly Json[] = [WITHHELD, UNREPORTABLE, TOO_LARGE_TO_READ];

/** A backend may pass an MCP server's error on as an ordinary output, or as its JSON text. */
export function isFailure(output: Json): boolean {
  if (typeof output === "string") {
    const json = output.trim();
    return json.includes("isError") && isJsonText(json) && isFailure(JSON.parse(json));
  }
  return isMcpResult(output) && output.isError === true;
}

/** Undefined if what the tool said is not known. Throws if it is nested too deeply. */
export function readOutput(output: Json): Json | undefined {
  if (typeof output === "string") return readText(output);
  if (isMcpResult(output)) return readMcpResult(output.content, output.structuredContent);
  const isParts = Array.isArray(output) && output.length > 0 && output.every(isMcpPart);
  // A list of records may have a `type` of "image" or "resource" too.
  return isParts && output.some(hasText) ? readMcpResult(output) : output;
}

function hasText({ type, text }: JsonObject): boolean {
  return type === "text" && typeof text === "string";
}

function readMcpResult(content: JsonObject[], data?: Json): Json | undefined {
  const texts = content.filter(hasText).map(({ text }) => stringOf(text));
  if (data == null) return readText(texts.join("\n"));
  if (!isWrapper(data) || texts.length === 0 || isWrapper(readText(texts.join("\n")))) return data;
  return readOutput(data[MCP_WRAPPER] ?? null);
}

function isWrapper(value: Json | undefined): value is JsonObject {
  return isJsonObject(value) && Object.keys(value).join() === MCP_WRAPPER;
}

function readText(text: string): Json | undefined {
  if (text.length > LIMITS.storedOutputBytes || SUBSTITUTES.includes(text)) return undefined;
  // `trim` also drops the byte order mark that a file's text may start with.
  const json = text.trim();
  return isJsonText(json) ? readOutput(parseJson(json, "the output", "quote")) : text;
}
