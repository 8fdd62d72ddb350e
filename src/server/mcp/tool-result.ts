/** What a client is given as a call's result. */

import { type CallToolResult, isSpecType } from "@modelcontextprotocol/server";
import { type Denial, toDenialResult } from "../../core/protocol/decision.ts";
import { asText, isJsonObject, type Json, type JsonObject } from "../../core/protocol/json.ts";
import { ERROR_WITHHELD, redactOutput, WITHHELD } from "../../core/protocol/redact.ts";
import { editedResultText } from "../../core/protocol/tool-input.ts";
import { metaToPass } from "./relay.ts";

export function textResult(text: string, isError: boolean): CallToolResult {
  return { content: [{ type: "text", text }], isError };
}

export function denialResult(denial: Denial): CallToolResult {
  return textResult(JSON.stringify(toDenialResult(denial)), true);
}

/** The tool has run, so what a client would refuse is passed on as text, and never dropped. */
export function toToolResult(result: JsonObject): CallToolResult {
  const { content, structuredContent, isError, _meta, resultType: _, ...others } = result;
  const isBare = content == null && structuredContent == null && Object.keys(others).length > 0;
  const parts = [isBare ? others : (content ?? [])].flat().map((part) => {
    if (isSpecType.ContentBlock(part)) return part as CallToolResult["content"][number];
    return { type: "text" as const, text: asText(part) };
  });
  const meta = metaToPass(_meta);
  return {
    content: parts,
    ...(structuredContent != null && { structuredContent }),
    isError: Boolean(isError),
    ...(Object.keys(meta).length > 0 && { _meta: meta }),
  };
}

/** Keeps only what a redaction can look into: `_meta` could hold anything. */
export function redactResult(result: CallToolResult, fields: readonly string[]): CallToolResult {
  if (fields.length === 0) return result;
  const { structuredContent, isError = false } = result;
  const structure = structuredContent === undefined ? {} : { structuredContent };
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
  const others = result.content.filter(({ type }) => type !== "text");
  return { ...result, content: [{ type: "text", text: editedResultText(input, said) }, ...others] };
}
