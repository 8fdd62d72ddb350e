/** What the model is given for a call. */
import type { CallToolResult } from "@modelcontextprotocol/server";
import { type Denial, toDenialResult } from "../../core/protocol/decision.ts";
import { findInexact, isJsonObject, type Json, parseJson } from "../../core/protocol/json.ts";
import { redactOutput, WITHHELD } from "../../core/protocol/redact.ts";
import { editTo } from "../../core/protocol/tool-input.ts";
import { ERROR_WITHHELD } from "../../sdk/guard/tool-io.ts";

export function textResult(text: string, isError: boolean): CallToolResult {
  return { content: [{ type: "text", text }], isError };
}

export function denialResult(denial: Denial): CallToolResult {
  return textResult(JSON.stringify(toDenialResult(denial)), true);
}

/** Keeps only what a redaction can look into: `_meta` and unknown members could hold anything. */
export function redactResult(result: CallToolResult, fields: readonly string[]): CallToolResult {
  const { structuredContent, isError = false } = result;
  const structure = structuredContent === undefined ? {} : { structuredContent };
  if (fields.length === 0) return { content: result.content, ...structure, isError };

  const content = result.content.map((part) =>
    part.type === "text" ? { type: part.type, text: part.text } : { type: part.type },
  );
  const redacted = redactOutput({ content, ...structure } as Json, fields);
  if (!isJsonObject(redacted)) return textResult(isError ? ERROR_WITHHELD : WITHHELD, isError);
  return { content: [], ...redacted, isError };
}

/** The text becomes the `output` of what every guard tells a model. Other parts follow it. */
export function withEditNote(result: CallToolResult, input: Json): CallToolResult {
  const said = result.content.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
  const text = JSON.stringify({ ...editTo(input), output: exactJsonIn(said) ?? said });
  const others = result.content.filter(({ type }) => type !== "text");
  return { ...result, content: [{ type: "text", text }, ...others] };
}

function exactJsonIn(text: string): Json | undefined {
  try {
    const value = parseJson(text, "the output");
    return findInexact(value, "output") ? undefined : value;
  } catch {
    return undefined;
  }
}
