import { expect, test } from "vitest";
import { groupByCall } from "../../src/core/audit/calls.ts";

/** Every event has the same run, tool, `toolCallId` and input, unless it says otherwise. */
function positionsByCall(...events) {
  const shared = { runId: "run", resource: { id: "refund" }, toolCallId: "0", inputDigest: "a" };
  const log = events.map((event, id) => ({ id, kind: "allowed_write", ...shared, ...event }));
  return groupByCall(log).map((call) => call.map(({ id }) => id));
}

const executed = { kind: "executed" };

test("calls that are alike in all else are told apart by their callId", () => {
  const [a, b] = [{ callId: "a" }, { callId: "b" }];
  expect(positionsByCall(a, b, { ...b, ...executed }, { ...a, inputDigest: "edited" })).toEqual([
    [0, 3],
    [1, 2],
  ]);
});

test("in events of 0.1.0, the same call after a result is a new one", () => {
  const rival = { kind: "denied", code: "already_released" };
  expect(positionsByCall({}, rival, executed, {}, { inputDigest: "b" })).toEqual([
    [0, 1, 2],
    [3],
    [4],
  ]);
});

test("in events of 0.1.0, a held call is followed through an edit", () => {
  const asked = { kind: "obligation", authorizationId: "first" };
  const askedAgain = { authorizationId: "second", inputDigest: "b" };
  expect(positionsByCall(asked, {}, { ...askedAgain, replaces: "first" }, askedAgain)).toEqual([
    [0, 2, 3],
    [1],
  ]);
});

test("a call that spans the upgrade is one call", () => {
  const held = { authorizationId: "held" };
  const after = [{ ...held, callId: "a" }, { ...executed, callId: "b" }, { callId: "c" }];
  expect(positionsByCall(held, {}, ...after)).toEqual([[0, 2], [1, 3], [4]]);
});
