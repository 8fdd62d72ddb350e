import { afterAll, beforeAll, describe, expect, test } from "vitest";
import {
  askForRefund,
  colleague,
  needs,
  officeBundle,
  onRefunds,
  refundWith,
} from "../support/approvals.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { attachRun } from "../support/run.ts";
import { openSocket } from "../support/socket.ts";

let gateway: Gateway;
beforeAll(async () => {
  const remember = "input.orderId == approved.orderId && input.amount <= approved.amount";
  const unasked = refundWith({ authorize: false, editable: true });
  const agents = {
    assistant: { tools: refundWith({ editable: true, remember }), ifClosed: "deny" },
    fixed: {},
    unasked: { tools: unasked, ifClosed: "stop" },
  };
  const restrictions = [
    onRefunds("large", "input.amount > 1000.0", needs(["manager"], 2)),
    onRefunds("huge", "input.amount > 4000.0", needs(["finance"])),
    onRefunds("ceiling", "input.amount > 5000.0", { deny: "Too much." }),
  ];
  gateway = await startGateway({ bundle: officeBundle(agents, { restrictions }) });
});
afterAll(() => gateway.stop());

const refund = (amount: number, agent?: string) => askForRefund(gateway, amount, agent);
const status = async (reply: Promise<{ status: unknown }>) => (await reply).status;

describe("other approvers", () => {
  test("a quorum is of different people, never the requester, and is all on record", async () => {
    const { chat, socket, call, id, person, me } = await refund(2000);
    const first = await person("manager-1", "manager");
    expect((await first.inbox()).approvals).toMatchObject([
      {
        type: "tool_authorization",
        authorizationId: id,
        agent: "assistant",
        principalId: "user-1",
        input: call.input,
        askedBy: ["authorize:assistant/refund_order", "large"],
      },
    ]);
    for (const { answer } of [me, first, first]) expect(await status(answer(id))).toBe(204);
    expect(await status(call.ask())).toBe("parked");
    expect((await first.inbox()).approvals[0].approvedBy).toEqual(["user-1", "manager-1"]);
    expect((await socket.next("approval")).approvedBy).toEqual(["user-1"]);

    await (await person("director-1", "director")).answer(id);
    expect(await status(call.ask())).toBe("allowed");
    expect(await first.inbox()).toEqual({ approvals: [] });
    expect(await status(first.answer(id))).toBe(409);
    await expect
      .poll(async () =>
        (await gateway.audit(chat.who.tenant, { kind: "approved" })).map((e) => e.approverId),
      )
      .toEqual(["user-1", "manager-1", "director-1"]);
  });

  test("a link to an approval request opens for those who may answer it, while it is open", async () => {
    const { call, id, person, me } = await refund(2000);
    const manager = await person("manager-1", "manager");
    const outsider = await colleague(gateway, "another-tenant", "manager-1", ["manager"]);
    const others = [await person("finance-1", "finance"), outsider];
    const statuses = () => Promise.all([me, manager, ...others].map((it) => status(it.read(id))));

    expect((await manager.read(id)).body).toMatchObject({ authorizationId: id, input: call.input });
    expect(await statuses()).toEqual([200, 200, 404, 404]);
    await manager.answer(id, { allow: false });
    await expect.poll(statuses).toEqual([409, 409, 404, 404]);
  });

  test("every obligation must be met", async () => {
    const { call, id, person } = await refund(4500, "unasked");
    for (const sub of ["manager-1", "manager-2"]) await (await person(sub, "manager")).answer(id);
    expect(await status(call.ask())).toBe("parked");
    await (await person("finance-1", "finance")).answer(id);
    expect(await status(call.ask())).toBe("allowed");
  });

  test("many at once release the call once, and the late ones are told", async () => {
    const { socket, call, id, person } = await refund(2000, "unasked");
    const managers = await Promise.all([1, 2, 3, 4].map((n) => person(`manager-${n}`, "manager")));
    const statuses = await Promise.all(managers.map(({ answer }) => status(answer(id))));
    expect(statuses.sort()).toEqual([204, 204, 409, 409]);
    expect(await status(call.ask())).toBe("allowed");
    await socket.next("signal");
    expect(socket.frames.filter(({ type }) => type === "signal")).toHaveLength(1);
  });

  test("of a last yes and a no at once, one wins, and the guard and the log agree", async () => {
    const { chat, call, id, person } = await refund(2000, "unasked");
    const [first, yes, no] = await Promise.all(["a", "b", "c"].map((it) => person(it, "manager")));
    await first.answer(id);
    const statuses = await Promise.all(
      [yes.answer(id), no.answer(id, { allow: false })].map(status),
    );
    expect(statuses.toSorted()).toEqual([204, 409]);
    const won = statuses[0] === 204;
    expect(await status(call.ask())).toBe(won ? "allowed" : "denied");
    const ending = won ? ["approved", "allowed_write:external-write"] : ["denied:denied_by_person"];
    await expect.poll(chat.story).toEqual(["obligation:requires-approval", "approved", ...ending]);
  });

  test.for(["user-1", "manager-2"])("%s can deny, whoever has approved", async (sub) => {
    const { call, id, person } = await refund(2000, "unasked");
    await (await person("manager-1", "manager")).answer(id);
    await (await person(sub, "manager")).answer(id, { allow: false, note: "no" });
    expect((await call.ask()).reason).toBe("a person denied this call: no");
  });

  test("the requester cannot allow what is asked only of others", async () => {
    const { chat, id, me } = await refund(2000, "unasked");
    expect([await status(me.answer(id)), await status(chat.answer(id))]).toEqual([403, 403]);
  });

  test("nobody else sees or answers it: not a colleague, another tenant or a run token", async () => {
    const { run, call, id, person } = await refund(2000, "unasked");
    const foreigner = await colleague(gateway, "another", "manager-1", ["manager"]);
    for (const stranger of [await person("user-2", "support"), foreigner]) {
      expect(await stranger.inbox()).toEqual({ approvals: [] });
      expect(await status(stranger.answer(id, { allow: false }))).toBe(404);
    }
    const body = { allow: true };
    expect(
      await status(gateway.request("POST", `/v1/approvals/${id}`, { token: run.token, body })),
    ).toBe(401);
    expect(await status(call.ask())).toBe("parked");
  });

  test("a manager cannot answer in the requester's place", async () => {
    const { id, person } = await refund(240);
    expect(await status((await person("manager-1", "manager")).answer(id))).toBe(404);
  });

  test("a role counts only if it is held at the answer", async () => {
    const { chat, call, id, person } = await refund(2000, "unasked");
    const setRoles = (sub: string, roles: string[]) =>
      gateway.setMember(chat.who.tenant, sub, roles);
    for (const sub of ["early", "late"]) await setRoles(sub, ["manager"]);
    await (await person("early")).answer(id);
    for (const sub of ["early", "late"]) await setRoles(sub, []);
    expect(await status((await person("late")).answer(id))).toBe(404);
    await (await person("manager-1", "manager")).answer(id);
    expect(await status(call.ask())).toBe("allowed");
  });

  test.for(["assistant", "unasked"])("a call of %s outlives the requester's tab", async (agent) => {
    const { socket, call, id, person, me } = await refund(2000, agent);
    await me.answer(id);
    await socket.close();
    for (const sub of ["manager-1", "manager-2"]) await (await person(sub, "manager")).answer(id);
    expect(await status(call.ask())).toBe("allowed");
  });

  test("a call that still lacks the requester's own answer ends with their tab", async () => {
    const { socket, call, id, person } = await refund(2000);
    await (await person("manager-1", "manager")).answer(id);
    await socket.close();
    expect((await call.ask(25)).code).toBe("connection_closed");
  });

  test("a newer policy asks again at release, under the first deadline", async () => {
    const { chat, socket, call, reply, id, person, me } = await refund(240);
    await me.answer(id);
    await gateway.request("PUT", `/v1/admin/tenants/${chat.who.tenant}/policy`, {
      token: gateway.adminToken,
      body: { restrictions: [onRefunds("ours", "true", needs(["finance"]))] },
    });
    const again = await call.ask();
    expect(again).toMatchObject({ status: "parked", expiresAt: reply.expiresAt });
    expect(await socket.next((frame) => frame.replaces === id)).toMatchObject({
      authorizationId: again.authorizationId,
    });
    expect(await status(me.answer(id))).toBe(409);
    await (await person("finance-1", "finance")).answer(again.authorizationId);
    expect(await status(call.ask())).toBe("allowed");
  });

  test("the inbox comes in pages, oldest first, each request once", async () => {
    const { run, id, person } = await refund(4500, "unasked");
    const ids = [id];
    for (const amount of [2000, 4600, 2001, 4700]) {
      ids.push((await run.attempt("refund_order", { amount }).ask()).authorizationId);
    }
    const { inbox } = await person("both", "manager", "finance");
    const first = await inbox("?limit=3");
    const second = await inbox(`?limit=3&after=${first.next}`);
    expect([...first.approvals, ...second.approvals].map((it) => it.authorizationId)).toEqual(ids);
    expect(second.next).toBeUndefined();
  });
});

describe("edits", () => {
  const to = (amount: unknown) => ({ allow: true, input: { orderId: "A-1", amount } });

  test("what ran is what the guard, the clients, the transcript and the log are told", async () => {
    const { chat, socket, call, id } = await refund(240);
    socket.send({ type: "answer", authorizationId: id, ...to(120) });
    const { input } = to(120);
    expect(await call.ask(25)).toMatchObject({ status: "allowed", input });
    expect((await call.ask()).input).toEqual(input);
    expect(await socket.next("signal")).toMatchObject({ allowed: true, input });
    await call.report("done");
    expect((await chat.transcript()).messages).toMatchObject([{ input, edited: true }]);
    await expect.poll(chat.story).toHaveLength(4);
    const [asked, ...later] = await gateway.audit(chat.who.tenant);
    expect(asked?.input).toEqual({ amount: 240 });
    expect(later.map((event) => event.input)).toEqual(Array(3).fill({ amount: 120 }));
    expect(later[0]?.inputDigest).not.toBe(asked?.inputDigest);
  });

  test.for([
    ["breaks the schema", "assistant", "120", 400],
    ["is restricted", "assistant", 6000, 403],
    ["is of a tool that is not editable", "fixed", 120, 403],
  ] as const)("one that %s leaves the call parked", async ([, agent, amount, expected]) => {
    const { call, id, me } = await refund(240, agent);
    expect(await status(me.answer(id, to(amount)))).toBe(expected);
    expect(await call.ask()).toMatchObject({ status: "parked", authorizationId: id });
  });

  test("an approver cannot edit", async () => {
    const { id, person } = await refund(2000);
    expect(await status((await person("manager-1", "manager")).answer(id, to(1500)))).toBe(403);
  });

  test("one that still needs others voids what they said, and asks again", async () => {
    const { socket, call, id, person, me } = await refund(2000);
    const [first, second] = [
      await person("manager-1", "manager"),
      await person("manager-2", "manager"),
    ];
    await first.answer(id);
    await me.answer(id, to(3000));
    const asked = await socket.next((frame) => frame.replaces === id);
    expect(asked).toMatchObject({ input: { amount: 3000 }, approvedBy: ["user-1"] });
    expect(await status(second.answer(id))).toBe(409);
    await second.answer(asked.authorizationId);
    expect(await status(call.ask())).toBe("parked");
    await first.answer(asked.authorizationId);
    expect(await call.ask()).toMatchObject({ status: "allowed", input: { amount: 3000 } });
  });

  test("against the last allow, exactly one wins, and only approved arguments run", async () => {
    for (let round = 0; round < 5; round++) {
      const { call, id, person, me } = await refund(2000);
      const last = await person("manager-2", "manager");
      await me.answer(id);
      await (await person("manager-1", "manager")).answer(id);
      const [edit, allow] = await Promise.all([
        status(me.answer(id, to(3000))),
        status(last.answer(id)),
      ]);
      expect([edit, allow].sort()).toEqual([204, 409]);
      expect(await call.ask()).toMatchObject(
        allow === 204 ? { input: { amount: 2000 } } : { status: "parked" },
      );
    }
  });
});

describe("remembered answers", () => {
  async function remembered(amount: number, remember = "10m") {
    const asked = await refund(amount);
    expect(await status(asked.me.answer(asked.id, { allow: true, remember }))).toBe(204);
    await asked.call.ask();
    const again = (amount: number, orderId = "A-1") =>
      asked.run.attempt("refund_order", { orderId, amount }).ask();
    const grants = (method: string, id = "") =>
      gateway.request(method, `/v1/agents/assistant/grants${id}?threadId=thread-1`, {
        token: asked.chat.token,
      });
    return { ...asked, again, grants };
  }

  test("free matching calls in that conversation, until revoked", async () => {
    const { chat, again, grants } = await remembered(240);
    expect(await status(again(200))).toBe("allowed");
    expect([await status(again(241)), await status(again(200, "A-2"))]).toEqual([
      "parked",
      "parked",
    ]);
    await expect.poll(chat.story).toContain("approved:remembered");

    const [grant] = (await grants("GET")).body.grants;
    expect(grant).toMatchObject({ tool: "refund_order", approved: { amount: 240 } });
    expect(await status(grants("DELETE", `/${grant.id}`))).toBe(204);
    expect(await status(again(200))).toBe("parked");
  });

  test("count only once their own call is released", async () => {
    const { again, grants, me, id } = await remembered(2000);
    expect(await status(again(1000))).toBe("parked");
    await me.answer(id, { allow: false });
    expect(await status(again(900))).toBe("parked");
    expect((await grants("GET")).body.grants).toEqual([]);
  });

  test("are audited when made and revoked, and each use names the person", async () => {
    const { chat, again, grants } = await remembered(240);
    await again(200);
    const [{ id }] = (await grants("GET")).body.grants;
    await grants("DELETE", `/${id}`);

    const change = { principalId: "user-1", resource: { type: "grant", id } };
    await expect
      .poll(() => gateway.audit(chat.who.tenant, { kind: "policy_changed" }))
      .toMatchObject([
        { ...change, action: "create", input: { amount: 240 } },
        { ...change, action: "revoke" },
      ]);
    expect(await gateway.audit(chat.who.tenant, { kind: "approved" })).toMatchObject([
      { approverId: "user-1" },
      { approverId: "user-1", code: "remembered", reason: `by ${id}` },
    ]);
  });

  test("do not reach another thread", async () => {
    const { chat } = await remembered(240);
    const elsewhere = { ...chat, threadId: "thread-2" };
    await openSocket(gateway, elsewhere);
    const call = (await attachRun(gateway, elsewhere)).attempt("refund_order", {
      orderId: "A-1",
      amount: 200,
    });
    expect(await status(call.ask())).toBe("parked");
  });

  test("expire", async () => {
    const { again, grants } = await remembered(240, "100ms");
    await expect.poll(async () => (await grants("GET")).body.grants).toEqual([]);
    expect(await status(again(200))).toBe("parked");
  });

  test("never lift a denial", async () => {
    const { chat, call, again } = await remembered(240);
    await gateway.request("PUT", `/v1/admin/tenants/${chat.who.tenant}/policy`, {
      token: gateway.adminToken,
      body: { restrictions: [onRefunds("odd", "input.amount == 199", { deny: "Not that." })] },
    });
    await call.ask();
    expect([await status(again(200)), (await again(199)).code]).toEqual(["allowed", "restricted"]);
  });

  test("never stand in for another approver", async () => {
    const { again, me, call, id, person } = await remembered(3000);
    for (const name of ["manager-1", "manager-2"]) await (await person(name, "manager")).answer(id);
    expect(await status(call.ask())).toBe("allowed");
    const { authorizationId } = await again(2000);
    expect(await status(me.answer(authorizationId))).toBe(403);
  });

  test.for([
    ["assistant", "25h", 400],
    ["fixed", "10m", 403],
  ] as const)(
    "are refused for %s and %s, and the call stays parked",
    async ([agent, remember, expected]) => {
      const { call, id, me } = await refund(240, agent);
      expect(await status(me.answer(id, { allow: true, remember }))).toBe(expected);
      expect(await status(call.ask())).toBe("parked");
    },
  );
});
