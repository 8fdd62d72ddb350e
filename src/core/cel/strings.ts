import { spend, spendOnText } from "./budget.ts";
import { type CelResult, ConditionError, type Implementation, isList } from "./values.ts";

// CEL counts code points where JavaScript counts UTF-16 units. An "offset" here is in units.

const OUT_OF_RANGE = new ConditionError("index out of range");
const WHITE_SPACE = /\p{White_Space}/u;

export function widthAt(text: string, offset: number): number {
  return (text.codePointAt(offset) ?? 0) > 0xffff ? 2 : 1;
}

export function countCodePoints(text: string, end = text.length): bigint {
  spendOnText(end);
  let count = 0;
  for (let offset = 0; offset < end; offset += widthAt(text, offset)) count++;
  return BigInt(count);
}

/** Where a code point starts. The index just past the last one is in range. */
function offsetOf(text: string, index: bigint): number | undefined {
  if (index < 0n || index > text.length) return undefined;
  spendOnText(Number(index));
  let offset = 0;
  for (let left = Number(index); left > 0; left--) offset += widthAt(text, offset);
  return offset <= text.length ? offset : undefined;
}

/** At worst, a search compares most of `part` at every place in `text`. */
function spendOnSearch(text: string, part: string): void {
  spendOnText(text.length * (1 + Math.floor(part.length / 16)));
}

function cut(text: string, separator: string, limit: bigint): string[] {
  spendOnSearch(text, separator);
  const parts: string[] = [];
  const cuts = limit < 0n ? Number.POSITIVE_INFINITY : Number(limit) - 1;
  let start = 0;
  while (parts.length < cuts) {
    const end = separator ? text.indexOf(separator, start) : start + widthAt(text, start);
    if (end < 0 || end >= text.length) break;
    spend(1);
    parts.push(text.slice(start, end));
    start = end + separator.length;
  }
  parts.push(text.slice(start));
  return parts;
}

function joinParts(parts: readonly string[], separator: string): string {
  spendOnText(parts.reduce((length, part) => length + part.length + separator.length, 0));
  return parts.join(separator);
}

function replace(text: string, old: string, replacement: string, limit: bigint): string {
  if (limit === 0n) return text;
  if (old) return joinParts(cut(text, old, limit < 0n ? limit : limit + 1n), replacement);
  // The empty string is found before every code point, and once more at the end.
  const parts = text ? cut(text, "", limit) : [];
  const reachesEnd = limit < 0n || parts.length < limit;
  return joinParts(["", ...parts, ...(reachesEnd ? [""] : [])], replacement);
}

function trim(text: string): string {
  let start = 0;
  let end = text.length;
  while (start < end && WHITE_SPACE.test(text.charAt(start))) start++;
  while (start < end && WHITE_SPACE.test(text.charAt(end - 1))) end--;
  return text.slice(start, end);
}

function transform(change: (text: string) => string): Implementation {
  return (text) => {
    if (typeof text !== "string") return undefined;
    spendOnText(text.length * 4);
    return change(text);
  };
}

function onTwo(test: (text: string, part: string) => CelResult): Implementation {
  return (text, part) =>
    typeof text === "string" && typeof part === "string" ? test(text, part) : undefined;
}

function affix(method: "startsWith" | "endsWith"): Implementation {
  return onTwo((text, part) => {
    spendOnText(part.length);
    return text[method](part);
  });
}

function search(method: "indexOf" | "lastIndexOf"): Implementation {
  return (text, part, from) => {
    if (typeof text !== "string" || typeof part !== "string") return undefined;
    if (from !== undefined && typeof from !== "bigint") return undefined;
    const start = from === undefined ? undefined : offsetOf(text, from);
    if (from !== undefined && start === undefined) return OUT_OF_RANGE;
    spendOnSearch(text, part);
    const found = text[method](part, start);
    return found < 0 ? -1n : countCodePoints(text, found);
  };
}

type StringMethod = readonly [fewestArguments: number, mostArguments: number, Implementation];

export const STRING_METHODS: Readonly<Record<string, StringMethod>> = {
  contains: [
    1,
    1,
    onTwo((text, part) => {
      spendOnSearch(text, part);
      return text.includes(part);
    }),
  ],
  startsWith: [1, 1, affix("startsWith")],
  endsWith: [1, 1, affix("endsWith")],
  indexOf: [1, 2, search("indexOf")],
  lastIndexOf: [1, 2, search("lastIndexOf")],
  lowerAscii: [0, 0, transform((text) => text.replace(/[A-Z]+/g, (run) => run.toLowerCase()))],
  upperAscii: [0, 0, transform((text) => text.replace(/[a-z]+/g, (run) => run.toUpperCase()))],
  trim: [0, 0, transform(trim)],
  charAt: [
    1,
    1,
    (text, index) => {
      if (typeof text !== "string" || typeof index !== "bigint") return undefined;
      const start = offsetOf(text, index);
      return start === undefined ? OUT_OF_RANGE : text.slice(start, start + widthAt(text, start));
    },
  ],
  substring: [
    1,
    2,
    (text, from, to) => {
      if (typeof text !== "string" || typeof from !== "bigint") return undefined;
      if (to !== undefined && typeof to !== "bigint") return undefined;
      const start = offsetOf(text, from);
      const end = to === undefined ? text.length : offsetOf(text, to);
      if (start === undefined || end === undefined || start > end) return OUT_OF_RANGE;
      return text.slice(start, end);
    },
  ],
  split: [
    1,
    2,
    (text, separator, limit = -1n) => {
      if (typeof text !== "string" || typeof separator !== "string") return undefined;
      if (typeof limit !== "bigint") return undefined;
      return limit === 0n || (!text && !separator) ? [] : cut(text, separator, limit);
    },
  ],
  replace: [
    2,
    3,
    (text, old, replacement, limit = -1n) => {
      if (typeof text !== "string" || typeof old !== "string") return undefined;
      if (typeof replacement !== "string" || typeof limit !== "bigint") return undefined;
      return replace(text, old, replacement, limit);
    },
  ],
  join: [
    0,
    1,
    (parts, separator = "") => {
      if (!isList(parts) || typeof separator !== "string") return undefined;
      spend(parts.length);
      return parts.every((part) => typeof part === "string")
        ? joinParts(parts, separator)
        : undefined;
    },
  ],
};
