import { connect } from "countersign";
import { attach } from "countersign/guard";
import { afterAll, beforeAll, describe, test, vi } from "vitest";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { loseFirst, passingFaults, proxyPages, startLossyProxy } from "../support/lossy-proxy.ts";
import { newChat, shopBundle } from "../support/shop.ts";

let gateway: Gateway;
const proxies = [];
beforeAll(async () => {
  gateway = await startGateway({
    bundle: shopBundle(undefined, { resourceTypes: { order: { attributes: {} } } }),
  });
});
afterAll(() => Promise.all([gateway?.stop(), ...proxies.map((proxy) => proxy.stop())]));

async function behind(path: string, fault) {
  const proxy = await startLossyProxy(gateway.url, path, fault);
  proxies.push(proxy);
  return { ...(await newChat(gateway)), url: proxy.url, count: proxy.count };
}

async function guarded(fault) {
  const chat = await behind("/v1/run/calls", fault);
  const socket = await chat.socket();
  const run = await attach({ ...chat, key: gateway.backendKey });
  await run.discover(["refund_order"]);
  const execute = vi.fn(() => "refunded");
  const refund = (amount: number, signal?: AbortSignal) =>
    run.call({ tool: "refund_order", toolCallId: "c", input: { amount }, signal }, execute);
  return { chat, socket, execute, refund };
}

describe.concurrent("the model and the audit log agree", () => {
  test.for(passingFaults())("when the release %s", async ([, fault], { expect }) => {
    const { chat, execute, refund } = await guarded(fault);

    expect(await refund(5)).toBe("refunded");
    expect(execute).toHaveBeenCalledOnce();
    await expect.poll(chat.story).toEqual(["allowed_write:external-write", "executed:succeeded"]);
  });

  test("when no release ever arrives", async ({ expect }) => {
    const { chat, execute, refund } = await guarded((response) => response.destroy());

    await expect(refund(5)).rejects.toMatchObject({
      code: "unavailable",
      reason: expect.stringMatching(/did not run.*not known/),
    });
    expect(execute).not.toHaveBeenCalled();
    await expect.poll(chat.story).toEqual(["allowed_write:external-write", "executed:failed"]);
  });

  test("when the call is aborted with its release on the way", async ({ expect }) => {
    const abort = new AbortController();
    const { chat, refund } = await guarded(() => abort.abort());

    await expect(refund(5, abort.signal)).rejects.toMatchObject({ code: "run_ended" });
    await expect.poll(chat.story).toEqual(["allowed_write:external-write", "executed:failed"]);
  });

  test("when a proxy answers for the gateway while a call is parked", async ({ expect }) => {
    const { chat, socket, refund } = await guarded(proxyPages);

    const result = refund(240).catch((error) => error);
    await chat.answer((await socket.next("tool_authorization")).authorizationId);
    expect(await result).toBe("refunded");
  });
});

describe.concurrent("a question that connect asks again is audited once", () => {
  const order = (tenantId: string) => ({ type: "order", id: "A-1", tenantId });

  test.for([
    ["can", (policy, context) => policy.can(context, "write", order(context.tenantId))],
    ["scope", (policy, context) => policy.scope(context, "order", "erase")],
  ])("%s", async ([route, ask], { expect }) => {
    const { url, token, story, count } = await behind(`/v1/${route}`, loseFirst);
    const policy = connect({ url, token });
    const context = await policy.context();

    await ask(policy, context);
    await ask(policy, context);
    // Events arrive in order, so this one shows that the others are in.
    await policy.can(context, "write", order("another"));

    await expect.poll(story).toContain("denied:cross_tenant");
    expect(count()).toBeGreaterThanOrEqual(3);
    expect(await story()).toHaveLength(3);
  });

  test("and a reused requestId hides no other request", async ({ expect }) => {
    const { token, who, story } = await newChat(gateway);
    for (const action of ["write", "erase"]) {
      const body = { action, resource: order(who.tenant), requestId: "same" };
      await gateway.request("POST", "/v1/can", { token, body });
    }
    await expect.poll(story).toHaveLength(2);
  });
});
