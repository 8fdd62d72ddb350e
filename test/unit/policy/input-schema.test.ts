import * as fc from "fast-check";
import { expect, test } from "vitest";
import * as z from "zod";
import { firstBundle } from "../../../src/cli/import/first-bundle.ts";
import { findInputProblem } from "../../../src/core/policy/input.ts";
import { BACKTRACKING } from "../../support/costly.ts";
import { agentOf, policyFrom } from "./fixtures.ts";

function problemOf(inputSchema, input) {
  const tools = [{ name: "t", effect: "read", inputSchema }];
  return findInputProblem(agentOf(policyFrom({ agents: { a: { tools } } })).tools.get("t"), input);
}
const unchecked = (inputSchema, input) => findInputProblem({ listing: { inputSchema } }, input);
const OVER_LIMIT = expect.stringContaining("steps");
const { pattern, text } = BACKTRACKING;

test("nested repetition is answered, wherever a schema can hold a pattern", () => {
  const long = `${"word ".repeat(2000)}${text}`;
  expect(problemOf({ pattern }, long)).toBe("input does not match pattern");
  expect(problemOf({ pattern }, long.slice(0, -1))).toBeUndefined();
  expect(problemOf({ propertyNames: { pattern } }, { [long]: 1 })).toContain("name is not allowed");
  expect(problemOf({ patternProperties: { [pattern]: false } }, { [long]: 1 })).toBeUndefined();
});

test("a pattern that RE2 cannot read works, and is refused once it has taken too many steps", () => {
  const schema = { pattern: `^(?! )${pattern.slice(1)}` };
  expect(problemOf(schema, text.slice(0, -1))).toBeUndefined();
  expect(problemOf(schema, " a")).toBe("input does not match pattern");
  expect(problemOf(schema, "Quarterly revenue report for all.")).toEqual(OVER_LIMIT);
  expect(problemOf({ not: schema }, "Quarterly revenue report for all.")).toEqual(OVER_LIMIT);
  expect(problemOf({ pattern: "^(?!\\s*$).+$" }, "a".repeat(250_000))).toBeUndefined();
});

test("a schema that branches at each level of the input is refused past the limit", () => {
  const branch = { type: "array", items: { $ref: "#" } };
  const nested = JSON.parse(`${"[".repeat(19)}1${"]".repeat(19)}`);
  expect(problemOf({ anyOf: [branch, branch] }, nested)).toEqual(OVER_LIMIT);
});

test("the largest ordinary inputs are within the limit", () => {
  const numbers = Array.from({ length: 40_000 }, (_, n) => n);
  expect(problemOf({ uniqueItems: true, items: { type: "integer" } }, numbers)).toBeUndefined();
  expect(problemOf(z.toJSONSchema(z.base64()), "QUJD".repeat(60_000))).toBeUndefined();
  expect(problemOf({ pattern: "^[\\s\\S]{1,1000}$" }, "a".repeat(1000))).toBeUndefined();
});

test("a pattern means what it means in JavaScript", async () => {
  const atom = fc.constantFrom(
    ...["a", "b", ".", "\\s", "\\S", "\\w", "\\d", "[^a]", "[a\\s]", "[^\\S]", "[^]", "[]", "😀"],
    ...["\\u00a0", "\\u{1F600}", "\\uD83D\\uDE00", "\\p{L}", "[[:a]", "[\\b]", "\\cJ", "[a-b-]"],
  );
  const quantifier = fc.constantFrom("", "", "*", "+", "?", "*?", "+?", "{2}", "{0,2}", "{1,}?");
  const { source } = fc.letrec((tie) => ({
    source: fc.array(tie("term"), { maxLength: 3 }).map((terms) => terms.join("")),
    term: fc.oneof(
      { maxDepth: 3 },
      fc.tuple(atom, quantifier).map((parts) => parts.join("")),
      fc.constantFrom("^", "$", "|", "\\b", "\\1", "\\k<n>"),
      fc
        .tuple(fc.constantFrom("(", "(?:"), tie("source"), quantifier)
        .map(([open, body, times]) => `${open}${body})${times}`),
      fc
        .tuple(fc.constantFrom("(?=", "(?!", "(?<=", "(?<!"), tie("source"))
        .map(([open, body]) => `${open}${body})`),
    ),
  }));
  const unit = fc.constantFrom("a", "a", "b", "1", " ", "\n", "\r", "\u00a0", "é", "😀");
  const texts = fc.array(fc.string({ unit, maxLength: 5 }), { minLength: 8 });
  await fc.assert(
    fc.property(source, source, texts, (first, rest, all) => {
      const schema = { pattern: `^.*?(?<n>${first})${rest}`.replaceAll("|", "|^") };
      const native = new RegExp(schema.pattern, "u");
      for (const it of all) expect(unchecked(schema, it) === undefined).toBe(native.test(it));
    }),
    { seed: 1, numRuns: 1500 },
  );
});

const money = { type: "object", required: ["cents"] };
test.each([
  ["nullable", { type: "string", nullable: true }, [null, "a"], [1]],
  ["a nullable enum", { type: "string", enum: ["a"], nullable: true }, [null, "a"], ["b"]],
  ["a nullable $ref", { $ref: "#/$defs/money", nullable: true }, [null, { cents: 1 }], [{}]],
  ["a nullable allOf", { allOf: [{ $ref: "#/$defs/money" }], nullable: true }, [null], [{}]],
  ["a boolean bound", { minimum: 0, exclusiveMinimum: true }, [1], [0]],
  ["a bound that is off", { maximum: 5, exclusiveMaximum: false }, [5], [6]],
  ["zod's id", { id: "Price", items: { $ref: "#/$defs/money" } }, [[{ cents: 1 }]], [[{}]]],
  ["an example", { type: "object", example: { $ref: "x", id: "//" } }, [{}], [1]],
  ["needless escapes", { pattern: "^[\\w-.]+\\@\\_$" }, ["a-.@_"], ["a,@_"]],
  ["Python's syntax", { pattern: "(?i)\\A(?P<x>a)(?P=x)\\Z" }, ["aA"], ["aab"]],
  ["zod's local time", z.toJSONSchema(z.iso.time()), ["09:30:00"], ["9"]],
  ["zod's local date", z.toJSONSchema(z.iso.datetime({ local: true })), ["2030-01-31T09:30"], [""]],
  ["zod's email", z.toJSONSchema(z.email()), ["a.b@example.com"], ["a..b@example.com"]],
  ["draft 3's required", { type: "string", required: true }, ["a"], [1]],
  ["an unknown type", { type: "file", maxLength: 1 }, ["a"], ["ab"]],
  ["a broken pattern", { type: "string", pattern: "(" }, ["a"], [1]],
  ["a $ref to elsewhere", { type: "string", $ref: "other.json" }, ["a"], [1]],
  ["an empty bound", { type: "number", minimum: null }, [-1], ["a"]],
])("%s costs an import neither the call nor the rest of the schema", (_, odd, good, bad) => {
  const inputSchema = { properties: { odd, n: { type: "number" } }, $defs: { money } };
  const source = { tools: [{ name: "t", inputSchema }], secrets: [], warnings: [] };
  const tool = agentOf(policyFrom(firstBundle(source, "a").text)).tools.get("t");
  for (const value of good) expect(findInputProblem(tool, { odd: value })).toBeUndefined();
  for (const value of bad) expect(findInputProblem(tool, { odd: value })).toContain("input.odd");
  expect(findInputProblem(tool, { n: "1" })).toContain("input.n");
});
