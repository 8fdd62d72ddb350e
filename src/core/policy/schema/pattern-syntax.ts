/** Reads a JavaScript regular expression, which is what JSON Schema's patterns are. */

export type PatternNode =
  /** One character, or an assertion such as `^`. The native engine tests it in constant time. */
  | { kind: "character" | "assertion"; regex: RegExp }
  | { kind: "backreference"; group: string; ignoreCase: boolean }
  /** `names` has its number and its name, if it captures. */
  | { kind: "group"; names: string[]; branches: PatternNode[][] }
  | { kind: "lookaround"; behind: boolean; negated: boolean; body: PatternNode }
  /** `inner` names the groups in its body, which each turn starts without. */
  | { kind: "repeat"; min: number; max: number; lazy: boolean; body: PatternNode; inner: string[] };

const ESCAPE = String.raw`\\(?:u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|[pPu]\{[^}]*\}|u\w{4}|x\w\w|c\w|k<[^>]*>|\d+|.)`;
const CLASS = String.raw`\[(?:\\.|[^\]\\])*\]`;
const OPENING = String.raw`\((?:\?(?:<?[=!]|<[^>]*>|[ims-]*:))?`;
const QUANTIFIER = String.raw`(?:[*+?]|\{\d+,?\d*\})\??`;
const TOKEN = new RegExp([ESCAPE, CLASS, OPENING, QUANTIFIER, "."].join("|"), "gsu");
const IN_CLASS = new RegExp(`${ESCAPE}|.`, "gsu");

const SPACES = String.raw`\t-\r \x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}`;
const NOT_SPACES = String.raw`\x{0}-\x{8}\x{e}-\x{1f}!-\x{9f}\x{a1}-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`;
const ANY = String.raw`\x{0}-\x{10ffff}`;

export function isPattern(source: string): boolean {
  try {
    new RegExp(source, "u");
    return true;
  } catch {
    return false;
  }
}

/** Respells what Python, or JavaScript outside Unicode mode, accepts. A valid pattern is unchanged. */
export function repairPattern(source: string): string {
  if (isPattern(source)) return source;
  const [, flags, rest = source] = /^\(\?([ims]+)\)(.*)$/s.exec(source) ?? [];
  const body = rest
    .replaceAll("(?P<", "(?<")
    .replace(/\(\?P=(\w+)\)/g, "\\k<$1>")
    .replace(TOKEN, (token) => {
      if (token === "\\A") return "(?<![^])";
      if (token === "\\Z" || token === "\\z") return "(?![^])";
      if (/^[\]{}]$/.test(token)) return `\\${token}`;
      return token.replace(IN_CLASS, (part, at: number) => {
        const besideSet = /\\[dsw]-|.-\\[dsw]/iy;
        besideSet.lastIndex =
          token[at - 2] === "\\" && /[dsw]/i.test(token[at - 1] ?? "") ? at - 2 : at - 1;
        if (part === "-" && besideSet.test(token)) return "\\-";
        return /^\\[^a-z\d]$/iu.test(part) ? `\\u{${hexOf(part.slice(1))}}` : part;
      });
    });
  const repaired = flags ? `(?${flags}:${body})` : body;
  return isPattern(repaired) ? repaired : source;
}

/** The same pattern in RE2's syntax. Gives `undefined` if RE2 has no exact equivalent. */
export function toRe2(source: string): string | undefined {
  const tokens = (source.match(TOKEN) ?? []).map((token) => {
    if (/^\\[1-9k]|^\(\?(?:<?[=!]|[ims-])/.test(token)) return undefined;
    if (token.startsWith("(")) return "(?:";
    if (/^[*+?{^$|)]|^\\[bB]/.test(token)) return token;
    if (token === ".") return String.raw`[^\n\r\x{2028}\x{2029}]`;
    if (token === "[]") return `[^${ANY}]`;
    if (token === "[^]") return `[${ANY}]`;
    const [, negation = "", members = token] = /^\[(\^?)(.*)\]$/s.exec(token) ?? [];
    return `[${negation}${members.replace(IN_CLASS, toRe2Member)}]`;
  });
  return tokens.includes(undefined) ? undefined : tokens.join("");
}

function toRe2Member(member: string): string {
  if (member === "\\s") return SPACES;
  if (member === "\\S") return NOT_SPACES;
  if (member === "\\b") return "\\x{8}";
  if (member === "[" || member === "^") return `\\${member}`;
  if (member.startsWith("\\c")) return `\\x{${(member.charCodeAt(2) % 32).toString(16)}}`;
  if (member.startsWith("\\u{")) return `\\x${member.slice(2)}`;
  return member.startsWith("\\u") ? `\\x{${hexOf(JSON.parse(`"${member}"`))}}` : member;
}

function hexOf(character: string): string {
  return (character.codePointAt(0) ?? 0).toString(16);
}

/** The source must be valid in Unicode mode. */
export function parsePattern(source: string): PatternNode {
  const tokens = (source.match(TOKEN) ?? []).reverse();
  const captured: string[] = [];
  let groups = 0;

  function group(flags: string, names: string[] = []): PatternNode {
    let terms: PatternNode[] = [];
    const branches = [terms];
    captured.push(...names);
    for (let token = tokens.pop(); token !== undefined && token !== ")"; token = tokens.pop()) {
      if (token === "|") {
        terms = [];
        branches.push(terms);
        continue;
      }
      const before = captured.length;
      const body = atom(token, flags);
      const times = /^[*+?{]/.test(tokens.at(-1) ?? "") ? tokens.pop() : undefined;
      terms.push(
        times ? { kind: "repeat", ...timesOf(times), body, inner: captured.slice(before) } : body,
      );
    }
    return { kind: "group", names, branches };
  }

  function atom(token: string, flags: string): PatternNode {
    if (/^\(\?<?[=!]/.test(token)) {
      const [behind, negated] = [token.includes("<"), token.endsWith("!")];
      return { kind: "lookaround", behind, negated, body: group(flags) };
    }
    if (token === "(") return group(flags, [String(++groups)]);
    if (token.startsWith("(?<")) return group(flags, [String(++groups), token.slice(3, -1)]);
    if (token.startsWith("(")) {
      const [added = "", removed = ""] = token.slice(2, -1).split("-");
      return group([...new Set(flags + added)].filter((flag) => !removed.includes(flag)).join(""));
    }
    const [, number, name] = /^\\(?:([1-9]\d*)|k<(.*)>)/.exec(token) ?? [];
    const target = number ?? name;
    if (target) return { kind: "backreference", group: target, ignoreCase: flags.includes("i") };
    const kind = /^[$^]|^\\[bB]/.test(token) ? "assertion" : "character";
    return { kind, regex: new RegExp(token, `uy${flags}`) };
  }

  return group("");
}

function timesOf(quantifier: string): { min: number; max: number; lazy: boolean } {
  const lazy = quantifier.length > 1 && quantifier.endsWith("?");
  const [, least, comma, most] = /^\{(\d+)(,?)(\d*)/.exec(quantifier) ?? [];
  if (least) return { min: Number(least), max: Number(comma ? most || Infinity : least), lazy };
  return { min: quantifier[0] === "+" ? 1 : 0, max: quantifier[0] === "?" ? 1 : Infinity, lazy };
}
