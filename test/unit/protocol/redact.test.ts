import { expect, test } from "vitest";
import { fieldsToRedact, redactOutput } from "../../../src/core/protocol/redact.ts";
import { redactResult } from "../../../src/server/mcp/tool-result.ts";
import { FIELDS, REMOVED, UNCHANGED, WITHHELD } from "./redact-vectors.ts";

test.for(REMOVED)(
  "a field is removed from %s, and a second pass changes nothing",
  ([, output, expected, fields = FIELDS]) => {
    const before = structuredClone(output);
    expect(redactOutput(output, fields)).toEqual(expected);
    expect(redactOutput(expected, fields)).toEqual(expected);
    expect(output).toEqual(before);
  },
);

test.for(UNCHANGED)("%j has no such field, and stays as it is", ([output]) =>
  expect(redactOutput(output, FIELDS)).toEqual(output),
);

test.for(WITHHELD)("%s is withheld, but only under a redaction", ([, output, fields = FIELDS]) => {
  expect(redactOutput(output, fields)).toBeUndefined();
  expect(redactOutput(output, [])).toBe(output);
});

test.for(REMOVED.filter(([, output]) => output.structuredContent))(
  "the MCP endpoint removes a field from %s",
  ([, output, expected, fields = FIELDS]) =>
    expect(redactResult(output, fields)).toEqual({ ...expected, isError: false }),
);

test("__proto__ and constructor are ordinary keys", () => {
  const output = JSON.parse('{"__proto__":{"card":1,"id":2},"constructor":3}');
  const redacted = redactOutput(output, ["__proto__.card", "constructor"]);
  expect(JSON.stringify(redacted)).toBe('{"__proto__":{"id":2}}');
});

test("the fields of every redaction count", () => {
  const redact = (field: string) => ({ kind: "redact" as const, fields: [field] });
  expect(fieldsToRedact([redact("a"), { kind: "requires-approval" }, redact("b")])).toEqual([
    "a",
    "b",
  ]);
});
