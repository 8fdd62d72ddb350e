import { expect, test } from "vitest";
import { RESPONSES } from "../../src/core/model-proxy/apis/responses.ts";
import { readInput } from "../../src/core/model-proxy/calls.ts";
import { callsWithOwnResults } from "../support/model/wire.ts";

test.each(callsWithOwnResults("No."))("$type is refused in its own form", (item, refusal) => {
  const [call] = RESPONSES.callsOf(item);
  expect(readInput(call).obstacle).toMatchObject({ code: "invalid_input" });
  expect(RESPONSES.refusalOf(call, "No.")).toEqual(refusal);
});
