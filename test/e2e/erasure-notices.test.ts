import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { newChat, shopBundle } from "../support/shop.ts";

let isUp = true;
const taken = [];
const receiver = createServer(async (request, response) => {
  const notice = await json(request);
  if (isUp) taken.push(notice);
  response.writeHead(isUp ? 204 : 503).end();
});

let gateway: Gateway;
beforeAll(async () => {
  await once(receiver.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${receiver.address().port}/`;
  gateway = await startGateway({
    bundle: shopBundle(undefined, { webhook: { url, secret: { secret: "BACKEND_HOOK" } } }),
    vars: { BACKEND_HOOK: `whsec_${randomBytes(24).toString("base64")}` },
  });
});
afterAll(async () => {
  await gateway.stop();
  receiver.close();
});

test("an erasure goes through while the webhook is down, which gets its notices later", async () => {
  isUp = false;
  const chat = await newChat(gateway);
  const run = await chat.attach();
  const { authorizationId } = await run.attempt("refund_order", { amount: 240 }).ask();
  const inbox = () => gateway.request("GET", "/v1/approvals", { token: chat.token });
  await expect.poll(async () => (await inbox()).body.approvals).toHaveLength(1);

  const path = `/v1/admin/tenants/${chat.who.tenant}/members/user-1/conversations`;
  const reply = await gateway.request("DELETE", path, { token: gateway.adminToken });
  expect(reply.body).toEqual({ erased: 1, more: false });

  await gateway.restart();
  isUp = true;
  await expect
    .poll(() => taken, { timeout: 15_000 })
    .toMatchObject([
      { type: "approval.requested", data: { authorizationId } },
      { type: "approval.settled", data: { authorizationId, allowed: false, code: "run_ended" } },
    ]);
  expect((await chat.transcript()).messages).toEqual([]);
});
