import { inspect } from "node:util";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import * as guard from "../../src/sdk/guard/index.ts";
import { connect, createToolRegistry } from "../../src/sdk/index.ts";

const { CallDeniedError, CountersignBaseError, CountersignError } = guard;
const context = { principalId: "ann", tenantId: "acme", roleIds: [] };

const url = "https://gateway.invalid";
const networkError = new TypeError("fetch failed");

beforeEach(() => {
  vi.useFakeTimers();
  vi.stubGlobal("fetch", () => Promise.reject(networkError));
});
afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllGlobals();
});

test("every public error has the base class, and a denial is still no CountersignError", () => {
  const ofCalls = [
    new CallDeniedError({ code: "timeout", reason: "late" }),
    new guard.EditedCallError({ edited: true, note: "", input: {} }, new Error("failed")),
    new guard.OutputWithheldError({ toolFailed: true }),
  ];
  for (const error of [new CountersignError("forbidden", "no"), ...ofCalls]) {
    expect(error).toBeInstanceOf(CountersignBaseError);
    expect(error).toBeInstanceOf(Error);
  }
  for (const error of ofCalls) {
    expect(error).not.toBeInstanceOf(CountersignError);
    expect(String(error)).toBe(error.message);
  }
});

test("a denial for want of a gateway leads to the network's error, and shows no token", async () => {
  const request = { headers: { "countersign-run-token": "secret-token" } };
  const run = guard.relayed({ agent: "assistant", request, url });
  const call = run.call({ tool: "refund_order", toolCallId: "1", input: {} }, () => "ran");
  const [error] = await Promise.all([call.catch((it) => it), vi.advanceTimersByTimeAsync(20_000)]);
  expect(error).toBeInstanceOf(CallDeniedError);
  expect(error.cause).toBeInstanceOf(CountersignError);
  expect(error.cause.cause).toBe(networkError);
  expect(inspect(error, { depth: null })).not.toContain("secret-token");
});

test("a provider's error is the denial's cause, and stays out of what the model reads", async () => {
  const cause = new Error("password=hunter2");
  const registry = createToolRegistry({
    policy: connect({ url, token: "unused" }),
    agent: "assistant",
    providers: [{ listTools: () => Promise.reject(cause) }],
  });
  const call = registry.execute(context, { tool: "refund_order", toolCallId: "1", input: {} });
  const error = await call.catch((it) => it);
  expect(error.cause).toBe(cause);
  expect(String(error)).not.toContain("hunter2");
});

test("an error that would quote the token is not kept as a cause", async () => {
  const policy = connect({ url, token: "secret\ntoken" });
  const error = await policy.context().catch((it) => it);
  expect(error.code).toBe("unauthorized");
  expect(inspect(error)).not.toContain("secret");
});
