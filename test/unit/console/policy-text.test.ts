import * as fc from "fast-check";
import { expect, test } from "vitest";
import { diffLines } from "../../../src/console/pages/policy/diff.tsx";
import { hasClash, mergeTexts } from "../../../src/console/pages/policy/edit-conflict.tsx";

const textOf = (lines: string[]) => lines.map((line) => `${line}\n`).join("");
const linesWith = (...own: string[]) => fc.array(fc.constantFrom("a", "b", "", "+c", ...own));

test("each line of a diff has its own number in its own version", async () => {
  const property = fc.property(linesWith(), linesWith(), (before, after) => {
    const lines = diffLines(textOf(before), textOf(after)).filter(({ kind }) => kind !== "gap");
    expect(lines.length === 0).toBe(textOf(before) === textOf(after));
    for (const { kind, number, text } of lines) {
      expect((kind === "removed" ? before : after)[number - 1]).toBe(text);
    }
  });
  await fc.assert(property, { seed: 5 });
});

test("a merge keeps every line that either person added", async () => {
  const property = fc.property(
    fc.tuple(linesWith(), linesWith("mine"), linesWith("theirs")),
    (texts) => {
      const merged = mergeTexts(...texts.map(textOf)).split("\n");
      const added = (lines) => lines.filter((line) => line === "mine" || line === "theirs").sort();
      expect(added(merged)).toEqual(added(texts.flat()));
    },
  );
  await fc.assert(property, { seed: 5, numRuns: 300 });
});

test("two first versions clash, and a missing last newline does not", () => {
  expect(hasClash(mergeTexts("", "a", "b"))).toBe(true);
  expect(mergeTexts("a\nb\nc", "A\nb\nc", "a\nb\nc\nd\n")).toBe("A\nb\nc\nd\n");
});
