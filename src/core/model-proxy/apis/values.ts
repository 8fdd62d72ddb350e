/** Reading and combining the loosely typed JSON of the model APIs. */
import { CountersignError } from "../../protocol/errors.ts";
import {
  isJsonObject,
  type Json,
  type JsonObject,
  measure,
  objectOf,
  parseJson,
} from "../../protocol/json.ts";
import { formatBytes, LIMITS } from "../../protocol/limits.ts";
import { badReply } from "./api.ts";

/** Sets one round's text apart from the last. */
export const PARAGRAPH = "\n\n";

/** A request's list. Anything else in its place could hide a tool or a result, so it is refused. */
export function listAt(holder: JsonObject, field: string): JsonObject[] {
  const list = holder[field] ?? [];
  if (Array.isArray(list) && list.every(isJsonObject)) return list;
  throw new CountersignError("invalid_input", `"${field}" must be a list of objects`);
}

/** The same, in a reply. */
export function replyListAt(holder: JsonObject, field: string): JsonObject[] {
  const list = holder[field];
  if (Array.isArray(list) && list.every(isJsonObject)) return list;
  throw badReply(`sent a reply whose "${field}" is not a list of objects`);
}

/** Sets a list, or removes it with the fields that a provider refuses without it. */
export function setList(
  holder: JsonObject,
  field: string,
  list: Json[],
  dependents: string[] = [],
): void {
  if (list.length > 0) holder[field] = list;
  else for (const key of [field, ...dependents]) delete holder[key];
}

const TEXT_PARTS: readonly unknown[] = ["text", "input_text", "output_text"];

export function isTextPart(part: Json): part is JsonObject & { text: string } {
  return isJsonObject(part) && TEXT_PARTS.includes(part.type) && typeof part.text === "string";
}

/** The texts of a message's content or a result's output, which is a string or a list of parts. */
export function textsOf(content: Json | undefined): string[] {
  if (typeof content === "string") return [content];
  return Array.isArray(content) ? content.filter(isTextPart).map(({ text }) => text) : [];
}

/** Each round's parts, with a paragraph break before its first text if an earlier round had one. */
export function setApart(
  rounds: JsonObject[][],
  partsOf: (item: JsonObject) => Json[],
): JsonObject[] {
  let hasText = false;
  return rounds.flatMap((round) => {
    const items: JsonObject[] = hasText ? copyOf(round) : round;
    const first = items.flatMap(partsOf).find(isTextPart);
    if (first && hasText) first.text = PARAGRAPH + first.text;
    hasText ||= first !== undefined;
    return items;
  });
}

/** Unlike `structuredClone`, this keeps a number that is too large for a double. */
export function copyOf<T extends Json>(value: T): T {
  return parseJson(JSON.stringify(value), "a reply", "keep") as T;
}

/** Fields that each fragment repeats, where others continue. */
const REPEATED = new Set(["role", "id", "type", "name", "format"]);

/** Adds a streamed fragment to what came before, in place. */
export function accumulate(whole: JsonObject, fragment: JsonObject): JsonObject {
  for (const key in fragment) {
    if (key === "__proto__" || fragment[key] === undefined) continue;
    const [old, added = null] = [Object.hasOwn(whole, key) ? whole[key] : null, fragment[key]];
    if (typeof old === "string" && typeof added === "string") {
      whole[key] = REPEATED.has(key) ? old || added : old + added;
    } else if (Array.isArray(added)) {
      const list = Array.isArray(old) ? old : [];
      for (const item of added) list.push(item);
      whole[key] = list;
    } else if (isJsonObject(added)) {
      whole[key] = accumulate(objectOf(old), added);
    } else {
      whole[key] = added ?? old ?? null;
    }
  }
  return whole;
}

/** Adds up two reports of usage, number by number. */
export function addUsage(one: Json | undefined, other: Json | undefined): Json | undefined {
  if (typeof one === "number" && typeof other === "number") return one + other;
  if (Array.isArray(one) && Array.isArray(other)) return [...one, ...other];
  if (!isJsonObject(one) || !isJsonObject(other)) return other ?? one;
  const keys = Object.keys({ ...one, ...other });
  return Object.fromEntries(keys.map((key) => [key, addUsage(one[key], other[key]) ?? null]));
}

/** Parses a reply, or one event of a stream. */
export function parseReply(text: string): JsonObject {
  let value: Json;
  try {
    value = parseJson(text, "the reply", "keep");
  } catch {
    value = null;
  }
  if (isJsonObject(value)) return value;
  throw badReply("sent something that is not a JSON object, or is past the limits for one");
}

export function replyTooLarge(): CountersignError {
  return badReply(`sent a reply past the limit of ${formatBytes(LIMITS.replyLength)}`);
}

/** Returns a function to call with whatever is kept of a stream. It throws past the limit. */
export function createMeter(): (kept: Json) => void {
  let length = 0;
  return (kept) => {
    const size = measure(kept);
    length += size.length + size.values;
    if (length > LIMITS.replyLength) throw replyTooLarge();
  };
}

/** `data` is the text that `event` was parsed from, if it has not changed. */
export function toEvent(event: JsonObject, data?: string): string {
  const name = typeof event.type === "string" && /^[\w.]+$/.test(event.type) && event.type;
  return (name ? `event: ${name}\n` : "") + toData(event, data);
}

export function toData(event: JsonObject, data?: string): string {
  return `data: ${data === undefined || data.includes("\n") ? JSON.stringify(event) : data}\n\n`;
}

export const COMMENT = ": waiting\n\n";
