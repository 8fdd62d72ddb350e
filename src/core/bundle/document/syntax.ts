import { Composer, CST, isScalar, Lexer, type ParsedNode, Parser, type YAMLError } from "yaml";
import { LIMITS } from "../../protocol/limits.ts";
import type { Path } from "./problem.ts";

/** A problem of the text itself, found before there is a document to check. */
export interface Fault {
  code: string;
  message: string;
  offset: number;
  path?: Path;
}

export const TOO_DEEP = `this is nested deeper than the limit of ${LIMITS.jsonDepth} levels`;
const QUOTE_IT = "put the whole value in single quotes";
const LEADING_BANG = `YAML reads an unquoted leading "!" as a tag and drops it, which would invert a condition; ${QUOTE_IT}`;

/** Slips that are hard to see, and that the parser reports as something else, on another line. */
const SLIPS = [
  {
    pattern: /^ *\t[ \t]*[^\s#]/gm,
    code: "tab_indent",
    message: "YAML cannot be indented with tabs; use spaces",
  },
  {
    pattern: /^ *(?:[\w-]+:|-)?\u00A0/gm,
    code: "syntax",
    message: "this line has a no-break space; type an ordinary space instead",
  },
  { pattern: /^```/gm, code: "syntax", message: "remove this Markdown code fence" },
];

/** Parses one YAML document, of which JSON is a special case. */
export function parseYaml(text: string): { root: ParsedNode | null; faults: Fault[] } {
  const faults: Fault[] = [];
  const parser = new Parser();
  const tokens: CST.Token[] = [];
  let previous = "";
  for (const lexeme of new Lexer().lex(text)) {
    const { offset } = parser;
    if (previous !== CST.SCALAR && CST.tokenType(lexeme) === "tag") {
      faults.push({ code: "unquoted_tag", message: LEADING_BANG, offset });
    }
    previous = lexeme;
    for (const token of parser.next(lexeme)) tokens.push(token);
    // The stack also holds the document and a scalar. Stopping here spares the recursive composer.
    if (parser.stack.length > LIMITS.jsonDepth + 2) {
      return { root: null, faults: [{ code: "too_large", message: TOO_DEEP, offset }] };
    }
  }
  tokens.push(...parser.end());

  // The library's own search for duplicate keys is quadratic; building the tree finds them instead.
  const composer = new Composer({ schema: "core", stringKeys: true, uniqueKeys: false });
  const documents = [...composer.compose(tokens, true, text.length)];
  const errors = documents.flatMap((document) => document.errors);
  // JSON may be indented with tabs.
  const slips = errors.length > 0 && !/^\s*[{[]/.test(text) ? findSlips(text) : [];
  const causes = slips.length > 0 ? slips : errors.map((error) => explain(error, text));
  for (const cause of causes) faults.push(cause);
  const [root = null, second] = documents.flatMap(({ contents }) =>
    contents === null || (isScalar(contents) && contents.value === null) ? [] : [contents],
  );
  if (second) {
    const message = 'a second document starts here; remove the "---" and join the two';
    faults.push({ code: "syntax", message, offset: second.range[0] });
  }
  return { root, faults };
}

function findSlips(text: string): Fault[] {
  return SLIPS.flatMap(({ pattern, code, message }) =>
    Array.from(text.matchAll(pattern), ({ index }) => ({ code, message, offset: index })),
  );
}

function explain({ code, message, pos: [offset] }: YAMLError, text: string): Fault {
  if (code === "BAD_ALIAS" && text[offset] === "*") {
    return { code: "syntax", message: 'YAML reads an unquoted * as an alias; write "*"', offset };
  }
  if (code === "NON_STRING_KEY") return { code: "syntax", message: "a key must be text", offset };
  const mayBeCondition = code === "UNEXPECTED_TOKEN" || code === "BLOCK_AS_IMPLICIT_KEY";
  const hint = mayBeCondition
    ? `; check the indentation, or if this is a condition, ${QUOTE_IT}`
    : "";
  return { code: "syntax", message: message + hint, offset };
}

// Each alternative also matches when it is never closed, so that no text is scanned twice.
const STRING_OR_COMMENT = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|\/\/.*|\/\*[\s\S]*?(?:\*\/|$)/g;
const TRAILING_COMMA = /,(?=\s*[\]}])/g;

/**
 * Blanks the comments that editors allow in JSON, which YAML would read as part of the next key.
 * Every other character keeps its place. Text that is not such JSON comes back unchanged.
 */
export function withoutJsonComments(text: string): string {
  if (!/^\s*[{[/]/.test(text)) return text;
  const blanked = text.replace(STRING_OR_COMMENT, (found) =>
    found.startsWith('"') ? found : found.replace(/[^\n]/g, " "),
  );
  if (blanked === text) return text;
  try {
    JSON.parse(blanked.replace(TRAILING_COMMA, ""));
    return blanked;
  } catch {
    return text;
  }
}

/** Without a BOM, and with one kind of line end. Every position is counted in this text. */
export function normalized(saved: string): string {
  return saved.replace(/^\uFEFF+/, "").replace(/\r\n?/g, "\n");
}
