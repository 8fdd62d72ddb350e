import canonicalize from "canonicalize";
import { CountersignError } from "./errors.ts";
import { LIMITS } from "./limits.ts";

/** Any value that JSON can carry. */
export type Json = null | boolean | number | string | Json[] | JsonObject;
/** A JSON object. */
export interface JsonObject {
  [key: string]: Json;
}

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** These two read a member of outside JSON, which may be missing or of another type. */
export function objectOf(value: Json | undefined): JsonObject {
  return isJsonObject(value) ? value : {};
}

export function stringOf(value: Json | undefined): string {
  return typeof value === "string" ? value : "";
}

/** A record's own entry: a key from outside may be named like a property of every object. */
export function ownEntry<T>(
  record: Readonly<Record<string, T>> | undefined,
  key: string,
): T | undefined {
  return record && Object.hasOwn(record, key) ? record[key] : undefined;
}

/** Whether two values are equal as JSON, whatever the order of their keys. */
export function isSameJson(one: unknown, other: unknown): boolean {
  return canonicalize(one) === canonicalize(other);
}

export function byteLength(text: string): number {
  return new TextEncoder().encode(text).length;
}

/** A character takes at most three bytes, so most texts need not be encoded for this. */
export function fitsIn(text: string, bytes: number): boolean {
  return 3 * text.length <= bytes || byteLength(text) <= bytes;
}

/**
 * What becomes of a number that parsing would change. A request is refused. What a tool has already
 * returned cannot be, so there the number keeps its digits, as a string. In what is only passed on,
 * it is kept as a value that `JSON.stringify` writes as it came.
 */
export type IfInexact = "refuse" | "quote" | "keep";

/** ES2026's source text access, which TypeScript's libraries lack. */
export const RawJson = JSON as unknown as {
  rawJSON(text: string): Json;
  isRawJSON?(value: unknown): boolean;
};

/** Three bytes of `{},` parse to ten times as many, so the size of a text does not bound its memory. */
const MAX_VALUES = 500_000;

/** Counts the values of a JSON text without parsing it, and refuses one that has too many. */
export function countValues(text: string, what: string): number {
  let values = 1;
  for (let at = 0; at < text.length && values <= MAX_VALUES; at++) {
    const char = text[at];
    if (char === '"') at = endOfString(text, at);
    else if (char === ",") values += 1;
    else if (char === "[" && text[at + 1] !== "]") values += 1;
    else if (char === "{" && text[at + 1] !== "}") values += 1;
  }
  if (values <= MAX_VALUES) return values;
  const limit = MAX_VALUES.toLocaleString("en-US");
  throw new CountersignError("too_large", `${what} is past the limit of ${limit} JSON values`);
}

export function endOfString(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); end !== -1; end = text.indexOf('"', end + 1)) {
    let backslashes = 0;
    while (text[end - backslashes - 1] === "\\") backslashes += 1;
    if (backslashes % 2 === 0) return end;
  }
  return text.length;
}

/** How many values there are in `root`, and the length of its strings. It stops past `most` values. */
export function measure(root: unknown, most = Infinity): { length: number; values: number } {
  const size = { length: 0, values: 1 };
  const waiting = [root];
  while (waiting.length > 0 && size.values <= most) {
    const value = waiting.pop();
    if (typeof value === "string") size.length += value.length;
    if (typeof value !== "object" || value === null) continue;
    if (!Array.isArray(value)) for (const key in value) size.length += key.length;
    for (const item of Array.isArray(value) ? value : Object.values(value)) {
      size.values += 1;
      waiting.push(item);
    }
  }
  return size;
}

/** Parses outside JSON. `what` names it in the error: "the request body". */
export function parseJson(text: string, what: string, ifInexact: IfInexact = "refuse"): Json {
  if (text.length > MAX_VALUES) countValues(text, what);
  let value: Json;
  try {
    value = JSON.parse(text);
  } catch {
    // No `cause`: the parser's own message quotes the text, which may hold a token.
    throw new CountersignError("invalid_input", `${what} is not valid JSON`);
  }
  // A reviver is slow, so only the rare text that needs one is read again.
  if (!hasUnsafeNumber(value, LIMITS.jsonDepth, what)) return value;
  return JSON.parse(text, (_key, item, { source = "" }: { source?: string } = {}) => {
    if (typeof item !== "number" || survivesParsing(source, item)) return item;
    if (ifInexact === "quote") return source;
    if (ifInexact === "keep") return RawJson.rawJSON(source);
    throw new CountersignError("invalid_input", `${what} is invalid: ${findInexact(value, "$")}`);
  });
}

/** Whether a number would be written out again as the one that it was read from. */
export function survivesParsing(source: string, value: number): boolean {
  if (!Number.isFinite(value)) return false;
  return Number.isSafeInteger(value) || !/^[-+]?\d+$/.test(source) || String(value) === source;
}

/** The same walk refuses a value that is nested deeper than `levels`. */
function hasUnsafeNumber(value: Json, levels: number, what: string): boolean {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  if (typeof value !== "object" || value === null) return false;
  if (levels === 0) {
    const message = `${what} is nested deeper than the limit of ${LIMITS.jsonDepth} levels`;
    throw new CountersignError("too_large", message);
  }
  let isUnsafe = false;
  for (const item of Array.isArray(value) ? value : Object.values(value)) {
    if (hasUnsafeNumber(item, levels - 1, what)) isUnsafe = true;
  }
  return isUnsafe;
}

/**
 * Says what in a value would not reach the other side of JSON as its author wrote it, if anything.
 * A person must approve the very number that runs, so nothing is rounded in silence.
 */
export function findInexact(value: unknown, path: string): string | undefined {
  if (isExact(value)) return undefined;
  if (typeof value === "string") return `${path} holds half of a surrogate pair`;
  if (typeof value === "number") {
    if (!Number.isFinite(value)) return `${path} is not a finite number`;
    return `${path} is an integer past 2^53 - 1, which JSON cannot carry exactly; send it as a string`;
  }
  for (const [key, item] of Object.entries(value as object)) {
    const found = findInexact(key, `a key of ${path}`) ?? findInexact(item, `${path}.${key}`);
    if (found) return found;
  }
  return undefined;
}

/** Nearly every value is, so no path is spelled out until one is not. */
function isExact(value: unknown): boolean {
  if (typeof value === "number") return Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  if (typeof value === "string") return value.isWellFormed();
  if (typeof value !== "object" || value === null) return true;
  if (Array.isArray(value)) return value.every(isExact);
  return Object.keys(value).every(
    (key) => key.isWellFormed() && isExact((value as JsonObject)[key]),
  );
}

/** Text as it is, and anything else as JSON. */
export function asText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value ?? null);
}

export function isJsonText(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
