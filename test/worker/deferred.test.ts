import { evictDurableObject, runDurableObjectAlarm } from "cloudflare:test";
import { afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { TIMING } from "../../src/core/protocol/limits.ts";
import { needs, officeBundle, onRefunds, refundWith } from "../support/approvals.ts";
import { gatewayInWorker } from "../support/in-worker.ts";

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
const pass = (ms) => vi.setSystemTime(Date.now() + ms);

const tools = refundWith({ editable: true, remember: true });
const deferring = { tools, deferAfter: "0s", authorizeTimeout: "72h" };
const bundleWith = (...restrictions) =>
  officeBundle(
    {
      assistant: { ...deferring, delegates: ["other"] },
      other: deferring,
      patient: { ...deferring, deferAfter: "10m" },
      monthly: { ...deferring, authorizeTimeout: "4000h" },
      strict: { ...deferring, ifClosed: "deny" },
      strictAndPatient: { ...deferring, ifClosed: "deny", deferAfter: "10m" },
      live: { tools },
      relayed: { ...deferring, backend: { url: "https://backend.test/", protocol: "frames" } },
    },
    {
      restrictions: [
        onRefunds("large", "input.amount > 1000.0", needs(["manager"], 2)),
        ...restrictions,
      ],
    },
  );

let gateway;
beforeAll(async () => {
  gateway = await gatewayInWorker(bundleWith());
});
afterEach(() => vi.useRealTimers());

/** A requester in a tenant of their own, whose refund has just been submitted. */
async function submitRefund(amount = 240, agent = "assistant", fields = {}) {
  const tenant = crypto.randomUUID();
  const user = gateway.user(tenant);
  const input = { amount };
  const attach = () => user.attach("thread-1", agent);
  const run = await attach();
  const call = run.attempt("refund_order", input, fields);
  const reply = await call.ask();
  const answer = (body = { allow: true }, by = user, id = reply.authorizationId) =>
    by.request("POST", `/v1/approvals/${id}`, body);
  return {
    ...{ tenant, user, input, run, call, reply, attach, answer },
    again: async (given = input, more = fields) =>
      (await attach()).attempt("refund_order", given, more),
    inbox: async () => (await user.request("GET", "/v1/approvals")).body.approvals,
    status: async () =>
      (await user.request("GET", `/v1/approvals/${reply.authorizationId}/status`)).body,
    resume: () => gateway.resume(reply.resumeId, agent),
    story: () => gateway.story(tenant),
    unknown: async () =>
      (await gateway.administer("GET", `/tenants/${tenant}/calls?state=unknown`)).body.calls,
  };
}

async function approvedRefund(...args) {
  const made = await submitRefund(...args);
  await made.run.end();
  expect((await made.answer()).status).toBe(204);
  return made;
}

async function letGuardVanish(run) {
  for (const ms of [TIMING.silentGuardMs, TIMING.silentGuardGraceMs]) {
    pass(ms);
    await runDurableObjectAlarm(run.object);
  }
}

describe("deferring", () => {
  test("a call outlives its run and its object, and runs once in a resumed run two days later", async () => {
    const { tenant, user, run, reply, answer, resume, inbox, story } = await submitRefund();
    const { callId, authorizationId } = reply;
    const text = expect.any(String);
    expect(reply).toEqual({
      status: "deferred",
      callId,
      authorizationId,
      expiresAt: text,
      resumeId: text,
    });
    await run.end();
    await expect.poll(inbox).toMatchObject([{ authorizationId, callId, deferred: true }]);
    await evictDurableObject(run.object);
    pass(2 * DAY);
    expect((await resume()).body.error).toMatchObject({
      code: "conflict",
      details: { state: "pending" },
    });
    expect((await answer()).status).toBe(204);

    const resumed = await resume();
    expect(resumed.status).toBe(201);
    expect(resumed.body).toMatchObject({
      threadId: "thread-1",
      context: { principalId: "user-1", tenantId: tenant, roleIds: ["member", "support"] },
      call: { callId, tool: "refund_order", input: { amount: 240 } },
    });
    const claim = resumed.run.attempt("refund_order", { amount: 240 });
    expect(await claim.ask()).toMatchObject({ status: "allowed", callId, input: { amount: 240 } });
    await claim.report();

    expect((await resume()).body.error.details).toEqual({ state: "claimed" });
    await expect
      .poll(story)
      .toEqual([
        "obligation:requires-approval",
        "approved",
        "allowed_write:external-write",
        "executed:succeeded",
      ]);
    const { events } = (
      await gateway.administer("GET", `/tenants/${tenant}/audit?callId=${callId}`)
    ).body;
    expect(events).toHaveLength(4);
    expect(await user.transcript()).toMatchObject([
      { authorizationId, deferred: "released", output: { authorized: false, pending: true } },
      { authorizationId, output: "paid" },
    ]);
  });

  test("a guard that cannot defer waits as before, and neither joins nor claims", async () => {
    const { run, reply, again } = await approvedRefund();
    const old = await again(undefined, { canDefer: undefined });
    const parked = await old.ask();
    expect(parked.status).toBe("parked");
    expect(parked.callId).not.toBe(reply.callId);
    expect(Date.parse(parked.expiresAt)).toBeLessThanOrEqual(Date.now() + HOUR);
    await letGuardVanish(run);
    expect(await old.ask()).toMatchObject({ status: "denied", code: "run_ended" });
  });

  test("a child run's call is never deferred", async () => {
    const { run } = await submitRefund();
    const child = gateway.runWith((await run.post("children", { agent: "other" })).runToken);
    await child.post("tools", { agent: "other" });
    expect((await child.attempt("refund_order", { amount: 240 }).ask()).status).toBe("parked");
  });

  test("until deferAfter a cancel denies the call, and after it does nothing", async () => {
    const early = await submitRefund(240, "patient");
    await early.call.cancel();
    expect(await early.call.ask()).toMatchObject({ status: "denied", code: "run_ended" });

    const late = await submitRefund();
    await late.call.cancel();
    expect((await late.answer()).status).toBe(204);
  });

  test("ifClosed denies a call only if somebody would wait for it", async () => {
    expect((await submitRefund(240, "strict")).reply.status).toBe("deferred");
    expect((await submitRefund(240, "strictAndPatient")).reply.code).toBe("connection_closed");
  });

  test("a call whose guard has vanished is deferred", async () => {
    const { run, call, answer } = await submitRefund(240, "patient");
    await letGuardVanish(run);
    expect((await call.ask()).status).toBe("deferred");
    expect((await answer()).status).toBe(204);
  });

  test("a request that was held during the approval does not get the release, and the next one does", async () => {
    const { call, answer } = await submitRefund(240, "patient");
    const held = call.ask({ waitSeconds: 20 });
    await scheduler.wait(50);
    await answer();
    expect((await held).status).toBe("parked");
    expect((await call.ask()).status).toBe("allowed");
  });

  test("an approval that nobody collects in 10 s is deferred, and is not logged as a release", async () => {
    const { run, call, answer, story, status } = await submitRefund(240, "patient");
    await answer();
    pass(10_000);
    await runDurableObjectAlarm(run.object);
    await expect.poll(status).toMatchObject({ status: "approved", claimBy: expect.any(String) });
    await expect.poll(story).toEqual(["obligation:requires-approval", "approved"]);
    const { resumeId } = await call.ask();
    expect((await gateway.resume(resumeId, "patient")).status).toBe(201);
  });

  test("the same call again joins the request, and with other facts replaces it", async () => {
    const { reply, again, inbox, answer } = await submitRefund(240, "assistant", {
      facts: { total: 300 },
    });
    expect(await (await again()).ask()).toEqual(reply);
    expect(await inbox()).toHaveLength(1);

    const replaced = await (await again(undefined, { facts: { total: 100 } })).ask();
    expect(replaced).toMatchObject({ status: "deferred", callId: reply.callId });
    expect(await inbox()).toMatchObject([
      {
        authorizationId: replaced.authorizationId,
        replaces: reply.authorizationId,
        facts: { total: 100 },
      },
    ]);
    expect((await answer()).status).toBe(409);
  });

  test("a denial replaces every pending result, and the next identical call gets it, once", async () => {
    const { user, reply, again, answer, resume } = await submitRefund();
    await (await again()).ask();
    await answer({ allow: false, note: "wrong order" });
    const output = { authorized: false, reason: "a person denied this call: wrong order" };
    expect((await user.transcript()).map((it) => [it.deferred, it.output])).toEqual([
      ["denied", output],
      ["denied", output],
    ]);
    expect((await resume()).body.error.details).toEqual({ state: "denied" });

    expect(await (await again()).ask()).toMatchObject({
      code: "denied_by_person",
      callId: reply.callId,
    });
    const fresh = await (await again()).ask();
    expect(fresh.status).toBe("deferred");
    expect(fresh.callId).not.toBe(reply.callId);
  });

  test("an approved call can be denied until it is claimed, but not allowed twice", async () => {
    const { answer, resume, status } = await approvedRefund();
    expect((await answer()).status).toBe(409);
    pass(23 * HOUR);
    const { run } = await resume();
    expect((await answer({ allow: false })).status).toBe(204);
    expect(await status()).toMatchObject({ status: "denied", deniedBy: "user-1" });
    expect((await run.attempt("refund_order", { amount: 240 }).ask()).code).toBe(
      "denied_by_person",
    );
  });

  test("it expires at authorizeTimeout, and once approved at claimTimeout", async () => {
    const unanswered = await submitRefund();
    const unclaimed = await approvedRefund();
    pass(DAY);
    expect(await (await unclaimed.again()).ask()).toMatchObject({
      status: "denied",
      code: "unclaimed",
    });
    pass(2 * DAY);
    expect((await unanswered.answer()).status).toBe(409);
    await expect.poll(unanswered.story).toContain("denied:timeout");
  });

  test("while it waits, the one alarm is its deadline, even with a tab open, and the conversation is not pruned", async () => {
    const { user, run, reply, answer, resume } = await submitRefund(240, "monthly");
    await run.end();
    const tab = await user.openSocket("monthly");
    tab.send("ping");
    const alarm = () => run.inside(({ storage }) => storage.getAlarm());
    await expect
      .poll(async () => (await runDurableObjectAlarm(run.object)) && alarm())
      .toBe(Date.parse(reply.expiresAt));

    tab.close();
    pass(120 * DAY);
    await runDurableObjectAlarm(run.object);
    await answer({ allow: false });
    pass(89 * DAY);
    await runDurableObjectAlarm(run.object);
    expect((await resume()).body.error.details).toEqual({ state: "denied" });
    expect(
      await user.request("GET", "/v1/agents/monthly/transcript?threadId=thread-1"),
    ).toMatchObject({
      body: { messages: [{ deferred: "denied" }] },
    });

    pass(2 * DAY);
    await runDurableObjectAlarm(run.object);
    expect(await alarm()).toBeNull();
  });

  test("an erasure denies it", async () => {
    const { tenant, resume, story, inbox } = await approvedRefund();
    await gateway.administer("DELETE", `/tenants/${tenant}/members/user-1/conversations`);
    expect((await resume()).status).toBe(404);
    expect(await inbox()).toEqual([]);
    expect((await story()).join()).toContain("denied:run_ended");
  });
});

describe("resuming", () => {
  test("a relayed backend that does not claim is tried after a minute and after ten, and then reported", async () => {
    let reply;
    using backend = vi.spyOn(globalThis, "fetch").mockImplementation(async (url, init) => {
      const run = gateway.runWith(new Request(url, init).headers.get("Countersign-Run-Token"));
      await run.post("tools", { agent: "relayed" });
      reply ??= await run.attempt("refund_order", { amount: 240 }).ask();
      const headers = { "Content-Type": "text/event-stream" };
      return new Response('data: {"type":"done"}\n\n', { headers });
    });
    const tenant = crypto.randomUUID();
    const user = gateway.user(tenant);
    const { object, end } = await user.attach("thread-1", "relayed");
    await end();
    (await user.openSocket("relayed")).send(JSON.stringify({ type: "message", text: "go" }));
    await expect.poll(() => reply?.status).toBe("deferred");
    await user.request("POST", `/v1/approvals/${reply.authorizationId}`, { allow: true });

    async function resumesAfter(ms) {
      pass(ms);
      await runDurableObjectAlarm(object);
      await scheduler.wait(100);
      return backend.mock.calls.length - 1;
    }
    const counts = [];
    for (const ms of [0, 50_000, 10_000, 590_000, 10_000, HOUR])
      counts.push(await resumesAfter(ms));
    expect(counts).toEqual([1, 1, 2, 2, 3, 3]);
    await expect
      .poll(() => gateway.story(tenant))
      .toContain("misconfigured:capability_unavailable");
  });

  test("a wrong, foreign or keyless resumeId is refused, and changes nothing", async () => {
    const { reply, resume } = await approvedRefund();
    const wrong = reply.resumeId.replace(/.$/, (last) => (last === "0" ? "1" : "0"));
    const refused = await Promise.all([
      gateway.resume(reply.resumeId, "assistant", "not-the-key"),
      gateway.resume(wrong, "assistant", "not-the-key"),
      gateway.resume(wrong),
      gateway.resume(reply.callId),
      gateway.resume(reply.resumeId, "other"),
      gateway.resume(reply.resumeId, "nobody"),
      gateway.resume(7),
      gateway.resume(undefined),
    ]);
    expect(refused.map(({ status }) => status)).toEqual([403, 403, 404, 404, 404, 404, 400, 401]);
    expect((await resume()).status).toBe(201);
  });

  test("of two resumed runs the slower is refused, also after the result", async () => {
    const { input, resume, inbox } = await approvedRefund();
    const [first, second] = [(await resume()).run, (await resume()).run];
    const claim = first.attempt("refund_order", input);
    expect((await claim.ask()).status).toBe("allowed");
    expect((await first.attempt("refund_order", input).ask()).code).toBe("already_released");
    await claim.report();
    expect((await second.attempt("refund_order", input).ask()).code).toBe("already_released");
    expect(await inbox()).toEqual([]);
  });

  test("another input claims nothing", async () => {
    const { reply, resume } = await approvedRefund();
    const other = await (await resume()).run.attempt("refund_order", { amount: 241 }).ask();
    expect(other.status).toBe("deferred");
    expect(other.callId).not.toBe(reply.callId);
  });

  test.for([240, 120])(
    "after an edit to 120, the input %d claims it and 120 runs",
    async (amount) => {
      const { answer, again, resume } = await submitRefund();
      await answer({ allow: true, input: { amount: 120 } });
      expect((await resume()).body.call.input).toEqual({ amount: 120 });
      expect(await (await again({ amount })).ask()).toMatchObject({
        status: "allowed",
        input: { amount: 120 },
      });
    },
  );

  test("a claim with the input from before an edit is asked for the edited input's facts", async () => {
    const facts = { total: 300 };
    const { answer, again } = await submitRefund(240, "assistant", { facts, refreshesFacts: true });
    await answer({ allow: true, input: { amount: 120 } });
    const claim = await again();
    const { edited } = await claim.ask();
    expect(edited).toEqual({ input: { amount: 120 } });
    expect(await claim.ask({ edited: { ...edited, facts } })).toMatchObject({
      status: "allowed",
      ...edited,
    });
  });

  test("changed facts are asked about again, under a new authorizeTimeout", async () => {
    const { reply, again } = await approvedRefund(240, "assistant", { facts: { total: 300 } });
    pass(20 * HOUR);
    const asked = await (await again(undefined, { facts: { total: 0 } })).ask();
    expect(asked).toMatchObject({
      status: "deferred",
      callId: reply.callId,
      resumeId: reply.resumeId,
    });
    expect(asked.authorizationId).not.toBe(reply.authorizationId);
    expect(Date.parse(asked.expiresAt)).toBeGreaterThan(Date.now() + 71 * HOUR);
  });

  test("it is decided on the policy of that moment", async () => {
    const { input, resume } = await approvedRefund(777);
    await gateway.administer(
      "PUT",
      "/bundle",
      bundleWith(onRefunds("no", "input.amount == 777.0", { deny: "No." })),
    );
    expect((await (await resume()).run.attempt("refund_order", input).ask()).code).toBe(
      "restricted",
    );
    expect((await resume()).body.error.details).toEqual({ state: "denied" });
  });

  test("an approver whose membership has lost the role no longer counts, and one with it in a token does", async () => {
    const { tenant, answer, again, inbox } = await submitRefund(2000);
    const setRoles = (roles) =>
      gateway.administer("PUT", `/tenants/${tenant}/members/m1`, { roles });
    await setRoles(["manager"]);
    await answer();
    await answer(undefined, gateway.user(tenant, "m1", []));
    await answer(undefined, gateway.user(tenant, "m2", ["director"]));
    await setRoles([]);

    const { status, authorizationId } = await (await again()).ask();
    expect(status).toBe("deferred");
    expect(await inbox()).toMatchObject([{ authorizationId, approvedBy: ["user-1", "m2"] }]);
    await answer(undefined, gateway.user(tenant, "m3", ["manager"]), authorizationId);
    expect((await (await again()).ask()).status).toBe("allowed");
  });

  test("a resumed run has the roles of the newest token", async () => {
    const { tenant, input, resume } = await approvedRefund();
    pass(2 * HOUR);
    await gateway.user(tenant, "user-1", []).attach();
    const { body, run } = await resume();
    expect(body.context.roleIds).toEqual(["member"]);
    expect((await run.attempt("refund_order", input).ask()).code).toBe("no_permission");
  });

  test("for claimTimeout after a claim, the same call warns and no remembered answer frees it", async () => {
    const { reply, answer, again, inbox } = await submitRefund();
    await answer({ allow: true, remember: "24h" });
    const claim = await again();
    await claim.ask();
    await claim.report();

    expect((await (await again({ amount: 241 })).ask()).status).toBe("allowed");
    const repeat = await (await again()).ask();
    expect(await inbox()).toMatchObject([
      { repeats: { callId: reply.callId, outcome: "succeeded" } },
    ]);
    await answer({ allow: false }, undefined, repeat.authorizationId);
    await (await again()).ask();
    pass(DAY);
    await (await again()).ask();
    expect((await inbox()).map(({ repeats }) => repeats)).toEqual([undefined]);
  });
});

describe("an unknown outcome", () => {
  async function lostRefund(given: object = { allow: true, remember: "24h" }) {
    const made = await submitRefund(240, "live");
    await made.answer(given);
    const { callId } = await made.call.ask();
    await made.run.end();
    pass(59_000);
    await runDurableObjectAlarm(made.run.object);
    expect(await made.unknown()).toEqual([]);
    await evictDurableObject(made.run.object);
    pass(1000);
    await runDurableObjectAlarm(made.run.object);
    await expect
      .poll(made.unknown)
      .toMatchObject([{ callId, tool: "refund_order", input: { amount: 240 } }]);
    const path = `/tenants/${made.tenant}/calls/${callId}/outcome`;
    return { ...made, callId, path, settle: (body) => gateway.administer("POST", path, body) };
  }

  test("is audited once, warns of a repeat, and is settled by a late result", async () => {
    const { callId, call, again, inbox, story, unknown, settle } = await lostRefund();
    expect((await (await again()).ask()).status).toBe("parked");
    expect(await inbox()).toMatchObject([{ repeats: { callId, outcome: "unknown" } }]);

    await call.report();
    await expect.poll(unknown).toEqual([]);
    await expect.poll(story).toContain("executed:succeeded");
    expect((await story()).filter((it) => it === "outcome_unknown")).toHaveLength(1);
    expect((await settle({ outcome: "failed" })).status).toBe(404);
  });

  test("an edit into the same call is asked again, with the warning", async () => {
    const { callId, input, again, answer, inbox } = await lostRefund({ allow: true });
    const other = await again({ amount: 500 });
    const { authorizationId } = await other.ask();
    expect((await answer({ allow: true, input }, undefined, authorizationId)).status).toBe(204);
    const asked = await other.ask();
    expect(asked.status).toBe("parked");
    expect(await inbox()).toMatchObject([{ input, repeats: { callId, outcome: "unknown" } }]);
    await answer({ allow: true }, undefined, asked.authorizationId);
    expect(await other.ask()).toMatchObject({ status: "allowed", input });
  });

  test("an edit into another call ends the warning", async () => {
    const { again, answer, inbox } = await lostRefund();
    const { authorizationId } = await (await again()).ask();
    await answer({ allow: true, input: { amount: 2000 } }, undefined, authorizationId);
    const shown = (await inbox()).map(({ input, repeats }) => [input.amount, repeats]);
    expect(shown).toEqual([[2000, undefined]]);
  });

  test("is settled once by whoever may write the policy, and the warning ends", async () => {
    const { tenant, user, path, call, again, story, unknown, settle } = await lostRefund();
    expect(
      (await user.request("GET", `/v1/admin/tenants/${tenant}/calls?state=unknown`)).status,
    ).toBe(403);
    expect((await user.request("POST", `/v1/admin${path}`, { outcome: "not_run" })).status).toBe(
      403,
    );
    expect((await settle({ outcome: "maybe" })).status).toBe(400);

    const twice = await Promise.all(
      [1, 2].map(() => settle({ outcome: "not_run", note: "not at the bank" })),
    );
    expect(twice.map(({ status }) => status).sort()).toEqual([204, 404]);
    expect(await unknown()).toEqual([]);
    await call.report();
    expect((await (await again()).ask()).status).toBe("allowed");
    await expect
      .poll(async () => (await story()).filter((it) => it.startsWith("executed")))
      .toEqual(["executed:not_run"]);
    const { body } = await user.request("GET", "/v1/agents/live/transcript?threadId=thread-1");
    expect(body.messages[0].output).toContain("did not run");
  });

  test("stays listed, and can be settled, after its conversation is erased", async () => {
    const { tenant, run, story, unknown } = await submitRefund(5, "live");
    await run.attempt("lookup_order", {}).ask();
    await expect.poll(story).toHaveLength(1);
    await gateway.administer("DELETE", `/tenants/${tenant}/members/user-1/conversations`);
    const [{ callId }, ...others] = await unknown();
    expect(others).toEqual([]);
    const settled = await gateway.administer("POST", `/tenants/${tenant}/calls/${callId}/outcome`, {
      outcome: "succeeded",
    });
    expect(settled.status).toBe(204);
    await expect.poll(story).toContain("executed:succeeded");
    expect(await unknown()).toEqual([]);
  });

  test("warns already while the run of the crashed backend is still open", async () => {
    const { call, answer, again, inbox } = await submitRefund(240, "live");
    await answer();
    const { callId } = await call.ask();
    await (await again()).ask();
    expect(await inbox()).toMatchObject([{ repeats: { callId, outcome: "unknown" } }]);
  });

  test("the list comes in pages, and needs its state", async () => {
    const { tenant, run, unknown } = await submitRefund(1, "live");
    for (const amount of [2, 3]) await run.attempt("refund_order", { amount }).ask();
    await run.end();
    pass(60_000);
    await runDurableObjectAlarm(run.object);
    await expect.poll(unknown).toHaveLength(3);
    const list = (query) => gateway.administer("GET", `/tenants/${tenant}/calls?${query}`);
    const first = (await list("state=unknown&limit=2")).body;
    const second = (await list(`state=unknown&limit=2&after=${first.next}`)).body;
    expect([...first.calls, ...second.calls]).toEqual(await unknown());
    expect(second.next).toBeNull();
    expect((await list("state=pending")).status).toBe(400);
  });
});
