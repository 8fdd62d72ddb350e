import { afterAll, beforeAll, expect, test } from "vitest";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { newChat, SHOP_TOOLS, shopBundle } from "../support/shop.ts";

const onRefund = { id: "ours", action: "execute", resourceType: "tool", ids: ["refund_order"] };
const asks = { ...onRefund, obligations: [{ kind: "requires-approval" }] };
const bundle = (assistant = {}) =>
  shopBundle(
    { assistant, kiosk: { authorizationPolicyId: "public" } },
    {
      policies: {
        public: { restrictions: [{ ...onRefund, id: "no-refunds", deny: "Not here." }] },
      },
    },
  );

let gateway: Gateway;
beforeAll(async () => {
  gateway = await startGateway({ bundle: bundle() });
});
afterAll(() => gateway?.stop());

const admin = (method, { who }, path = "", body?) =>
  gateway.request(method, `/v1/admin/tenants/${who.tenant}/policy${path}`, {
    token: gateway.adminToken,
    body,
  });
async function restrict(chat, ...restrictions) {
  expect((await admin("PUT", chat, "", { restrictions })).status).toBe(200);
}
const toolsOf = async (chat) => (await chat.attach()).catalog.tools.map(({ name }) => name);

test("a tenant's requires-approval parks a call just as authorize does, in that tenant alone", async () => {
  async function approve(chat, amount) {
    const socket = await chat.socket();
    const run = await chat.attach();
    const call = run.attempt("refund_order", { amount });
    const parked = await call.ask();
    await chat.answer(parked.authorizationId);
    const released = await call.ask(25);
    await call.report("done");
    await run.end();
    await socket.next("done");
    await expect.poll(chat.story).toContain("executed:succeeded");
    const story = (await chat.story()).filter((kind) => kind !== "policy_changed");
    return {
      replies: [parked.status, released.status],
      frames: socket.frames.map(({ type }) => type),
      story,
    };
  }
  const [strict, plain] = [await newChat(gateway), await newChat(gateway)];
  await restrict(strict, asks);
  const byTenant = await approve(strict, 5);
  expect(byTenant.replies).toEqual(["parked", "allowed"]);
  expect(byTenant).toEqual(await approve(plain, 240));
  const free = (await plain.attach()).attempt("refund_order", { amount: 5 });
  expect((await free.ask()).status).toBe("allowed");
});

test("a tenant's denial stops an approved call at release, and the log names the tenant's rule", async () => {
  const chat = await newChat(gateway);
  const call = (await chat.attach()).attempt("refund_order", { amount: 240 });
  const { authorizationId } = await call.ask();
  await chat.answer(authorizationId);
  await restrict(chat, { ...onRefund, deny: "Frozen." });
  expect(await call.ask(25)).toEqual({
    status: "denied",
    callId: expect.stringMatching(/^call_/),
    code: "restricted",
    reason: "Frozen.",
  });
  await expect
    .poll(() => gateway.audit(chat.who.tenant, { kind: "denied" }))
    .toMatchObject([{ code: "restricted", ruleId: "tenant:ours" }]);
  expect(await toolsOf(chat)).toEqual(["lookup_order"]);
});

test("an agent's authorizationPolicyId narrows that agent alone", async () => {
  const kiosk = await newChat(gateway, "kiosk");
  const assistant = await newChat(gateway, "assistant", kiosk.who);
  const refund = async (chat) => (await chat.attach()).attempt("refund_order", { amount: 5 }).ask();
  expect([await toolsOf(kiosk), (await refund(kiosk)).status]).toEqual([
    ["lookup_order"],
    "denied",
  ]);
  expect((await refund(assistant)).status).toBe("allowed");
});

test("a tenant cannot block a bundle that outgrows its policy, which then denies and says why", async () => {
  const chat = await newChat(gateway);
  await restrict(chat, { ...asks, ids: ["lookup_order"] });
  const [{ version }] = (await admin("GET", chat, "/versions")).body.versions;
  expect((await admin("GET", chat, "/problems")).body.problems).toEqual([]);

  const [lookup, ...others] = SHOP_TOOLS;
  await gateway.publish(bundle({ tools: [{ ...lookup, runsAt: "provider" }, ...others] }));
  expect(await toolsOf(chat)).toEqual(["refund_order"]);
  const problems = [{ code: "unguarded_tool", path: "restrictions[0]" }];
  expect((await admin("GET", chat, "/problems")).body.problems).toMatchObject(problems);
  const restored = await admin("POST", chat, `/versions/${version}/restore`);
  expect([restored.status, restored.body.error.details]).toMatchObject([422, problems]);

  await gateway.publish(bundle());
  expect(await toolsOf(chat)).toEqual(["lookup_order", "refund_order"]);
});
