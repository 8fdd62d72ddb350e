import * as fc from "fast-check";
import { expect, test } from "vitest";
import { compileCondition } from "../../../src/core/cel/index.ts";
import { parsed } from "./support.ts";

const cents = fc.integer({ min: -1e11, max: 1e11 });
const count = fc.integer({ min: 1, max: 1000 });

test.each([
  ["a.x + a.y", fc.tuple(cents, cents).map(([x, y]) => [x / 100, y / 100, (x + y) / 100])],
  ["a.x - a.y", fc.tuple(cents, cents).map(([x, y]) => [x / 100, y / 100, (x - y) / 100])],
  ["a.x * a.y", fc.tuple(cents, count).map(([x, n]) => [x / 100, n, (x * n) / 100])],
  ["a.x / a.y", fc.tuple(cents, count).map(([x, n]) => [(x * n) / 100, n, x / 100])],
])("%s is exact for amounts in cents", async (source, cases) => {
  const condition = compileCondition(parsed(source, ["a"]));
  await fc.assert(
    fc.property(cases, ([x, y, exact]) => {
      expect(condition.evaluate({ a: { x, y } })).toBe(exact);
    }),
    { seed: 1, numRuns: 2000 },
  );
});
