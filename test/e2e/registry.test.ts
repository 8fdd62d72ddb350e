import {
  connect,
  createPolicy,
  createToolRegistry,
  delegatingTool,
  gatewayApproval,
} from "countersign";
import { attach } from "countersign/guard";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { colleague, needs, officeBundle, onRefunds } from "../support/approvals.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { newChat } from "../support/shop.ts";

const agent = "assistant";
const oblige = (id: string, ...obligations: object[]) => ({
  id,
  action: "execute",
  resourceType: "tool",
  obligations,
});
const hide = (field: string) => oblige(`hide-${field}`, { kind: "redact", fields: [field] });
const askAboutVips = { ...oblige("vip", { kind: "requires-approval" }), when: "has(input.vip)" };

let gateway: Gateway;
beforeAll(async () => {
  const restrictions = [
    hide("card"),
    askAboutVips,
    onRefunds("large", "input.amount > 1000.0", needs(["manager"])),
  ];
  gateway = await startGateway({ bundle: officeBundle(undefined, { restrictions }) });
});
afterAll(() => gateway?.stop());

/** A host whose own policy, unless `remote`, asks about every call and hides another field. */
async function openHost({ remote = false, principalId = "user-1" } = {}) {
  const chat = await newChat(gateway);
  const socket = await chat.socket();
  const run = await attach({ ...chat, url: gateway.url, key: gateway.backendKey });
  const restrictions = [
    oblige("ask", { kind: "requires-approval" }),
    hide("email"),
    onRefunds("large", "input.amount > 1000.0", needs(["manager"])),
    onRefunds("huge", "input.amount > 3000.0", needs(["manager"], 2)),
  ];
  const policy = remote
    ? connect({ url: gateway.url, agent, token: chat.token })
    : createPolicy(officeBundle(undefined, { restrictions }), { audit() {} });
  const context = remote
    ? await policy.context()
    : { principalId, tenantId: chat.who.tenant, roleIds: ["support"] };

  const execute = vi.fn(({ amount }) => ({ amount, card: "4242", email: "user-1@example.com" }));
  const sink = vi.fn();
  const deps = { policy, agent, onMisconfiguration: sink };
  const tools = ["refund_order", "lookup_order"].map((name) =>
    delegatingTool({ name, execute }, { ...deps, approvals: gatewayApproval(run) }),
  );
  const providers = [{ listTools: () => tools }];
  const registry = createToolRegistry({ ...deps, providers, approval: gatewayApproval(run) });

  return {
    chat,
    socket,
    execute,
    sink,
    /** Resolves to the output, or to the error. */
    call: (input: object, tool = "refund_order") =>
      registry.execute(context, { tool, toolCallId: "call_0", input }).catch((error) => error),
    async answer(allow: boolean) {
      const { authorizationId } = await socket.next("tool_authorization");
      socket.send({ type: "answer", authorizationId, allow });
    },
  };
}

test("one answer satisfies both layers, both policies redact, and the call closes", async () => {
  const { call, answer, socket, execute, chat } = await openHost();

  const first = call({ amount: 240 });
  await answer(true);
  expect(await first).toEqual({ amount: 240 });
  expect((await socket.next("tool_result")).output).toEqual({ amount: 240 });
  await expect.poll(chat.story).toContain("executed:succeeded");

  const second = call({ amount: 240 });
  await answer(false);
  expect(await second).toMatchObject({
    code: "approval_required",
    reason: "a person denied this call",
  });
  expect(execute).toHaveBeenCalledOnce();
});

test("a call that the gateway releases unasked is not approved", async () => {
  const { call, execute, sink, socket } = await openHost();
  const misconfigured = {
    code: "capability_unavailable",
    reason: expect.stringContaining("without asking"),
  };

  expect([await call({ amount: 5 }), await call({ amount: 5 })]).toMatchObject([
    misconfigured,
    misconfigured,
  ]);
  expect(execute).not.toHaveBeenCalled();
  expect(sink).toHaveBeenCalledOnce();
  expect(await socket.next("tool_result")).toMatchObject({ isError: true });
});

test.for([
  ["meet the host's quorum", 2000, { amount: 2000 }],
  ["fall short of a larger one", 4000, { code: "approval_required" }],
])("the gateway's approvers %s", async ([, amount, expected]) => {
  const { call, chat, socket } = await openHost();
  const manager = await colleague(gateway, chat.who.tenant, "manager-1", ["director"]);

  const result = call({ amount });
  const { authorizationId } = await socket.next("tool_authorization");
  await manager.answer(authorizationId);
  await chat.answer(authorizationId);
  expect(await result).toMatchObject(expected);
});

test("one person's run cannot approve another's call", async () => {
  const { call, execute } = await openHost({ principalId: "user-2" });

  expect((await call({ amount: 240 })).reason).toContain("another principal");
  expect(execute).not.toHaveBeenCalled();
});

test("one approval of a read runs it once, however many wait for it", async () => {
  const { call, answer, execute } = await openHost();

  const calls = [1, 2].map(() => call({ vip: true }, "lookup_order"));
  expect(await Promise.race(calls)).toMatchObject({ code: "approval_required" });
  await answer(true);
  await Promise.all(calls);

  expect(execute).toHaveBeenCalledOnce();
});

test("over connect, a free call runs and a gated one waits for the person", async () => {
  const { call, answer } = await openHost({ remote: true });

  expect(await call({ amount: 5 })).toEqual({ amount: 5, email: "user-1@example.com" });
  const gated = call({ amount: 240 });
  await answer(true);
  expect(await gated).toEqual({ amount: 240, email: "user-1@example.com" });
});
