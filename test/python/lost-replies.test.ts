import { afterAll, beforeAll, describe, test } from "vitest";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { passingFaults, proxyPages, startLossyProxy } from "../support/lossy-proxy.ts";
import { newChat, shopBundle } from "../support/shop.ts";
import { startPython } from "./python.ts";

let gateway: Gateway;
const started = [];
beforeAll(async () => {
  gateway = await startGateway({ bundle: shopBundle() });
});
afterAll(() => Promise.all([gateway?.stop(), ...started.map((each) => each.stop())]));

const REFUND = `
import countersign, os, sys
with countersign.attach("assistant", token=os.environ["JWT"], thread_id="thread-1") as run:
    run.discover(["refund_order"])
    try: print(run.call("refund_order", {"amount": int(sys.argv[1])}, lambda _: "refunded"))
    except countersign.CallDeniedError as denial: print(denial.code, denial.reason)`;

async function refund(amount: number, fault) {
  const chat = await newChat(gateway);
  const socket = await chat.socket();
  const proxy = await startLossyProxy(gateway.url, "/v1/run/calls", fault);
  const python = startPython(["-c", REFUND, `${amount}`], {
    COUNTERSIGN_URL: proxy.url,
    COUNTERSIGN_BACKEND_KEY: gateway.backendKey,
    JWT: chat.token,
  });
  started.push(proxy, python);
  return { chat, socket, said: python.exited.then(() => python.output().trim()) };
}

describe.concurrent("the model and the audit log agree", () => {
  test.for(passingFaults())("when the release %s", async ([, fault], { expect }) => {
    const { chat, said } = await refund(5, fault);
    expect(await said).toBe("refunded");
    await expect.poll(chat.story).toEqual(["allowed_write:external-write", "executed:succeeded"]);
  });

  test("when no release ever arrives", async ({ expect }) => {
    const { chat, said } = await refund(5, (response) => response.destroy());
    expect(await said).toMatch(/^unavailable .*did not run.*not known/);
    await expect.poll(chat.story).toEqual(["allowed_write:external-write", "executed:failed"]);
  });

  test("when a proxy answers for the gateway while a call is parked", async ({ expect }) => {
    const { chat, socket, said } = await refund(240, proxyPages);
    await chat.answer((await socket.next("tool_authorization")).authorizationId);
    expect(await said).toBe("refunded");
  });
});
