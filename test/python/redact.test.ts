import { expect, test } from "vitest";
import { FIELDS, REMOVED, UNCHANGED, WITHHELD } from "../unit/protocol/redact-vectors.ts";
import { startPython } from "./python.ts";

const REDACT = `
import countersign, json, sys
output = countersign._redacted(*json.load(sys.stdin))
print(json.dumps("withheld" if output is countersign._WITHHELD else {"output": output}))`;

async function redact(output: unknown, fields = FIELDS) {
  const python = startPython(["-c", REDACT]);
  python.child.stdin.end(JSON.stringify([output, fields]));
  await python.exited;
  return JSON.parse(python.output());
}

test.for(REMOVED)("a field is removed from %s", async ([, output, expected, fields]) => {
  expect(await redact(output, fields)).toEqual({ output: expected });
});

test.for(UNCHANGED)("%j has no such field, and stays as it is", async ([output]) => {
  expect(await redact(output)).toEqual({ output });
});

test.for(WITHHELD)("%s is withheld", async ([, output, fields]) => {
  expect(await redact(output, fields)).toBe("withheld");
});
