import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { newChat, shopBundle } from "../support/shop.ts";

let gateway: Gateway;
beforeAll(async () => {
  const agents = {
    assistant: {},
    hasty: { authorizeTimeout: "500ms" },
    brief: { authorizeTimeout: "1s", runTimeout: "1s" },
    closed: { attach: undefined },
  };
  const restrictions = [
    {
      id: "ceiling",
      action: "execute",
      resourceType: "tool",
      ids: ["refund_order"],
      when: "has(input.amount) && input.amount > 5000.0",
      deny: "Too much.",
    },
    {
      id: "mask",
      action: "execute",
      resourceType: "tool",
      ids: ["lookup_order"],
      when: "has(input.masked)",
      obligations: [{ kind: "redact", fields: ["card"] }],
    },
  ];
  gateway = await startGateway({ bundle: shopBundle(agents, { restrictions }) });
});
afterAll(() => gateway.stop());

async function heldRefund(agent?: string) {
  const chat = await newChat(gateway, agent);
  const run = await chat.attach();
  const call = run.attempt("refund_order", { amount: 240 });
  const { authorizationId, callId } = await call.ask();
  return { chat, run, call, authorizationId, callId };
}

describe("a held call", () => {
  test("is asked about, released, reported and audited, each once", async () => {
    const chat = await newChat(gateway);
    const socket = await chat.socket();
    const run = await chat.attach();
    const call = run.attempt("refund_order", { amount: 240, note: "private" });
    const reply = call.ask(25);

    const question = await socket.next("tool_authorization");
    expect(question).toMatchObject({ input: call.input, expiresInSeconds: 300, iteration: 1 });
    expect(question.authorizationId).toMatch(/^auth_[0-9a-f]{32}$/);
    expect(await chat.answer(question.authorizationId, "ALLOW")).toMatchObject({ status: 204 });

    const { callId } = question;
    expect(callId).toMatch(/^call_[0-9a-f]{32}$/);
    const release = {
      status: "allowed",
      callId,
      input: call.input,
      obligations: [],
      policyVersion: 1,
    };
    expect(await reply).toEqual(release);
    await call.report({ refunded: 240 });
    await call.report({ refunded: 240 });
    expect(await call.ask()).toEqual(release);
    await run.end();

    await socket.next("done");
    expect(socket.frames.map(({ type }) => type)).toEqual([
      "ready",
      "tool_call",
      "tool_authorization",
      "signal",
      "tool_result",
      "done",
    ]);
    await expect
      .poll(chat.story)
      .toEqual([
        "obligation:requires-approval",
        "approved",
        "allowed_write:external-write",
        "executed:succeeded",
      ]);
    const [approved] = await gateway.audit(chat.who.tenant, { kind: "approved" });
    expect(approved?.approverId).toBe("user-1");
    expect(approved?.input).toEqual({ amount: 240 });
  });

  test("is released to one of many attempts", async () => {
    const { chat, run, call, authorizationId } = await heldRefund();
    const { toolCallId } = call;
    const rivals = Array.from({ length: 8 }, () =>
      run.attempt(call.tool, call.input, { toolCallId }),
    );
    const replies = Promise.all([call, ...rivals].map((attempt) => attempt.ask(25)));
    await chat.answer(authorizationId);
    const outcomes = (await replies).map((reply) => reply.code ?? reply.status).sort();
    expect(outcomes).toEqual(["allowed", ...Array(8).fill("already_released")]);
  });

  test("takes the first of two answers", async () => {
    const { chat, call, authorizationId } = await heldRefund();
    const [allow, deny] = await Promise.all(
      ["allow", "no"].map((w) => chat.answer(authorizationId, w)),
    );
    expect([allow?.status, deny?.status].sort()).toEqual([204, 409]);
    expect((await call.ask()).status).toBe(allow?.status === 204 ? "allowed" : "denied");
  });

  test("gives the model the person's note", async () => {
    const { chat, call, callId, authorizationId } = await heldRefund();
    await chat.post({ "X-Agent-Auth-Id": authorizationId }, { note: "wrong order" });
    const reason = "a person denied this call: wrong order";
    expect(await call.ask()).toEqual({
      status: "denied",
      code: "denied_by_person",
      reason,
      callId,
    });
    expect((await chat.transcript()).messages).toMatchObject([
      { role: "tool", authorizationId, output: { authorized: false, reason }, isError: true },
    ]);
  });

  test("is denied at its deadline, and a late answer changes nothing", async () => {
    const { chat, call, callId, authorizationId } = await heldRefund("hasty");
    const reason = "nobody authorized this call within 500ms";
    expect(await call.ask(25)).toEqual({ status: "denied", code: "timeout", reason, callId });
    expect((await chat.answer(authorizationId)).status).toBe(409);
  });

  test("is denied by the alarm when nobody is asking", async () => {
    const { chat } = await heldRefund("hasty");
    await expect.poll(chat.story).toEqual(["obligation:requires-approval", "denied:timeout"]);
  });

  test("ends with its run, whose token can then only collect", async () => {
    const { chat, run, call } = await heldRefund("brief");
    const socket = await chat.socket(0);
    expect(await call.ask(25)).toMatchObject({ code: "run_ended" });
    expect(await socket.next("error")).toMatchObject({ code: "run_timeout", runId: run.runId });
    expect(await run.attempt("lookup_order", {}).ask()).toMatchObject({ code: "run_ended" });
    expect((await run.post("tools", { agent: "brief" })).status).toBe(401);
  });

  test("is not released once its run has ended, even if it was approved", async () => {
    const { chat, run, call, authorizationId } = await heldRefund();
    await chat.answer(authorizationId);
    await run.end();
    expect(await call.ask()).toMatchObject({ code: "run_ended" });
  });

  test("is decided again at release, under the membership of that moment", async () => {
    const chat = await newChat(gateway, "assistant", { roles: [] });
    await gateway.setMember(chat.who.tenant, "user-1", ["support"]);
    const call = (await chat.attach()).attempt("refund_order", { amount: 240 });
    const { authorizationId } = await call.ask();
    await gateway.setMember(chat.who.tenant, "user-1", []);
    await chat.answer(authorizationId);
    expect(await call.ask()).toMatchObject({ status: "denied", code: "no_permission" });
  });

  test("is denied when its guard cancels, even if the cancellation comes first", async () => {
    const { chat, run, call, authorizationId } = await heldRefund();
    await call.cancel();
    expect((await chat.answer(authorizationId)).status).toBe(409);
    const cancelledFirst = run.attempt("refund_order", { amount: 241 });
    await cancelledFirst.cancel();
    expect(await cancelledFirst.ask()).toMatchObject({ code: "run_ended" });
    expect((await chat.socket()).ready.pending).toEqual([]);
  });

  test("is answered apart from the calls beside it", async () => {
    const { chat, run, call, authorizationId } = await heldRefund();
    const other = run.attempt("refund_order", { amount: 300 }, { toolCallId: call.toolCallId });
    await chat.answer((await other.ask()).authorizationId);
    expect(await run.attempt("refund_order", { amount: 5 }).ask()).toMatchObject({
      status: "allowed",
    });
    expect(await other.ask()).toMatchObject({ status: "allowed", input: { amount: 300 } });
    expect(await call.ask()).toMatchObject({ status: "parked", authorizationId });
  });

  test("is asked afresh when the model repeats it after its result", async () => {
    const { chat, run, call, authorizationId } = await heldRefund();
    await chat.answer(authorizationId);
    await call.ask();
    await call.report("ok");
    const again = await run.attempt(call.tool, call.input, { toolCallId: call.toolCallId }).ask();
    expect(again.status).toBe("parked");
    expect(again.authorizationId).not.toBe(authorizationId);
  });

  test("cannot have its input swapped under the approved attempt", async () => {
    const { chat, run, call, authorizationId } = await heldRefund();
    await chat.answer(authorizationId);
    const { toolCallId, tool, attempt } = call;
    const swapped = await run.post("calls", { toolCallId, tool, attempt, input: { amount: 4000 } });
    expect(swapped.status).toBe(409);
    expect(await call.ask()).toMatchObject({ status: "allowed", input: { amount: 240 } });
  });
});

describe("only its own principal can answer", () => {
  test.for([
    ["another user", { sub: "user-2" }],
    ["the same sub in another tenant", { tenant: "another" }],
  ] as const)("not %s", async ([, difference]) => {
    const { chat, call, authorizationId } = await heldRefund();
    const stranger = await gateway.token({ ...chat.who, ...difference });
    expect((await chat.answer(authorizationId, "allow", stranger)).status).toBe(404);
    expect((await call.ask()).status).toBe("parked");
  });

  test("not a run token", async () => {
    const { chat, run, call, authorizationId } = await heldRefund();
    expect((await chat.answer(authorizationId, "allow", run.token)).status).toBe(401);
    expect((await call.ask()).status).toBe("parked");
  });

  test("not a sub and thread that would join to the same string", async () => {
    const chat = await newChat(gateway, "assistant", { sub: "a:b" });
    const { authorizationId } = await (await chat.attach())
      .attempt("refund_order", { amount: 99 })
      .ask();
    const stranger = await gateway.token({ ...chat.who, sub: "a" });
    const headers = { "X-Agent-Auth-Id": authorizationId, "X-Agent-Auth": "allow" };
    expect((await chat.post(headers, { threadId: "b:thread-1" }, stranger)).status).toBe(404);
  });
});

describe("a call that is refused outright", () => {
  test.for([
    ["delete_customer", {}, "not_discovered"],
    ["no_such_tool", {}, "not_discovered"],
    ["refund_order", { amount: "5" }, "invalid_input"],
    ["refund_order", { amount: 5001 }, "restricted"],
    ["refund_order", {}, "condition_error"],
    ["lookup_order", { masked: true }, "capability_unavailable"],
  ] as const)("%s of %j is %s, and audited", async ([tool, input, code]) => {
    const chat = await newChat(gateway);
    const call = (await chat.attach()).attempt(tool, input);
    expect(await call.ask()).toMatchObject({ status: "denied", code });
    await call.ask();
    expect((await call.report("ran anyway")).status).toBe(409);
    await expect
      .poll(async () => (await chat.story()).filter((line) => line.startsWith("denied")))
      .toEqual([`denied:${code}`]);
  });
});

describe("a run", () => {
  test("is shown what the policy allows, and told once what the bundle lacks", async () => {
    const chat = await newChat(gateway);
    for (const run of [await chat.attach(), await chat.attach()]) {
      const catalog = await run.discover(["refund_order", "delete_customer", "send_mail"]);
      expect(catalog.tools.map(({ name }) => name)).toEqual(["refund_order"]);
      expect(catalog.undeclared).toEqual(["send_mail"]);
      await run.attempt("refund_order", { amount: 1 }).ask();
    }
    const write = "allowed_write:external-write";
    await expect.poll(chat.story).toEqual(["misconfigured:capability_unavailable", write, write]);
  });

  test.for([
    [{ id: 1, card: "4242" }, { id: 1 }],
    ["the card is 4242", expect.stringContaining("withheld")],
  ])("whose guard only says that it redacts cannot show %j", async ([output, shown]) => {
    const chat = await newChat(gateway);
    const socket = await chat.socket();
    const call = (await chat.attach()).attempt(
      "lookup_order",
      { masked: true },
      { honours: ["redact"] },
    );
    expect((await call.ask()).obligations).toEqual([{ kind: "redact", fields: ["card"] }]);
    await call.report(output);
    expect((await socket.next("tool_result")).output).toEqual(shown);
    expect((await chat.transcript()).messages[0].output).toEqual(shown);
    await expect.poll(chat.story).toEqual(["obligation:redact", "executed:succeeded"]);
  });

  test("may repeat a read, but not a write", async () => {
    const run = await (await newChat(gateway)).attach();
    const twice = async (tool: string) => {
      await run.attempt(tool, { amount: 1 }, { toolCallId: "call_0" }).ask();
      return run.attempt(tool, { amount: 1 }, { toolCallId: "call_0" }).ask();
    };
    expect(await twice("lookup_order")).toMatchObject({ status: "allowed" });
    expect(await twice("refund_order")).toMatchObject({ code: "already_released" });
  });

  test("cannot be opened without the agent's key, or used for another agent", async () => {
    const chat = await newChat(gateway);
    const open = (agent: string, key: string) =>
      gateway.request("POST", "/v1/runs", {
        token: chat.token,
        headers: { "Countersign-Backend-Key": key },
        body: { agent, threadId: "t" },
      });
    expect((await open("assistant", "wrong")).status).toBe(403);
    expect((await open("closed", gateway.backendKey)).body.error.message).toContain(
      "agents.closed.attach",
    );
    expect((await (await chat.attach()).post("tools", { agent: "hasty" })).status).toBe(403);
  });

  test("gets back an input with awkward keys exactly as it sent it", async () => {
    const run = await (await newChat(gateway)).attach();
    const input = '{"__proto__":{"amount":1},"constructor":2,"amount":3}';
    const body = `{"toolCallId":"c","tool":"refund_order","attempt":"a","input":${input}}`;
    expect(JSON.stringify((await run.post("calls", body)).body.input)).toBe(input);
  });
});

describe("limits", () => {
  test("the 65th parked call is denied, and names the limit", async () => {
    const run = await (await newChat(gateway)).attach();
    const replies = await Promise.all(
      Array.from({ length: 65 }, () => run.attempt("refund_order", { amount: 240 }).ask()),
    );
    const denied = replies.filter(({ status }) => status !== "parked");
    expect(denied).toMatchObject([{ reason: expect.stringContaining("64 parked calls") }]);
  });

  test("an input may be 256 KiB, and no more", async () => {
    const run = await (await newChat(gateway)).attach();
    const ofSize = (bytes: number) =>
      run.attempt("lookup_order", { a: "x".repeat(bytes - 8) }).ask();
    expect((await ofSize(256 * 1024)).status).toBe("allowed");
    expect((await ofSize(256 * 1024 + 1)).error).toEqual({
      code: "too_large",
      message: "the input is larger than the limit of 256 KiB",
    });
  });

  test.for(["1e999", "9007199254740993"])("%s is refused, never rounded", async (number) => {
    const run = await (await newChat(gateway)).attach();
    const body = `{"toolCallId":"c","tool":"refund_order","attempt":"a","input":{"amount":${number}}}`;
    const { error } = (await run.post("calls", body)).body;
    expect(error).toMatchObject({
      code: "invalid_input",
      message: expect.stringContaining("input.amount"),
    });
  });

  test("a large output reaches live clients whole, and is stored cut", async () => {
    const chat = await newChat(gateway);
    const socket = await chat.socket();
    const call = (await chat.attach()).attempt("lookup_order", {});
    await call.ask();
    const output = "😀".repeat(100_000);
    await call.report(output);
    expect((await socket.next("tool_result")).output).toBe(output);
    const [stored] = (await chat.transcript()).messages;
    expect(stored.truncated).toBe(true);
    expect(stored.output).toBe(`"${"😀".repeat(65_535)}`);
  });
});
