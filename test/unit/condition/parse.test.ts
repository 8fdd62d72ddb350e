import { expect, test } from "vitest";
import { walk } from "../../../src/core/cel/ast.ts";
import { parseCondition, variablesOf } from "../../../src/core/cel/index.ts";
import { parsed } from "./support.ts";

function problemsOf(source: string) {
  const result = parseCondition(source, ["input", "now"]);
  return (result.ok ? [] : result.problems).map(({ message, offset, length }) => [
    source.slice(offset, offset + length),
    message,
  ]);
}

test.each([
  ["1 < inptu.n", "inptu", 'no variable "inptu"; did you mean "input"?'],
  ["constructor", "constructor", 'no variable "constructor"; there are input, now'],
  ["input.all(x, x) && x", "x", 'no variable "x"; there are input, now'],
  ["input.startWith('')", "input.startWith('')", 'did you mean "startsWith"?'],
  ["toString(1)", "toString(1)", 'no function "toString"'],
  ["input.contains()", "input.contains()", "contains takes 1 argument, not 0"],
  ["trim(input)", "trim(input)", "write trim as value.trim(…)"],
  ["has(input)", "has(input)", "write has as has(map.field)"],
  ["input.matches('(?=a)')", "'(?=a)'", "error parsing regexp"],
  ["now + duration('1d')", "'1d'", "the units are h, m, s"],
  ["timestamp('2030-02-30T00:00:00Z')", "'2030-02-30T00:00:00Z'", "not an RFC 3339 timestamp"],
  ["now.getHours('Mars/Olympus')", "'Mars/Olympus'", "not a time zone"],
  ["input.n * 2 > 1", "input.n * 2", "write 2.0"],
  ["input == b'a'", "b'a'", "bytes are not supported"],
  ["Order{id: 1}", "Order", "messages are not supported"],
  ["{1: 2}", "1", "keys must be strings"],
  ["9223372036854775808", "9223372036854775808", "does not fit in 64 bits"],
  ["input.n = 1", "=", 'did you mean "=="?'],
  ["(input.n > 1", "(", "never closed"],
  ["input.s == 'a", "'", "never closed"],
  [" ", " ", "the condition is empty"],
])("%s is refused at %s", (source, underlined, message) => {
  expect(problemsOf(source)).toEqual([[underlined, expect.stringContaining(message)]]);
});

test("every problem is reported at once, in source order", () => {
  expect(problemsOf("a && b").map(([underlined]) => underlined)).toEqual(["a", "b"]);
});

test.each([
  ["length", `'${"a".repeat(8191)}'`, "limit of 8192 characters"],
  ["brackets", `${"(".repeat(33)}1${")".repeat(33)}`, "limit of 32"],
  ["fields", `input${".a".repeat(4000)}`, "limit of 100 levels"],
  ["sums", `1${"+1".repeat(4000)}`, "limit of 100 levels"],
  ["conditionals", `${"1?1:".repeat(2000)}1`, "limit of 100 levels"],
  ["patterns", `''.matches('(${"a".repeat(900)}){1000}')`, "too costly"],
])("too much of %s is refused by name", (_, source, message) => {
  expect(problemsOf(source)).toEqual([[expect.any(String), expect.stringContaining(message)]]);
});

test("a long, flat condition is within the limits", () => {
  expect(problemsOf(`${"input==1||".repeat(800)}false`)).toEqual([]);
  expect(problemsOf(`[${"1,".repeat(4090)}1]`)).toEqual([]);
  expect(problemsOf(`'${"(".repeat(8190)}'`)).toEqual([]);
});

test("each node spans its own source", () => {
  const source = "(a.n + -1.5e3) * 2.0 in [a[')']] || !has(a.b) && a.l.map(x, {'k': x}).size() > 0";
  const texts: string[] = [];
  walk(parsed(source, ["a"]), ({ span }) => {
    texts.push(source.slice(span.offset, span.offset + span.length));
  });
  expect(texts).toEqual(
    expect.arrayContaining([
      source,
      "(a.n + -1.5e3) * 2.0",
      "a.n + -1.5e3",
      "-1.5e3",
      "[a[')']]",
      "a[')']",
      "!has(a.b)",
      "a.l.map(x, {'k': x})",
      "{'k': x}",
      "a.l.map(x, {'k': x}).size()",
    ]),
  );
});

test("a loop's variable is not one of the condition's", () => {
  const expr = parsed("a.all(b, b > c) && d.map(d, d) == []", ["a", "b", "c", "d"]);
  expect([...variablesOf(expr)]).toEqual(["a", "c", "d"]);
});
