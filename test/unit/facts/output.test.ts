import { expect, test } from "vitest";
import { isFailure, readOutput } from "../../../src/core/facts/output.ts";
import { TOO_LARGE_TO_READ, UNREPORTABLE } from "../../../src/core/protocol/outcomes.ts";
import { WITHHELD } from "../../../src/core/protocol/redact.ts";

const order = { id: "A", total: 5 };
const json = JSON.stringify(order);
const text = (text) => ({ type: "text", text });

test.for([
  ["a value", order, order],
  ["JSON text", json, order],
  ["JSON text from a file", `\uFEFF${JSON.stringify(order, null, 2)}\r\n`, order],
  ["JSON text that was serialized twice", JSON.stringify(json), order],
  ["a number's text", "255.0", 255],
  ["a number too large for a double", '{"id":9007199254740993}', { id: "9007199254740993" }],
  ["prose", "Error: no such order", "Error: no such order"],
  ["an empty text", "", ""],
  ["an MCP result's text", { content: [text(json)] }, order],
  ["an MCP result's prose", { content: [text("one"), text("two")] }, "one\ntwo"],
  ["an MCP result's data", { content: [text("Found it.")], structuredContent: order }, order],
  ["an MCP result's content alone", [text(json), { type: "image", data: "" }], order],
  [
    "a list that Python's server wrapped",
    { content: [text(json)], structuredContent: { result: [order] } },
    [order],
  ],
  [
    "data that only looks wrapped",
    { content: [text('{"result":1}')], structuredContent: { result: 1 } },
    { result: 1 },
  ],
  ["records that only look like parts", [{ type: "image", id: 1 }], [{ type: "image", id: 1 }]],
  ["an empty list", "[]", []],
])("%s is read as its value", ([, output, value]) => {
  expect(readOutput(output)).toEqual(value);
});

test.for([WITHHELD, UNREPORTABLE, TOO_LARGE_TO_READ])("%s is no value", (said) => {
  expect([readOutput(said), readOutput({ content: [text(said)] })]).toEqual([undefined, undefined]);
});

test("an MCP error that a guard passes on is a failure", () => {
  expect([true, false].map((isError) => isFailure({ content: [text(json)], isError }))).toEqual([
    true,
    false,
  ]);
  expect(isFailure({ isError: true })).toBe(false);
});
