import { evictDurableObject, runDurableObjectAlarm } from "cloudflare:test";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { LIMITS } from "../../src/core/protocol/limits.ts";
import { AIRLINE_TOOLS, airlineBundle, RESERVATION } from "../support/airline.ts";
import { gatewayInWorker } from "../support/in-worker.ts";

const MINUTE = 60_000;
const DAY = 24 * 60 * MINUTE;
const pass = (ms) => vi.setSystemTime(Date.now() + ms);

function bundleWith(fact = {}) {
  const facts = { reservation: { ...RESERVATION, maxAge: "10m", ...fact } };
  const tools = AIRLINE_TOOLS.map((it) => (it.facts ? { ...it, facts, editable: true } : it));
  const assistant = { attach: { secret: "BACKEND_KEY" }, tools };
  const sum = "has(facts.reservation) ? 1 : 0";
  return airlineBundle(
    {
      assistant: { ...assistant, deferAfter: "0s", authorizeTimeout: "72h" },
      live: assistant,
      watched: { ...assistant, mode: "observe" },
    },
    { totals: { known: { tools: ["cancel_reservation"], sum, per: "tenant", window: "1h" } } },
  );
}

let gateway;
beforeEach(async () => {
  gateway = await gatewayInWorker(bundleWith());
});
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

async function desk(agent = "assistant") {
  const tenant = crypto.randomUUID();
  const user = gateway.user(tenant);
  const it = {
    ...{ user, tenant },
    run: await user.attach("thread-1", agent),

    async newRun() {
      await it.run.end();
      it.run = await user.attach("thread-1", agent);
    },

    /** Releases a call, and returns the function that reports its result. */
    async start(tool, id) {
      const [{ run }, attempt] = [it, crypto.randomUUID()];
      const call = { tool, input: { id }, attempt, toolCallId: attempt, honours: ["redact"] };
      expect((await run.post("calls", call)).status).toBe("allowed");
      return (output, isError = false) => run.post("results", { attempt, output, isError });
    },

    get: async (id, cabin, more?) =>
      (await it.start("get_reservation", id))({ id, cabin, ...more }),
    cancel: (id, fields?) => it.run.attempt("cancel_reservation", { id }, fields),
    status: async (id) => (await it.cancel(id).ask()).status,
    inbox: async () => (await user.request("GET", "/v1/approvals")).body.approvals,

    async allow(more = {}) {
      const [{ authorizationId }] = await it.inbox();
      const path = `/v1/approvals/${authorizationId}`;
      expect((await user.request("POST", path, { allow: true, ...more })).status).toBe(204);
    },

    async getOthers(count) {
      for (let n = 0; n < count; n++) await it.get(`other-${n}`, "economy");
    },

    kept: () => it.run.inside(({ storage }) => storage.sql.exec("SELECT * FROM results").toArray()),
  };
  return it;
}

describe("a fact", () => {
  test("is the newest result that fits the call, across runs and restarts, and in no other conversation", async () => {
    const it = await desk();
    await it.get("A", "economy");
    await it.get("A", "business");
    await it.get("B", "economy");
    await it.newRun();
    await evictDurableObject(it.run.object);
    expect([await it.status("A"), await it.status("B"), await it.status("C")]).toEqual([
      ...["allowed", "deferred", "deferred"],
    ]);
    it.run = await it.user.attach("thread-2");
    expect(await it.status("A")).toBe("deferred");
  });

  test("is shown with its tool and time, after redaction, and is said to be absent", async () => {
    const it = await desk();
    await it.get("private", "economy", { card: "4242" });
    await it.cancel("private", { facts: { note: "mine" } }).ask();
    await it.cancel("B").ask();
    const [known, unknown] = await it.inbox();
    expect(known.facts).toEqual({ note: "mine", reservation: { id: "private", cabin: "economy" } });
    const { tool, at } = known.factSources.reservation;
    expect([tool, Date.now() - Date.parse(at) < MINUTE]).toEqual(["get_reservation", true]);
    expect([unknown.facts, unknown.factSources]).toEqual([{}, { reservation: null }]);
    expect(JSON.stringify(await it.kept())).not.toContain("4242");
  });

  test("is absent while a newer write is unreported, and comes back if that fails", async () => {
    const it = await desk("live");
    await it.get("A", "business");
    await it.start("get_reservation", "A");
    expect(await it.status("A")).toBe("allowed");
    const report = await it.start("change_reservation", "A");
    expect(await it.status("A")).toBe("parked");
    await report({ id: "A", cabin: "economy" }, true);
    expect(await it.status("A")).toBe("allowed");
    await (await it.start("change_reservation", "A"))({ id: "A", cabin: "economy" });
    expect(await it.status("A")).toBe("parked");
  });

  test("is not taken from a read that began before a write, however late it ends", async () => {
    const it = await desk();
    const report = await it.start("get_reservation", "A");
    await (await it.start("change_reservation", "A"))({ id: "A", cabin: "economy" });
    await report({ id: "A", cabin: "business" });
    expect(await it.status("A")).toBe("deferred");
  });

  test.for([
    ["not_run", "allowed"],
    ["succeeded", "deferred"],
  ])("after a lost write that is settled as %s, frees a call or not", async ([outcome, status]) => {
    const it = await desk();
    await it.get("A", "business");
    await it.start("change_reservation", "A");
    await it.newRun();
    pass(2 * MINUTE);
    await runDurableObjectAlarm(it.run.object);
    const calls = `/tenants/${it.tenant}/calls`;
    const unknown = async () =>
      (await gateway.administer("GET", `${calls}?state=unknown`)).body.calls;
    await expect.poll(unknown).toHaveLength(1);
    const [{ callId }] = await unknown();
    const settled = await gateway.administer("POST", `${calls}/${callId}/outcome`, { outcome });
    expect(settled.status).toBe(204);
    expect(await it.status("A")).toBe(status);
  });

  test.for([
    ["too large", { id: "A", cabin: "business", notes: "x".repeat(LIMITS.keptResultBytes) }],
    ["withheld", "the tool ran, but its output was withheld because it could not be redacted"],
    ["nested too deeply", `${"[".repeat(100)}${"]".repeat(100)}`],
  ])("is never an older result, if a newer one was %s", async ([, output]) => {
    const it = await desk("live");
    await it.get("A", "business");
    await (await it.start("get_reservation", "A"))(output);
    expect(await it.status("A")).toBe("parked");
    await it.get("A", "business");
    expect(await it.status("A")).toBe("allowed");
  });

  test("is not a result from before a write that a later bundle lists", async () => {
    const it = await desk();
    await it.get("A", "business");
    await (await it.start("add_note", "A"))({ id: "A", cabin: "economy" });
    expect(JSON.stringify(await it.kept())).not.toContain("economy");
    await gateway.administer(
      "PUT",
      "/bundle",
      bundleWith({ from: ["get_reservation", "add_note"] }),
    );
    expect(await it.status("A")).toBe("deferred");
  });

  test("is absent past its maxAge", async () => {
    const it = await desk();
    await it.get("A", "business");
    pass(9 * MINUTE);
    expect(await it.status("A")).toBe("allowed");
    pass(2 * MINUTE);
    expect(await it.status("A")).toBe("deferred");
  });

  test("cannot be submitted by a backend, which is told which setting is in the way", async () => {
    const it = await desk();
    const facts = { reservation: { cabin: "business" } };
    expect(await it.cancel("A", { facts }).ask()).toMatchObject({
      status: "denied",
      code: "capability_unavailable",
      reason: expect.stringContaining("agents.assistant.tools"),
    });
    await expect
      .poll(() => gateway.story(it.tenant))
      .toContain("misconfigured:capability_unavailable");
  });

  test("is kept in observe mode too", async () => {
    const it = await desk("watched");
    await it.get("A", "business");
    await it.status("A");
    await it.status("B");
    const asked = async () =>
      (await gateway.story(it.tenant)).filter((kind) => /obligation|allowed/.test(kind));
    await expect
      .poll(asked)
      .toEqual([
        "allowed_write:external-write",
        "obligation:requires-approval",
        "allowed_write:external-write",
      ]);
  });
});

describe("an approved call", () => {
  async function approved() {
    const it = await desk();
    await it.get("A", "economy");
    expect(await it.status("A")).toBe("deferred");
    await it.allow();
    await it.newRun();
    return it;
  }

  test("is claimed on the facts that were approved, however old, and though they are forgotten", async () => {
    const it = await approved();
    await it.getOthers(LIMITS.keptResults + 1);
    pass(DAY / 2);
    await it.newRun();
    expect(await it.status("A")).toBe("allowed");
  });

  test("keeps its approval if a newer result says the same", async () => {
    const it = await approved();
    await (await it.start("get_reservation", "A"))('{"cabin": "economy", "id": "A"}');
    expect(await it.status("A")).toBe("allowed");
  });

  test("is asked again, with the new facts, if a newer result has changed them", async () => {
    const it = await approved();
    await it.get("A", "basic");
    expect(await it.status("A")).toBe("deferred");
    expect(await it.inbox()).toMatchObject([
      { facts: { reservation: { cabin: "basic" } }, replaces: expect.any(String) },
    ]);
    await it.allow();
    expect(await it.status("A")).toBe("allowed");
  });

  test("is asked again even if that newer result has been forgotten", async () => {
    const it = await approved();
    await it.get("A", "basic");
    await it.getOthers(LIMITS.keptResults + 1);
    expect(await it.status("A")).toBe("deferred");
    expect(await it.inbox()).toMatchObject([{ factSources: { reservation: null } }]);
  });

  test("is asked again while a newer write is unreported", async () => {
    const it = await approved();
    await it.start("change_reservation", "A");
    expect(await it.status("A")).toBe("deferred");
  });

  test("is asked again in a live wait too", async () => {
    const it = await desk("live");
    await it.get("A", "economy");
    const call = it.cancel("A");
    const first = await call.ask();
    await it.get("A", "basic");
    await it.allow();
    const second = await call.ask();
    expect([second.status, second.authorizationId === first.authorizationId]).toEqual([
      "parked",
      false,
    ]);
  });

  test("whose edit selects another result is shown with that one before it runs", async () => {
    const it = await desk("live");
    await it.get("A", "economy");
    await it.get("B", "basic");
    const call = it.cancel("A");
    await call.ask();
    await it.allow({ input: { id: "B" } });
    expect((await call.ask()).status).toBe("parked");
    expect(await it.inbox()).toMatchObject([{ facts: { reservation: { id: "B" } } }]);
    await it.allow({ input: { id: "B", note: "same facts" } });
    expect(await call.ask()).toMatchObject({ status: "allowed", input: { id: "B" } });
  });
});

describe("a conversation", () => {
  test("keeps the last 64 results, whatever else is called", async () => {
    const it = await desk();
    await it.get("A", "business");
    await it.getOthers(LIMITS.keptResults - 1);
    for (let n = 0; n < LIMITS.keptCalls; n++) await it.start("add_note", "A");
    expect(await it.status("A")).toBe("allowed");
    await it.getOthers(1);
    expect(await it.status("A")).toBe("deferred");
    const results = (await it.kept()).filter(({ result }) => result !== "null");
    expect(results).toHaveLength(LIMITS.keptResults);
  });

  test("reads and writes as much for a call after a thousand lookups as after a hundred", async () => {
    const it = await desk("live");
    async function rowsAfter(lookups) {
      await it.getOthers(lookups);
      let exec;
      await it.run.inside(({ storage }) => {
        exec = vi.spyOn(Object.getPrototypeOf(storage.sql), "exec");
      });
      await it.get("A", "business");
      await it.status("A");
      await it.status("never looked up");
      const cursors = exec.mock.results.filter((_, n) => /\bresults\b/.test(exec.mock.calls[n][0]));
      exec.mockRestore();
      return it.run.inside(() =>
        cursors.reduce((sum, { value }) => sum + value.rowsRead + value.rowsWritten, 0),
      );
    }
    const early = await rowsAfter(100);
    expect(early).toBeGreaterThan(LIMITS.keptResults);
    expect(await rowsAfter(900)).toBe(early);
  });

  test("prunes results with their runs", async () => {
    const it = await desk();
    await it.get("old", "business");
    await it.newRun();
    pass(60 * DAY);
    await it.newRun();
    await it.get("new", "business");
    await it.run.end();
    pass(45 * DAY);
    await runDurableObjectAlarm(it.run.object);
    expect((await it.kept()).map(({ result }) => JSON.parse(result).input.id)).toEqual(["new"]);
  });
});
