import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { askForRefund, officeBundle, onRefunds, refundWith } from "../support/approvals.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { attachRun } from "../support/run.ts";
import { newChat } from "../support/shop.ts";

let gateway: Gateway;
beforeAll(async () => {
  const gatedBy = (authorize: string) => ({
    tools: refundWith({ authorize, inputSchema: undefined }),
  });
  const wary = refundWith({ authorize: "history.untrusted" });
  const agents = {
    principal: gatedBy("totals.mine + input.amount > 100.0"),
    tenant: gatedBy("totals.ours + input.amount > 100.0"),
    conversation: gatedBy("totals.here + input.amount > 100.0"),
    brief: gatedBy("totals.lately > 0.0"),
    checked: gatedBy("input.amount > facts.total"),
    wary: { tools: wary.map((tool) => ({ ...tool, untrusted: tool.effect === "read" })) },
    searching: {
      tools: [...wary, { name: "lookup_web", effect: "read", runsAt: "provider", untrusted: true }],
    },
    sequenced: gatedBy('!("lookup_order" in history.tools)'),
    quota: { tools: [{ name: "lookup_order", effect: "read", authorize: "totals.reads >= 3.0" }] },
    observed: { mode: "observe" },
  };
  const total = (per: string, window = "1h") => ({
    tools: ["refund_order"],
    sum: "input.amount",
    per,
    window,
  });
  const totals = {
    mine: total("principal"),
    ours: total("tenant"),
    here: total("conversation"),
    reads: { ...total("principal"), tools: ["lookup_order"], sum: 1 },
    lately: { ...total("principal", "1s"), sum: 1 },
  };
  const restrictions = [onRefunds("ceiling", "input.amount == 6000", { deny: "Too much." })];
  const bundle = officeBundle(agents, { totals, restrictions });
  bundle.roles.member.permissions.push({
    action: "execute",
    resourceType: "tool",
    ids: ["lookup_web"],
  });
  gateway = await startGateway({ bundle });
});
afterAll(() => gateway.stop());

type Run = Awaited<ReturnType<typeof attachRun>>;
async function refund(run: Run, amount: unknown) {
  const reply = await run.attempt("refund_order", { amount }).ask();
  return reply.code ?? reply.status;
}

describe("totals", () => {
  test.for([
    ["principal", 11],
    ["tenant", 11],
    ["conversation", 100],
  ] as const)(
    "per %s, twenty conversations at once get %i refunds of 9 through",
    async ([per, expected]) => {
      const { who } = await newChat(gateway);
      const runs = await Promise.all(
        Array.from({ length: 20 }, async (_, n) => {
          const token = await gateway.token({
            ...who,
            sub: per === "tenant" ? `user-${n}` : "user-1",
          });
          return attachRun(gateway, { token, agent: per, threadId: `thread-${n}` });
        }),
      );
      const outcomes = await Promise.all(
        runs.map(async (run) => {
          const own = [];
          for (let n = 0; n < 5; n++) own.push(await refund(run, 9));
          return own;
        }),
      );
      expect(outcomes.flat().filter((outcome) => outcome === "allowed")).toHaveLength(expected);
    },
  );

  test("another principal's and another tenant's calls do not count", async () => {
    const chat = await newChat(gateway, "principal");
    await refund(await chat.attach(), 100);
    for (const other of [{ tenant: chat.who.tenant, sub: "user-2" }, {}]) {
      expect(await refund(await (await newChat(gateway, "principal", other)).attach(), 100)).toBe(
        "allowed",
      );
    }
  });

  test("only what is released counts: once, and as it was approved", async () => {
    const chat = await newChat(gateway, "principal");
    const run = await chat.attach();
    expect([await refund(run, 500), await refund(run, -500)]).toEqual(["parked", "allowed"]);
    const twins = [1, 2].map(() =>
      run.attempt("refund_order", { amount: 30 }, { toolCallId: "same" }),
    );
    await Promise.all([...twins, twins[0]].map((attempt) => attempt.ask()));
    expect([await refund(run, 71), await refund(run, 70)]).toEqual(["parked", "allowed"]);

    const other = await newChat(gateway, "principal", { tenant: chat.who.tenant, sub: "user-2" });
    const otherRun = await other.attach();
    const held = otherRun.attempt("refund_order", { amount: 101 });
    await other.answer((await held.ask()).authorizationId);
    await held.ask();
    expect(await refund(otherRun, 0)).toBe("parked");
  });

  test("what was released before a crash still counts after it", async () => {
    const { who, attach } = await newChat(gateway, "tenant");
    expect(await refund(await attach(), 60)).toBe("allowed");
    await gateway.restart();
    const run = await (await newChat(gateway, "tenant", { ...who, sub: "user-2" })).attach();
    expect([await refund(run, 41), await refund(run, 40)]).toEqual(["parked", "allowed"]);
  });

  test("a sum that is no number is a condition error", async () => {
    const run = await (await newChat(gateway, "brief")).attach();
    expect(await run.attempt("refund_order", { amount: "9" }).ask()).toMatchObject({
      code: "condition_error",
      reason: expect.stringContaining(".sum"),
    });
  });

  test("a call stops counting when it leaves the window", async () => {
    const run = await (await newChat(gateway, "brief")).attach();
    const startedAt = Date.now();
    await refund(run, 1);
    await expect.poll(() => refund(run, 1), { interval: 250 }).toBe("allowed");
    expect(Date.now() - startedAt).toBeGreaterThanOrEqual(1000);
  });
});

test("a read that is repeated under one id adds to a total each time that it is released", async () => {
  const run = await (await newChat(gateway, "quota")).attach();
  const statuses = [];
  for (let n = 0; n < 5; n++) {
    statuses.push((await run.attempt("lookup_order", {}, { toolCallId: "same" }).ask()).status);
  }
  expect(statuses).toEqual(["allowed", "allowed", "allowed", "denied", "denied"]);
});

describe("facts", () => {
  test("are read by the gate and shown with the request", async () => {
    const facts = { total: 200 };
    expect((await askForRefund(gateway, 200, "checked", { facts })).reply.status).toBe("allowed");
    const { socket, me } = await askForRefund(gateway, 240, "checked", { facts });
    expect((await socket.next("tool_authorization")).facts).toEqual(facts);
    expect((await me.inbox()).approvals).toMatchObject([{ facts }]);
    expect((await askForRefund(gateway, 1, "checked")).reply.code).toBe("condition_error");
  });

  test("are part of the call: other facts are not covered by an approval", async () => {
    const { run, call, id, me } = await askForRefund(gateway, 240, "checked", {
      facts: { total: 200 },
    });
    await me.answer(id);
    const other = run.attempt(call.tool, call.input, {
      toolCallId: call.toolCallId,
      facts: { total: 1 },
    });
    expect((await other.ask()).status).toBe("parked");
  });
});

describe("history", () => {
  test("is untrusted from a release on, for the rest of the conversation", async () => {
    const chat = await newChat(gateway, "wary");
    const run = await chat.attach();
    expect(await refund(run, 1)).toBe("allowed");
    await run.attempt("lookup_order", {}).ask();
    await run.end();
    expect(await refund(await chat.attach(), 1)).toBe("parked");
  });

  test("is untrusted once a provider's untrusted tool is listed", async () => {
    expect(await refund(await (await newChat(gateway, "searching")).attach(), 1)).toBe("parked");
  });

  test("lists the tools released so far", async () => {
    const run = await (await newChat(gateway, "sequenced")).attach();
    expect(await refund(run, 1)).toBe("parked");
    await run.attempt("lookup_order", {}).ask();
    expect(await refund(run, 1)).toBe("allowed");
  });
});

describe("observe mode", () => {
  test.for([
    ["refund_order", 240, "obligation:requires-approval"],
    ["refund_order", 6000, "denied:restricted"],
    ["delete_customer", 0, "denied:no_permission"],
  ] as const)("%s of %i runs, and the log says %s", async ([tool, amount, wouldBe]) => {
    const chat = await newChat(gateway, "observed");
    const run = await chat.attach();
    expect(run.catalog.tools).toHaveLength(3);
    expect((await run.attempt(tool, { amount }).ask()).status).toBe("allowed");
    await expect.poll(chat.story).toEqual([wouldBe, expect.stringContaining("allowed_write")]);
    expect(await gateway.audit(chat.who.tenant)).toMatchObject([
      { observed: true },
      { observed: true },
    ]);
  });

  test("tokens and tenants are still enforced", async () => {
    const chat = await newChat(gateway, "observed");
    const { token } = await chat.attach();
    const call = { toolCallId: "call_1", tool: "refund_order", input: {}, attempt: "attempt-1" };
    const asUser = await gateway.request("POST", "/v1/run/calls", {
      token: chat.token,
      body: call,
    });
    expect(asUser.status).toBe(401);

    const attributes = { agent: "observed" };
    const resource = { type: "tool", id: "lookup_order", tenantId: "another", attributes };
    const body = { action: "execute", resource };
    expect((await gateway.request("POST", "/v1/can", { token, body })).body).toMatchObject({
      allow: false,
      code: "cross_tenant",
    });
  });

  test("a tool that is not declared is still refused", async () => {
    const run = await (await newChat(gateway, "observed")).attach();
    expect((await run.attempt("other", {}).ask()).code).toBe("not_discovered");
  });
});
