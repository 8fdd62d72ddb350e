import type { SourceSpan } from "./ast.ts";

export interface ConditionProblem extends SourceSpan {
  readonly message: string;
}

/** A problem past which a condition cannot be read. `parseCondition` catches it. */
export class InvalidCondition extends Error {
  readonly span: SourceSpan;

  constructor(message: string, span: SourceSpan) {
    super(message);
    this.span = span;
  }
}

const MAX_LENGTH = 8192;
const MAX_BRACKET_DEPTH = 32;

const RAW_STRING = /[rR](?:""".*?"""|'''.*?'''|"[^"\n]*"|'[^'\n]*')/;
const STRING = /("""|''')(?:\\.|[^\\])*?\1|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'/;
const COMMENT_OR_STRING = new RegExp(`//[^\r\n]*|${RAW_STRING.source}|${STRING.source}`, "gs");
const TOKEN = /\s*(?:(?:[.-]\s*)?(?:0x\w+|\d*\.?\d+(?:[eE][+-]?\d+)?[uU]?|\w+)|\S)/y;
const CLOSERS: Readonly<Record<string, string>> = { "(": ")", "[": "]", "{": "}" };

/**
 * A condition's text, within the limits that make it safe to parse. Buf's parser gives one
 * position for each node; the brackets and tokens found here turn those into spans.
 */
export class ConditionSource {
  /** The text with its comments blanked, as the parser takes neither a last one nor two in a row. */
  readonly code: string;
  /** The same with each string turned into one word, so that whatever looks like a bracket is one. */
  readonly #skeleton: string;
  readonly #partners = new Map<number, number>();

  constructor(text: string) {
    if (text.length > MAX_LENGTH) {
      throw new InvalidCondition(
        `the condition is longer than the limit of ${MAX_LENGTH} characters`,
        {
          offset: MAX_LENGTH,
          length: text.length - MAX_LENGTH,
        },
      );
    }
    this.code = text.replace(COMMENT_OR_STRING, (found) =>
      found.startsWith("//") ? " ".repeat(found.length) : found,
    );
    this.#skeleton = this.code.replace(COMMENT_OR_STRING, (found) => "s".repeat(found.length));
    this.#pairBrackets();
  }

  #pairBrackets(): void {
    const open: number[] = [];
    for (const { 0: mark, index: offset } of this.#skeleton.matchAll(/[()[\]{}"']/g)) {
      const span = { offset, length: 1 };
      if (mark === '"' || mark === "'")
        throw new InvalidCondition("this string is never closed", span);
      if (mark in CLOSERS) {
        if (open.push(offset) <= MAX_BRACKET_DEPTH) continue;
        throw new InvalidCondition(
          `brackets nest deeper than the limit of ${MAX_BRACKET_DEPTH}`,
          span,
        );
      }
      const opener = open.pop() ?? -1;
      if (CLOSERS[this.#skeleton.charAt(opener)] !== mark) {
        throw new InvalidCondition(`unexpected "${mark}"`, span);
      }
      this.#partners.set(opener, offset).set(offset, opener);
    }
    const offset = open.pop();
    if (offset === undefined) return;
    throw new InvalidCondition(`this "${this.code[offset]}" is never closed`, {
      offset,
      length: 1,
    });
  }

  /** The name, number, string or sign at a position. */
  tokenAt(position: number): SourceSpan {
    TOKEN.lastIndex = position;
    const end = position + (TOKEN.exec(this.#skeleton)?.[0].length ?? 1);
    const offset = position + Math.max(0, this.#skeleton.slice(position, end).search(/\S/));
    return { offset, length: end - offset };
  }

  /** The first opening bracket from a position on. */
  bracketFrom(position: number): SourceSpan {
    return { offset: position + this.#skeleton.slice(position).search(/[([{]/), length: 1 };
  }

  /** The shortest span that covers all the parts and parts no bracket from its partner. */
  cover(parts: readonly SourceSpan[]): SourceSpan {
    let start = Math.min(...parts.map((part) => part.offset));
    let end = Math.max(...parts.map((part) => part.offset + part.length));
    for (let at = start; at < end; at++) {
      const partner = this.#partners.get(at) ?? at;
      start = Math.min(start, partner);
      end = Math.max(end, partner + 1);
      at = Math.max(at, partner);
    }
    return { offset: start, length: end - start };
  }
}
