import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { expect, test, vi } from "vitest";
import { CountersignError } from "../../src/core/protocol/errors.ts";
import { MEMORY, SMALL_BYTES } from "../../src/server/durable/memory-budget.ts";
import { Alarm, migrate, objectClient, replyWith } from "../../src/server/durable/object.ts";

function withEmptyStorage(name, work) {
  return runInDurableObject(env.TENANTS.getByName(name), async (_, { storage }) => {
    await storage.deleteAll();
    await work(storage);
  });
}

test("an object runs each migration once, and a failed upgrade changes nothing", () =>
  withEmptyStorage("migrate", (storage) => {
    const steps = ["CREATE TABLE t (n); INSERT INTO t VALUES (1);", "INSERT INTO t VALUES (2)"];
    const rows = () => [...storage.sql.exec("SELECT n FROM t").raw()].flat();
    migrate(storage, steps.slice(0, 1));
    expect(() => migrate(storage, [...steps, "NOT SQL"])).toThrow();
    expect(rows()).toEqual([1]);
    migrate(storage, steps);
    migrate(storage, steps);
    expect(rows()).toEqual([1, 2]);
    expect(() => migrate(storage, steps.slice(0, 1))).toThrow("schema is version 2");
  }));

test("an alarm is written only to move it earlier, also by an object that has just woken", () =>
  withEmptyStorage("alarm", async (storage) => {
    const at = Date.now() + 3_600_000;
    await storage.setAlarm(at);
    const setAlarm = vi.spyOn(storage, "setAlarm");
    const alarm = new Alarm(storage);
    for (const time of [at + 1, undefined, at, at - 1, at - 1]) alarm.wakeBy(time);
    await expect.poll(() => storage.getAlarm()).toBe(at - 1);
    await alarm.handle(() => alarm.wakeBy(at + 5));
    expect(setAlarm.mock.calls).toEqual([[at - 1], [at + 5]]);
    await storage.deleteAlarm();
  }));

test("an alarm whose work fails is set again, so that it outlasts the platform's six retries", () =>
  withEmptyStorage("failing", async (storage) => {
    await new Alarm(storage).handle(() => Promise.reject(new Error("down")));
    expect(await storage.getAlarm()).toBeGreaterThan(Date.now());
    await storage.deleteAlarm();
  }));

const callWith = (invoke, options?) =>
  objectClient(env, "TENANTS", "call")[options?.retry ? "retrying" : "once"](invoke);

test("an object's own error reaches the caller, and any other is hidden", async () => {
  const details = [{ path: "a", message: "b" }];
  const failWith = (error) => callWith(() => replyWith(() => Promise.reject(error)));
  await expect(
    failWith(new CountersignError("conflict", "settled", details)),
  ).rejects.toMatchObject({ code: "conflict", message: "settled", details });
  await expect(failWith(new Error("secret"))).rejects.toMatchObject({
    code: "unavailable",
    message: expect.not.stringContaining("secret"),
  });
});

test.each([
  [{ retryable: true }, true, 3],
  [{ retryable: true }, false, 1],
  [{ retryable: true, overloaded: true }, true, 1],
  [{}, true, 1],
])("a failure marked %j, with retry %s, is tried on %i stubs", async (marks, retry, tries) => {
  const invoke = vi.fn((_stub) => Promise.reject(Object.assign(new Error("lost"), marks)));
  await expect(callWith(invoke, { retry })).rejects.toMatchObject({ code: "unavailable" });
  expect(new Set(invoke.mock.calls.flat()).size).toBe(tries);
});

test.each(["uploads", "histories"])("large %s take turns, though there is room", async (name) => {
  const admittedAt = async (bytes) => {
    using _reservation = await MEMORY[name].reserve(bytes);
    return Date.now();
  };
  const large = 4.8 * 1024 * 1024;
  const first = Date.now();
  await admittedAt(large);
  const order = [];
  const second = admittedAt(large).finally(() => order.push("large"));
  await admittedAt(SMALL_BYTES).finally(() => order.push("small"));
  expect((await second) - first).toBeGreaterThanOrEqual(99);
  expect(order).toEqual(["small", "large"]);
});

// Local workerd has no jurisdictions, so this goes as far as the namespace that is asked for.
test("with JURISDICTION, an object is named within that jurisdiction", async () => {
  const TENANTS = { jurisdiction: (where) => ({ getByName: (name) => `${where}/${name}` }) };
  const client = objectClient({ TENANTS, JURISDICTION: "eu" }, "TENANTS", "acme");
  expect(await client.once(async (stub) => ({ ok: true, value: stub }))).toBe("eu/acme");
});
