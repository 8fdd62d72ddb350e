import { isCelError, isCelList, isCelMap, isCelUint, run } from "@bufbuild/cel";
import { strings } from "@bufbuild/cel/ext";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { compileCondition, compilePartial } from "../../../src/core/cel/index.ts";
import { ConditionError, Uint } from "../../../src/core/cel/values.ts";
import { parsed } from "./support.ts";

const oneOf = fc.constantFrom;

/** Source text: each placeholder is filled from its arbitrary. */
function cel(text: TemplateStringsArray, ...parts: fc.Arbitrary<string>[]) {
  return fc.tuple(...parts).map((filled) => `(${String.raw(text, ...filled)})`);
}

// Mostly well typed, so that results are not all errors; `any` lets the wrong types in.
const grammar = fc.letrec<Record<"bool" | "int" | "double" | "text" | "list" | "any", string>>(
  (tie) => {
    const [bool, int, double] = [tie("bool"), tie("int"), tie("double")];
    const [text, list, any] = [tie("text"), tie("list"), tie("any")];
    const field = (name: string) => oneOf(`a.${name}`, `b.${name}`);
    const choice = (leaf: fc.Arbitrary<string>, ...rest: fc.Arbitrary<string>[]) =>
      fc.oneof({ maxDepth: 4, depthIdentifier: "cel" }, leaf, ...rest);
    const comparison = oneOf("==", "!=", "<", "<=", ">", ">=");
    const number = fc.oneof(int, double, oneOf("0u", "2u"));
    return {
      bool: choice(
        fc.oneof(oneOf("true", "false"), field("flag"), field("loose")),
        cel`${bool} ${oneOf("&&", "||")} ${bool}`,
        cel`${bool} && ${bool} || ${bool}`,
        cel`!${bool}`,
        cel`${bool} ? ${bool} : ${bool}`,
        cel`${number} ${comparison} ${number}`,
        cel`${text} ${comparison} ${text}`,
        cel`${any} ${oneOf("==", "!=")} ${any}`,
        cel`${any} in ${list}`,
        cel`has(${field("loose")})`,
        cel`${text}.${oneOf("contains", "startsWith", "endsWith", "matches")}(${text})`,
        cel`${list}.${oneOf("all", "exists", "exists_one")}(x, x > ${double} || ${bool})`,
        cel`${list}.exists(a, a == b.n)`,
      ),
      int: choice(
        oneOf("0", "1", "2", "(-3)", "9223372036854775807"),
        cel`${int} ${oneOf("+", "-", "*", "/", "%")} ${int}`,
        cel`size(${fc.oneof(text, list)})`,
        cel`int(${field("n")})`,
      ),
      double: choice(
        fc.oneof(oneOf("0.0", "1.0", "2.5"), field("n")),
        cel`${double} ${oneOf("+", "-", "*")} ${double}`,
        cel`-${double}`,
        cel`double(${int})`,
      ),
      text: choice(
        fc.oneof(oneOf("''", "'a'", "'Ab'", "'é'"), field("text")),
        cel`${text} + ${text}`,
        cel`${text}.${oneOf("lowerAscii", "upperAscii", "trim")}()`,
        cel`string(${int})`,
      ),
      list: choice(
        fc.oneof(oneOf("[]", "[1, 2.0]"), field("list")),
        cel`[${number}, ${number}]`,
        cel`${list} + ${list}`,
        cel`${list}.filter(x, x != ${number})`,
        cel`${list}.map(x, ${bool}, ${number})`,
      ),
      any: choice(
        fc.oneof(oneOf("null"), field("loose")),
        bool,
        number,
        text,
        list,
        cel`${list}[${int}]`,
        cel`{'k': ${any}}`,
      ),
    };
  },
);

const number = oneOf(0, 1, 2, 2.5, -3);
const data = fc
  .record(
    {
      n: number,
      flag: fc.boolean(),
      text: oneOf("", "a", " aB ", "éa"),
      list: fc.array(number, { maxLength: 3 }),
      loose: oneOf<unknown>(true, false, 1, "a", [1], { k: 1 }),
    },
    { requiredKeys: ["n", "flag", "text", "list"] },
  )
  .map((record) => JSON.parse(JSON.stringify(record)));

function plain(value: unknown): unknown {
  if (isCelError(value) || value instanceof ConditionError) return { failed: true };
  if (isCelUint(value) || value instanceof Uint) return { uint: value.value };
  if (isCelList(value) || Array.isArray(value)) return [...value].map(plain);
  if (typeof value !== "object" || value === null) return value;
  const entries = isCelMap(value) ? [...value] : Object.entries(value);
  return Object.fromEntries(entries.map(([key, item]) => [key, plain(item)]));
}

test("random expressions give what Buf's evaluator gives", async () => {
  let values = 0;
  await fc.assert(
    fc.property(fc.oneof(grammar.bool, grammar.any), data, data, (source, a, b) => {
      const ours = compileCondition(parsed(source, ["a", "b"])).evaluate({ a, b });
      if (!(ours instanceof ConditionError)) values++;
      expect(plain(ours)).toEqual(plain(run(source, { a, b }, { funcs: strings })));
    }),
    { seed: 1, numRuns: 1500 },
  );
  expect(values).toBeGreaterThan(1000);
}, 60_000);

test("partial evaluation never rules out what some value of the unknown brings about", async () => {
  const huge = { n: 1, flag: true, text: "a".repeat(2_000_000), list: Array(100_001).fill(1) };
  const unknowns = fc.array(fc.oneof(data, fc.jsonValue(), oneOf(undefined)), { minLength: 6 });
  // The second shape is settled by its right side, unless its left side uses up the budget first.
  const sources = fc.oneof(grammar.bool, cel`${grammar.any} in ${grammar.list} || true`);
  let narrowed = 0;
  await fc.assert(
    fc.property(sources, data, unknowns, (source, a, candidates) => {
      const expr = parsed(source, ["a", "b"]);
      const outcomes = compilePartial(expr, ["b"])({ a });
      if (source.includes("b.") && !(outcomes.canBeTrue && outcomes.canBeFalse)) narrowed++;
      for (const b of [...candidates, huge]) {
        const result = compileCondition(expr).test({ a, b });
        const outcome = result === true ? "canBeTrue" : result === false ? "canBeFalse" : "canFail";
        expect(outcomes[outcome]).toBe(true);
      }
    }),
    { seed: 2, numRuns: 1000 },
  );
  expect(narrowed).toBeGreaterThan(25);
}, 60_000);
