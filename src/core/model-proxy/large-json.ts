/**
 * A request of up to 32 MiB, most of which is images and documents. Parsed whole and written out again,
 * it would take several times that. So its long strings stay the bytes that they came as, and the
 * parsed JSON has a placeholder for each.
 */
import { CountersignError } from "../protocol/errors.ts";
import { isJsonObject, type Json, type JsonObject, parseJson } from "../protocol/json.ts";
import { formatBytes, LIMITS } from "../protocol/limits.ts";
import { decodeUtf8 } from "../protocol/text.ts";

const WHAT = "the request body";
/** A smaller request is parsed whole. */
const WHOLE_BYTES = 1024 * 1024;
const LONG_STRING_BYTES = 512;
const QUOTE = 0x22;
const BACKSLASH = 0x5c;

export class LargeJson {
  readonly json: JsonObject;
  /** How much of it was parsed. */
  readonly parsedBytes: number;
  /** The long strings, with their quotes. */
  readonly #strings: Uint8Array[] = [];
  readonly #placeholder: RegExp;

  /** `nonce` starts each placeholder. It must be letters and digits that the sender cannot guess. */
  constructor(bytes: Uint8Array, nonce: string) {
    this.#placeholder = new RegExp(`"${nonce}:(\\d+)"`, "g");
    const text =
      bytes.length > WHOLE_BYTES ? this.#withoutLongStrings(bytes, nonce) : decode(bytes);
    const json = parseJson(text, WHAT, "keep");
    if (!isJsonObject(json)) {
      throw new CountersignError("invalid_input", `${WHAT} must be a JSON object`);
    }
    this.json = json;
    this.parsedBytes = text.length;
  }

  /** A part of the JSON with its long strings in place. Undefined if those are over `mostBytes`. */
  expand<T extends Json>(value: T, mostBytes: number): T | undefined {
    if (this.#strings.length === 0) return value;
    const pieces = this.serialize(value);
    if (pieces.length === 1) return value;
    const strings = pieces.filter((piece) => typeof piece !== "string");
    if (strings.reduce((sum, { length }) => sum + length, 0) > mostBytes) return undefined;
    const text = pieces.map((piece) => (typeof piece === "string" ? piece : decode(piece)));
    return parseJson(text.join(""), WHAT, "keep") as T;
  }

  /** The JSON text of a value that may hold placeholders, in pieces. */
  serialize(value: Json): (string | Uint8Array)[] {
    const text = JSON.stringify(value);
    if (this.#strings.length === 0) return [text];
    return text
      .split(this.#placeholder)
      .map((piece, at) => (at % 2 === 0 ? piece : (this.#strings[Number(piece)] ?? "null")));
  }

  #withoutLongStrings(bytes: Uint8Array, nonce: string): string {
    const pieces: string[] = [];
    let [copied, length] = [0, 0];
    const copyUpTo = (end: number): void => {
      length += end - copied;
      if (length > LIMITS.modelStructureBytes) {
        const limit = formatBytes(LIMITS.modelStructureBytes);
        const message = `apart from its long strings, ${WHAT} is larger than the limit of ${limit}`;
        throw new CountersignError("too_large", message);
      }
      pieces.push(decode(bytes.subarray(copied, end)));
    };
    for (let start = bytes.indexOf(QUOTE); start !== -1; ) {
      const end = endOfString(bytes, start);
      if (end - start > LONG_STRING_BYTES && end <= bytes.length) {
        copyUpTo(start);
        pieces.push(`"${nonce}:${this.#strings.push(bytes.subarray(start, end)) - 1}"`);
        copied = end;
      }
      start = bytes.indexOf(QUOTE, end);
    }
    copyUpTo(bytes.length);
    return pieces.join("");
  }
}

/** The index after the closing quote. It is past the end if there is none. */
function endOfString(bytes: Uint8Array, start: number): number {
  for (let at = bytes.indexOf(QUOTE, start + 1); at !== -1; at = bytes.indexOf(QUOTE, at + 1)) {
    let backslashes = 0;
    while (bytes[at - backslashes - 1] === BACKSLASH) backslashes += 1;
    if (backslashes % 2 === 0) return at + 1;
  }
  return bytes.length + 1;
}

function decode(bytes: Uint8Array): string {
  return decodeUtf8(bytes, WHAT);
}
