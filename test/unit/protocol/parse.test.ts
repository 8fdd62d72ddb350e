import { expect, test } from "vitest";
import * as z from "zod";
import { toErrorBody } from "../../../src/core/protocol/errors.ts";
import { idSchema, parseWith } from "../../../src/core/protocol/parse.ts";

const schema = z.strictObject({ threadId: idSchema, tools: z.array(idSchema).default([]) });

function refusalOf(value: unknown) {
  try {
    parseWith(schema, value, "the body");
  } catch (error) {
    return toErrorBody(error);
  }
  throw new Error("the value was accepted");
}

test("an id of 256 characters is accepted", () => {
  const threadId = "x".repeat(256);
  expect(parseWith(schema, { threadId }, "the body")).toEqual({ threadId, tools: [] });
});

test.each([
  [{}, "threadId: is required"],
  [{ threadId: null }, "threadId: expected string, received null"],
  [{ threadId: "" }, "threadId: must not be empty"],
  [{ threadId: "x".repeat(257) }, "threadId: is longer than the limit of 256 characters"],
  [{ threadId: "\ud800" }, "threadId: holds half of a surrogate pair"],
  [{ threadId: "t", tools: ["a", 1] }, "tools[1]: expected string, received number"],
  [[], "expected object, received array"],
])("a refusal names the field and the cause (%#)", (value, cause) => {
  expect(refusalOf(value)).toMatchObject({
    code: "invalid_input",
    message: `the body is invalid: ${cause}`,
  });
});

test("a refusal stays small however much is wrong", () => {
  const manyFaults = refusalOf({ threadId: "t", tools: Array(10_000).fill(0) });
  expect(manyFaults.details).toHaveLength(20);
  expect(refusalOf({ threadId: "t", ["k".repeat(100_000)]: 1 }).message.length).toBeLessThan(400);
});
