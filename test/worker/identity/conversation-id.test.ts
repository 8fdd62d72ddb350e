import { expect, test } from "vitest";
import { conversationIdOf } from "../../../src/server/http/caller.ts";

const key = { tenantId: "acme", principalId: "user-1", agent: "assistant", threadId: "t1" };

test("a stored conversation keeps its name from release to release", async () => {
  // printf '["acme","user-1","assistant","t1"]' | sha256sum
  expect(await conversationIdOf(key)).toBe(
    "213f604dd092516f923374b3cf9e44a4463fc17fe3492127d50f3db8f5cb35b6",
  );
});

test("moving a separator between two parts names another conversation", async () => {
  expect(await conversationIdOf({ ...key, tenantId: "a:b", principalId: "c" })).not.toBe(
    await conversationIdOf({ ...key, tenantId: "a", principalId: "b:c" }),
  );
});
