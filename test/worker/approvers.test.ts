import { evictDurableObject, runDurableObjectAlarm } from "cloudflare:test";
import { afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { officeBundle, onRefunds, refundWith } from "../support/approvals.ts";
import { gatewayInWorker } from "../support/in-worker.ts";

const HOUR = 3_600_000;
const pass = (ms) => vi.setSystemTime(Date.now() + ms);
const inHours = (hours) => new Date(Date.now() + hours * HOUR).toISOString();
const asks = (approvers) => ({ obligations: [{ kind: "requires-approval", approvers }] });

const summary = '"Refund " + string(input.amount) + " on " + input.orderId';
const patient = { deferAfter: "0s", authorizeTimeout: "72h" };
const agents = {
  assistant: {
    ...patient,
    tools: refundWith({ authorize: false, summary, editable: "anyone", remember: true }),
  },
  strict: { ...patient, tools: refundWith({ authorize: false, editable: true }) },
};
const kind = (name) => `has(input.kind) && input.kind == "${name}"`;
const restrictions = [
  onRefunds("pair", kind("pair"), asks({ roles: ["manager"], count: 2 })),
  onRefunds("boss", kind("boss"), asks({ principals: "[principal.attributes.manager]" })),
  onRefunds("owners", kind("owners"), asks({ principals: "facts.owners", count: 2 })),
  onRefunds(
    "slow",
    kind("slow"),
    asks({ roles: ["manager"], escalate: [{ after: "4h", roles: ["finance"] }] }),
  ),
  onRefunds("second", "has(input.second)", asks({ roles: ["director"] })),
];

let gateway;
beforeAll(async () => {
  const bundle = officeBundle(agents, { restrictions });
  bundle.roles.admin = { permissions: [{ action: "*", resourceType: "member" }] };
  gateway = await gatewayInWorker(bundle);
});
afterEach(() => vi.useRealTimers());

function office() {
  const tenant = crypto.randomUUID();
  const person = (sub, ...roles) => {
    const user = gateway.user(tenant, sub, roles);
    return {
      ...user,
      answer: async (id, body = { allow: true }) =>
        (await user.request("POST", `/v1/approvals/${id}`, body)).status,
      inbox: async (query = "") => (await user.request("GET", `/v1/approvals${query}`)).body,
      setMember: (id, body) =>
        user.request("PUT", `/v1/admin/tenants/${tenant}/members/${id}`, body),
    };
  };
  const me = person("user-1", "support", "manager");
  const member = (method, id, body?) =>
    gateway.administer(method, `/tenants/${tenant}/members/${id}`, body);
  const audit = async (query) =>
    (await gateway.administer("GET", `/tenants/${tenant}/audit?${query}`)).body.events;

  async function ask(input, fields = {}, agent = "assistant") {
    const run = await me.attach("thread-1", agent);
    const reply = await run.attempt("refund_order", input, fields).ask();
    const again = (given = input) => run.attempt("refund_order", given, fields).ask();
    return { run, reply, id: reply.authorizationId, again };
  }
  return { tenant, person, me, member, audit, ask };
}

describe("a summary", () => {
  test("is on the request and the call's events, where q finds it", async () => {
    const { me, ask, audit } = office();
    await ask({ amount: 240, orderId: "A-17", kind: "pair" });
    await ask({ amount: 5, orderId: "B-100%" });
    expect((await me.inbox()).approvals).toMatchObject([{ summary: "Refund 240 on A-17" }]);
    await expect
      .poll(() => audit("q=0%25"))
      .toMatchObject([{ kind: "allowed_write", summary: "Refund 5 on B-100%" }]);
    expect(await audit("q=on a-17")).toMatchObject([{ kind: "obligation" }]);
    expect(await audit("q=_")).toEqual([]);
  });

  test("that fails is left out, and a long one is cut", async () => {
    const { me, ask } = office();
    expect((await ask({ amount: 1 })).reply.status).toBe("allowed");
    await ask({ amount: 1, kind: "pair" });
    await ask({ amount: 1, kind: "pair", orderId: "😀".repeat(500) });
    const [without, long] = (await me.inbox()).approvals;
    expect(without).not.toHaveProperty("summary");
    expect(long.summary).toMatch(/^Refund 1 on (😀){143}…$/u);
  });
});

describe("named approvers", () => {
  test("only the requester's manager may answer, and needs no role", async () => {
    const { member, ask, person, me } = office();
    await member("PUT", "user-1", { roles: [], attributes: { manager: "boss" } });
    const { id, again } = await ask({ kind: "boss" });
    expect(await person("other", "manager").answer(id)).toBe(404);
    expect(await me.answer(id)).toBe(403);
    expect((await person("boss").inbox()).approvals).toMatchObject([
      { approvers: [{ roles: [], principals: ["boss"] }] },
    ]);
    expect(await person("boss").answer(id)).toBe(204);
    expect((await again()).status).toBe("allowed");
  });

  test("the approval of somebody who is no longer the manager does not count at the claim", async () => {
    const { member, ask, person } = office();
    await member("PUT", "user-1", { roles: [], attributes: { manager: "boss" } });
    const { id, again } = await ask({ kind: "boss" });
    await person("boss").answer(id);
    await member("PUT", "user-1", { roles: [], attributes: { manager: "successor" } });
    expect((await again()).status).toBe("deferred");
    expect((await person("successor").inbox()).approvals).toMatchObject([
      { replaces: id, approvedBy: [] },
    ]);
  });

  test("a requester who is named, or a name that is repeated, makes no quorum", async () => {
    const { ask, person, me } = office();
    const { id, again } = await ask(
      { kind: "owners" },
      { facts: { owners: ["user-1", "a", "a", "b"] } },
    );
    expect([
      await me.answer(id),
      await person("a").answer(id),
      await person("a").answer(id),
    ]).toEqual([403, 204, 204]);
    expect((await again()).status).toBe("deferred");
    await person("b").answer(id);
    expect((await again()).status).toBe("allowed");
  });

  test.for([[undefined], ["a"], [[]], [["a", 1]], [[""]], [Array(33).fill("a")]])(
    "%j in place of a list of ids is a condition_error",
    async ([owners]) => {
      const { reply } = await office().ask({ kind: "owners" }, { facts: { owners } });
      expect(reply).toMatchObject({
        code: "condition_error",
        reason: expect.stringContaining("approvers.principals"),
      });
    },
  );
});

test("after an escalation another role may answer, and its approval holds at the claim", async () => {
  const { ask, person } = office();
  const { id, run } = await ask({ kind: "slow" });
  const finance = person("f", "finance");
  pass(4 * HOUR - 60_000);
  await runDurableObjectAlarm(run.object);
  expect(await finance.answer(id)).toBe(404);
  await evictDurableObject(run.object);
  pass(60_000);
  await runDurableObjectAlarm(run.object);
  await expect.poll(async () => (await finance.inbox()).approvals).toHaveLength(1);
  expect((await person("m", "manager").inbox()).approvals).toHaveLength(1);
  expect(await finance.answer(id)).toBe(204);
  const later = await person("user-1", "support").attach();
  expect((await later.attempt("refund_order", { kind: "slow" }).ask()).status).toBe("allowed");
});

test("a quorum that is met is not escalated while another is awaited", async () => {
  const { ask, person } = office();
  const { id, run } = await ask({ kind: "slow", second: true });
  expect(await person("m", "manager").answer(id)).toBe(204);
  pass(5 * HOUR);
  await runDurableObjectAlarm(run.object);
  expect(await person("d", "director").answer(id)).toBe(204);
  const later = await person("user-1", "support").attach();
  const claim = later.attempt("refund_order", { kind: "slow", second: true });
  const { approvals } = await claim.ask({ listApprovals: true });
  expect(approvals.map(({ escalatedMs }) => escalatedMs)).toEqual([undefined, undefined]);
});

describe("an approver's edit", () => {
  const input = { amount: 900, orderId: "A-1", kind: "pair" };

  test("voids the other approvals, and the requester is asked though no gate asks them", async () => {
    const { ask, person, me } = office();
    const { id, again } = await ask(input);
    const [first, second] = [person("m1", "manager"), person("m2", "manager")];
    await first.answer(id);
    expect(await second.answer(id, { allow: true, input: { ...input, amount: 800 } })).toBe(204);

    const [request] = (await me.inbox()).approvals;
    expect(request).toMatchObject({
      replaces: id,
      editedBy: "m2",
      approvedBy: ["m2"],
      asksRequester: true,
      summary: "Refund 800 on A-1",
    });
    await first.answer(request.authorizationId);
    expect((await again()).status).toBe("deferred");
    expect(await me.answer(request.authorizationId)).toBe(204);
    expect(await again()).toMatchObject({ status: "allowed", input: { amount: 800 } });
  });

  test("that the policy would let run freely still waits for the requester, whatever they had remembered", async () => {
    const { ask, person, me } = office();
    const manager = person("m1", "manager");
    for (const amount of [1, 2]) {
      const { id, again } = await ask({ ...input, amount });
      await manager.answer(id, { allow: true, input: { amount: amount + 10 } });
      expect((await again()).status).toBe("deferred");
      const [{ authorizationId }] = (await me.inbox()).approvals;
      expect(await me.answer(authorizationId, { allow: true, remember: "1h" })).toBe(204);
      expect(await again()).toMatchObject({ status: "allowed", input: { amount: amount + 10 } });
    }
  });

  test("is refused under editable: true, and so is an approver's remember", async () => {
    const { ask, person } = office();
    const manager = person("m1", "manager");
    const strict = await ask(input, {}, "strict");
    expect(await manager.answer(strict.id, { allow: true, input: { amount: 1 } })).toBe(403);
    expect(await manager.answer((await ask(input)).id, { allow: true, remember: "1h" })).toBe(403);
  });
});

describe("a stand-in", () => {
  test("may answer until their role ends, after which their approval no longer counts", async () => {
    const { ask, person, member } = office();
    await member("PUT", "cover", {
      roles: [],
      temporaryRoles: [{ role: "manager", until: inHours(2) }],
    });
    const [first, second] = [await ask({ kind: "slow", n: 1 }), await ask({ kind: "slow", n: 2 })];
    expect(await person("cover").answer(first.id)).toBe(204);
    pass(2 * HOUR);
    expect(await person("cover").answer(second.id)).toBe(404);
    const later = await person("user-1", "support").attach();
    expect((await later.attempt("refund_order", { kind: "slow", n: 1 }).ask()).status).toBe(
      "deferred",
    );
  });

  test("is appointed only by somebody who holds the role for good", async () => {
    const { person, member } = office();
    const temporaryRoles = [{ role: "manager", until: inHours(2) }];
    expect(
      (await person("a", "admin").setMember("cover", { roles: [], temporaryRoles })).status,
    ).toBe(403);
    expect(
      (
        await person("a", "admin", "manager").setMember("cover", {
          roles: ["admin"],
          temporaryRoles,
        })
      ).status,
    ).toBe(200);
    for (const body of [{ roles: ["manager"] }, { roles: [], temporaryRoles }]) {
      expect((await person("cover").setMember("friend", body)).status).toBe(403);
    }
    const longer = [{ role: "manager", until: inHours(200) }];
    for (const changed of [longer, []]) {
      const body = { roles: ["admin"], temporaryRoles: changed };
      expect((await person("a", "admin").setMember("cover", body)).status).toBe(403);
    }
    expect((await member("GET", "cover")).body).toEqual({ roles: ["admin"], temporaryRoles });
  });
});

describe("a membership's identities", () => {
  const identities = { slack: "U1" };

  test("and its temporary roles are kept by a PUT that leaves them out", async () => {
    const { person, member } = office();
    const kept = { identities, temporaryRoles: [{ role: "finance", until: inHours(1) }] };
    await member("PUT", "m", { roles: [], ...kept });
    await member("PUT", "m", { roles: ["manager"] });
    await person("a", "admin").setMember("m", { roles: ["manager", "admin"] });
    expect((await member("GET", "m")).body).toEqual({ roles: ["manager", "admin"], ...kept });
  });

  test("cannot be set or restored with write on member", async () => {
    const { person, member, tenant } = office();
    const admin = person("a", "admin");
    expect((await admin.setMember("m", { roles: [], identities })).status).toBe(403);
    const { policyVersion } = (await member("PUT", "m", { roles: [], identities })).body;
    await member("PUT", "m", { roles: [], identities: {} });
    const restore = `/v1/admin/tenants/${tenant}/members/m/versions/${policyVersion}/restore`;
    expect((await admin.request("POST", restore)).status).toBe(200);
    expect((await member("GET", "m")).body.identities).toEqual({});
  });

  test("belong to one principal of a tenant, also when several are linked at once", async () => {
    const { member } = office();
    const ids = ["a", "b", "c", "d"];
    const replies = await Promise.all(
      ids.map((id) => member("PUT", id, { roles: [], identities })),
    );
    expect(replies.map(({ status }) => status).sort()).toEqual([200, 409, 409, 409]);
    expect((await office().member("PUT", "e", { roles: [], identities })).status).toBe(200);
    await member("DELETE", ids[replies.findIndex(({ status }) => status === 200)]);
    expect((await member("PUT", "e", { roles: [], identities })).status).toBe(200);
  });
});

test("the inbox can list first what needs the reader, and counts those on every page", async () => {
  const { ask, person, me } = office();
  const manager = person("m1", "manager");
  const ids = [];
  for (let n = 0; n < 5; n++) ids.push((await ask({ kind: "pair", n })).id);
  for (const id of ids.slice(0, 3)) await manager.answer(id);

  const first = await manager.inbox("?order=needsYou&limit=3");
  const second = await manager.inbox(`?order=needsYou&limit=3&after=${first.next}`);
  const listed = [...first.approvals, ...second.approvals];
  expect(listed.map(({ authorizationId }) => ids.indexOf(authorizationId))).toEqual([
    3, 4, 0, 1, 2,
  ]);
  expect(listed.map(({ needsYou }) => needsYou)).toEqual([true, true, false, false, false]);
  expect([first.needsYou, second.needsYou, second.next]).toEqual([2, 2, undefined]);
  expect((await me.inbox("?order=needsYou")).needsYou).toBe(0);
});
