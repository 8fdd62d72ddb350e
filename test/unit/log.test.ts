import { expect, test, vi } from "vitest";
import { CountersignError } from "../../src/core/protocol/errors.ts";
import { logFailure } from "../../src/server/log.ts";

test.each([
  [new CountersignError("unavailable", "no keys"), { code: "unavailable", message: "no keys" }],
  [new TypeError("Failed query: params: card-4242"), { name: "TypeError" }],
  ["a thrown secret", { name: "string" }],
])("a log line holds only a message that was written to be seen (%#)", (thrown, error) => {
  using written = vi.spyOn(console, "error").mockImplementation(() => {});
  logFailure("failed", thrown, { runId: "r1" });
  expect(written.mock.calls).toEqual([[JSON.stringify({ runId: "r1", event: "failed", error })]]);
});

const drizzled = (cause) => new Error("Failed query: select ?\nparams: overloaded", { cause });

test.each([
  ["overloaded", new Error("D1_ERROR: D1 DB is overloaded. Requests queued for too long.")],
  ["overloaded", Object.assign(new Error("card-4242"), { overloaded: true })],
  ["network_lost", new Error("D1_ERROR: Network connection lost.")],
  ["network_lost", new Error("Cannot resolve D1 DB due to transient issue on remote node.")],
  [
    "timeout",
    new Error("D1 DB storage operation exceeded timeout which caused object to be reset."),
  ],
  ["timeout", new DOMException("card-4242", "TimeoutError")],
  ["object_reset", new Error("Durable Object reset because its code was updated.")],
  ["object_reset", new Error("Internal error in D1 DB storage caused object to be reset.")],
  ["memory_limit", new Error("D1 DB's isolate exceeded its memory limit and was reset.")],
  ["cpu_limit", new Error("D1 DB exceeded its CPU time limit and was reset.")],
  ["storage_full", new Error("D1_ERROR: Exceeded maximum DB size")],
  ["quota", new Error("Your account has exceeded D1's free tier daily row read limit.")],
  ["too_large", new Error("string or blob too big: SQLITE_TOOBIG")],
  ["missing_table", drizzled(new Error("no such table: changes: SQLITE_ERROR"))],
  [undefined, drizzled(new Error("card-4242"))],
])("a log line names the class of cause, and nothing of the message (%#: %s)", (cause, thrown) => {
  using written = vi.spyOn(console, "error").mockImplementation(() => {});
  logFailure("failed", thrown);
  expect(JSON.parse(written.mock.calls[0][0]).error).toEqual({ name: thrown.name, cause });
});
