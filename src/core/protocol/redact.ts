import type { Obligation } from "./decision.ts";
import { isJsonObject, type Json, type JsonObject, RawJson } from "./json.ts";

/** Stands in for an output from which the fields could not be removed. */
export const WITHHELD =
  "the tool ran, but its output was withheld because it could not be redacted";
export const ERROR_WITHHELD =
  "the tool failed, and its error was withheld because it could not be redacted";

export function fieldsToRedact(obligations: readonly Obligation[]): string[] {
  return obligations.flatMap((obligation) =>
    obligation.kind === "redact" ? obligation.fields : [],
  );
}

/**
 * A copy of a tool's output without the fields, or undefined if it must be withheld: prose has no
 * fields to remove, and may say the same thing in words.
 */
export function redactOutput(output: Json, fields: readonly string[]): Json | undefined {
  if (fields.length === 0) return output;
  try {
    return redactData(output, fields);
  } catch {
    // Text that holds JSON can nest deeper than the stack.
    return undefined;
  }
}

function redactData(output: Json, fields: readonly string[]): Json | undefined {
  if (isProse(output)) return undefined;
  if (typeof output === "string") {
    const redacted = redactData(parseEmbedded(output) ?? null, fields);
    return redacted === undefined ? undefined : JSON.stringify(redacted);
  }
  // The inside comes first: without a field named `content`, it would no longer look like MCP.
  const inside = isMcpResult(output) ? redactMcpResult(output, fields) : output;
  if (inside === undefined) return undefined;
  // A tool may pass on an MCP result's `content` alone.
  const isParts = Array.isArray(output) && output.every(isMcpPart);
  return withoutFields(inside, isParts ? [...fields, ...under("text", fields)] : fields);
}

const MCP_PARTS: readonly unknown[] = ["text", "image", "audio", "resource", "resource_link"];
/** Where the official Python server puts an output that is not an object, such as a list. */
export const MCP_WRAPPER = "result";

type McpResult = JsonObject & { content: JsonObject[] };

export function isMcpPart(value: Json): value is JsonObject {
  return isJsonObject(value) && MCP_PARTS.includes(value.type);
}

export function isMcpResult(value: Json): value is McpResult {
  if (!isJsonObject(value) || !Array.isArray(value.content)) return false;
  return value.content.length > 0 ? value.content.every(isMcpPart) : "structuredContent" in value;
}

/** MCP sends an output twice, as text and as data. A path into either copy applies to both. */
function redactMcpResult(result: McpResult, fields: readonly string[]): Json | undefined {
  const { content, structuredContent: data = null, _meta, ...others } = result;
  const texts = content.map(({ type, text = "" }) => (type === "text" ? text : ""));
  const [textKeys, dataKeys] = [keysOf(texts), keysOf(data)];
  const isWrapped = isSameSet(dataKeys, new Set([MCP_WRAPPER])) && !textKeys.has(MCP_WRAPPER);
  const unwrapped = isWrapped && isJsonObject(data) ? (data[MCP_WRAPPER] ?? null) : data;
  if (isProse(texts) || isProse(unwrapped)) return undefined;
  // If the text is a copy of one redacted field, all of it must be withheld.
  const isWholeText = (field: string): boolean =>
    isJsonObject(data) && !textKeys.has(field) && isSameSet(keysOf(data[field] ?? null), textKeys);
  if (textKeys.size > 0 && fields.some(isWholeText)) return undefined;

  const paths = [
    ...fields,
    ...(isWrapped ? under(MCP_WRAPPER, fields) : []),
    ...rebased(fields, dataKeys, textKeys),
    ...rebased(fields, textKeys, dataKeys),
  ];
  // Copies of different shapes are wrapped in some other way, so a path may start at any depth.
  const isAligned =
    textKeys.size === 0 || dataKeys.size === 0 || isSameSet(textKeys, keysOf(unwrapped));
  const redact = (copy: Json): Json => removeFields(copy, paths, isAligned ? [] : paths);
  return {
    // Clients add copies under names of their own, such as `data` and `toolResult`.
    ...(removeFields(others, paths, paths) as JsonObject),
    content: texts.map((text) => ({ type: "text", text: redact(text) })),
    ...("structuredContent" in result && { structuredContent: redact(data) }),
  };
}

/** Paths that start in a wrapper which only one copy has, as they read in the other copy. */
function rebased(fields: readonly string[], from: Set<string>, to: Set<string>): string[] {
  return fields.flatMap((field) => {
    const steps = field.split(".");
    const start = steps.findIndex((step) => to.has(step));
    return start > 0 && from.has(steps[0] ?? "") ? steps.slice(start).join(".") : [];
  });
}

/** The keys with which a path into this value can start. */
function keysOf(value: Json, keys = new Set<string>()): Set<string> {
  if (typeof value === "string") return keysOf(parseEmbedded(value) ?? null, keys);
  if (Array.isArray(value)) for (const item of value) keysOf(item, keys);
  else if (hasFields(value)) for (const key of Object.keys(value)) keys.add(key);
  return keys;
}

function isSameSet(a: Set<string>, b: Set<string>): boolean {
  return a.size === b.size && [...a].every((key) => b.has(key));
}

/** `fields` are dotted paths. They pass through arrays, and through text that holds JSON. */
export function withoutFields(value: Json, fields: readonly string[]): Json {
  return removeFields(value, fields, []);
}

/** `fields` start at this value. `anywhere` start at each value inside it. */
function removeFields(value: Json, fields: readonly string[], anywhere: readonly string[]): Json {
  if (fields.length === 0) return value;
  if (Array.isArray(value)) return value.map((item) => removeFields(item, fields, anywhere));
  if (typeof value === "string") {
    const embedded = parseEmbedded(value);
    if (embedded !== undefined) return JSON.stringify(removeFields(embedded, fields, anywhere));
    // An object that was cut short, fenced or printed in another syntax may still hold the field.
    return value.includes("{") ? null : value;
  }
  if (!hasFields(value)) return value;
  // A key may itself hold dots, so it is compared with the path's text and not with its steps.
  const kept = Object.entries(value).filter(
    ([key]) => !fields.some((field) => key === field || key.startsWith(`${field}.`)),
  );
  return Object.fromEntries(
    kept.map(([key, item]) => [
      key,
      removeFields(item, [...below(key, fields), ...anywhere], anywhere),
    ]),
  );
}

function under(key: string, fields: readonly string[]): string[] {
  return fields.map((field) => `${key}.${field}`);
}

function below(key: string, fields: readonly string[]): string[] {
  const prefix = `${key}.`;
  return fields
    .filter((field) => field.startsWith(prefix))
    .map((field) => field.slice(prefix.length));
}

function isProse(value: Json): boolean {
  if (Array.isArray(value)) return value.some(isProse);
  if (typeof value !== "string") return false;
  const embedded = parseEmbedded(value);
  return embedded === undefined || isProse(embedded);
}

function hasFields(value: Json): value is JsonObject {
  return isJsonObject(value) && !RawJson.isRawJSON?.(value);
}

/** Keeps a number as it was written, such as a 64-bit id or `1.10`, for `JSON.stringify`. */
function keepSpelling(_key: string, value: Json, { source }: { source?: string } = {}): Json {
  const isRespelled = typeof value === "number" && source !== undefined && source !== `${value}`;
  return isRespelled ? RawJson.rawJSON(source) : value;
}

function parseEmbedded(text: string): Json | undefined {
  // `trim` also drops the byte order mark that a file's text may start with.
  const json = text.trim();
  if (!/^["[{]/.test(json)) return undefined;
  try {
    const value: Json = JSON.parse(json, keepSpelling);
    // JSON that was serialized twice is a string which holds it.
    return typeof value === "string" && parseEmbedded(value) === undefined ? undefined : value;
  } catch {
    return undefined;
  }
}
