import { describe, expect, test } from "vitest";
import { compileCondition, compilePartial, timestampOf } from "../../../src/core/cel/index.ts";
import { LIMITS } from "../../../src/core/protocol/limits.ts";
import { evaluate, parsed } from "./support.ts";

describe("JSON is read as it stands", () => {
  test.each(["constructor", "__proto__", "$typeName", "toString", "length"])(
    "%s is an ordinary key",
    (key) => {
      const scope = { full: JSON.parse(`{"${key}": 1}`), empty: {}, key };
      expect(evaluate(`full["${key}"] == 1 && full[key] == 1 && key in full`, scope)).toBe(true);
      expect(evaluate("full == {key: 1} && size({key: {}}) == 1", scope)).toBe(true);
      expect(evaluate("key in empty || full == {'other': 1}", scope)).toBe(false);
      expect(evaluate(`empty["${key}"]`, scope)).toEqual({ error: `no such key: ${key}` });
    },
  );

  const input = {
    n: 3,
    none: null,
    unset: undefined,
    list: [null],
    secret: "hunter2(",
    wrapped: { $typeName: "google.protobuf.DoubleValue", value: 5 },
  };
  const now = timestampOf(Date.parse("2030-07-01T22:30:00.250Z"));

  test.each([
    "input.n == 3 && input.n == 3u && input.n in [3] && 2 < input.n",
    "has(input.none) && input.none == null && input.list[0] == null",
    "!has(input.unset) && !has(input.constructor) && size(input) == 5",
    "input.wrapped != 5.0",
    "input.missing || true",
    "!(input.missing && false)",
    "size('a😀') == 2 && '😀' > '\\uFFFD' && 'a😀b'.indexOf('b') == 2",
    "'a😀b'.substring(1, 2) == '😀' && 'a😀'.split('') == ['a', '😀']",
    "'a😀'.replace('', '-') == '-a-😀-' && 'ab'.replace('', '-', 2) == '-a-b'",
    "'a'.replace('a', '$&$&') == '$&$&'",
    "now.getHours('Europe/Paris') == 0 && now.getDate('+05:30') == 2",
    "now - duration('1.5h') == timestamp('2030-07-01T23:00:00.25+02:00')",
    "[[1], [2]].all(x, x.all(x, x > 0) && size(x) == 1)",
    "true // a comment\n// another\n&& '//' != '' // and a last one",
  ])("%s", (source) => {
    expect(evaluate(source, { input, now })).toBe(true);
  });

  test.each([
    ["input.amount > 1.0", "no such key: amount"],
    ["absent.x", "no value for the variable absent"],
    ["input.list.length", "cannot read length of list"],
    ["now.epochMs", "cannot read epochMs of timestamp"],
    ["input.secret > 1.0", "cannot apply > to string and double"],
    ["input.none < 1.0", "cannot apply < to null and double"],
    ["input[input.secret]", "no such key"],
    ["int(input.secret)", "the string is not a 64-bit integer"],
    ["double('NaN') > 1.0", "NaN cannot be ordered"],
    ["''.matches(input.secret)", "the pattern is not a valid RE2 regular expression"],
    ["now.getHours(input.secret)", "not a time zone, as Europe/Paris and +05:30 are"],
  ])("%s fails, and quotes no data", (source, error) => {
    expect(evaluate(source, { input, now, absent: undefined })).toEqual({ error });
  });

  test("a result that is not a bool fails the test", () => {
    expect(compileCondition(parsed("input.n", ["input"])).test({ input })).toMatchObject({
      message: "expected bool, found double",
    });
  });
});

describe("the step budget", () => {
  const overBudget = { error: "the condition went past the limit of 100000 steps" };

  test("can be spent to the last step, and is whole again for the next evaluation", () => {
    const condition = compileCondition(parsed("list.all(x, x)", ["list"]));
    const list = Array(LIMITS.conditionSteps).fill(true);
    expect(condition.test({ list })).toBe(true);
    expect(condition.test({ list: [...list, true] })).toMatchObject({ message: overBudget.error });
    expect(condition.test({ list })).toBe(true);
  });

  const scope = { list: Array(1000).fill(1), text: "a".repeat(LIMITS.toolInputBytes) };

  test.each([
    "list.all(x, list.all(y, true)) || true",
    "list.all(x, !(2 in list))",
    "list.all(x, list == list)",
    "list.map(x, list + list)",
    "list.map(x, text + text)",
    "list.map(x, size(text))",
    "list.map(x, text.contains('b'))",
    "list.map(x, text <= text)",
    "list.map(x, text.upperAscii())",
    "list.map(x, {text: 1})",
    "list.map(x, timestamp(0).getHours('Asia/Tokyo'))",
    "list.map(x, text).join()",
    "text.split('')",
    "text.substring(0, 1000).replace('a', text)",
    "text.lastIndexOf(text.substring(0, 1000) + 'b')",
    "text.matches('(a|b){50}c')",
    "''.matches('(' + text.substring(0, 900) + '){1000}')",
    `['a']${".map(s, s + s)".repeat(40)}`,
    `[1]${".map(x, [x, x])".repeat(40)}.all(x, x == x)`,
  ])("stops %s", (source) => {
    expect(evaluate(source, scope)).toEqual(overBudget);
  });

  test("allows a search of the largest input, and a pattern that would make others backtrack", () => {
    expect(evaluate("text.lowerAscii().contains('drop table')", scope)).toBe(false);
    expect(evaluate("text.matches('^(a+)+$')", { text: `${"a".repeat(5000)}!` })).toBe(false);
  });
});

test.each([
  ["user.no && input.x", ["canBeFalse"]],
  ["input.x > 1 && user.no", ["canBeFalse"]],
  ["user.yes || input.x > 1", ["canBeTrue"]],
  ["user.missing && input.x", ["canBeFalse", "canFail"]],
  ["input.x == user.missing", ["canFail"]],
  ["user.yes ? !user.yes : input.x", ["canBeFalse"]],
  ["user.roles.exists(r, r == 'admin' && input.x)", ["canBeFalse"]],
  ["[1].all(input, input == 1)", ["canBeTrue"]],
  ["input.list.all(x, x) || user.yes", ["canBeTrue", "canFail"]],
  ["input.x > 1", ["canBeTrue", "canBeFalse", "canFail"]],
])("with input unknown, %s %j", (source, expected) => {
  const partial = compilePartial(parsed(source, ["user", "input"]), ["input"]);
  const outcomes = partial({ user: { yes: true, no: false, roles: ["support"] } });
  expect(Object.entries(outcomes).flatMap(([name, can]) => (can ? name : []))).toEqual(expected);
});
