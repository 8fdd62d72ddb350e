import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { askForRefund, officeBundle } from "../support/approvals.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";

const secret = `whsec_${randomBytes(24).toString("base64")}`;
const deliveries = [];
const receiver = createServer(async (request, response) => {
  const body = await text(request);
  const payload = new Webhook(secret).verify(body, request.headers);
  deliveries.push({ body, payload, id: request.headers["webhook-id"], response });
});

let gateway: Gateway;
beforeAll(async () => {
  await once(receiver.listen(0, "127.0.0.1"), "listening");
  const webhook = {
    url: `http://127.0.0.1:${receiver.address().port}/`,
    secret: { secret: "BACKEND_HOOK" },
  };
  gateway = await startGateway({
    bundle: officeBundle({ assistant: {} }, { webhook }),
    vars: { BACKEND_HOOK: secret },
  });
});
afterAll(async () => {
  await gateway.stop();
  receiver.closeAllConnections();
  receiver.close();
});

async function next(status?: number) {
  const delivery = await vi.waitUntil(() => deliveries.shift(), { timeout: 20_000 });
  if (status) delivery.response.writeHead(status).end();
  return delivery;
}

test("an approval request and its outcome are each sent signed, with a link and no arguments", async () => {
  const { id, me } = await askForRefund(gateway, 240.5);
  const requested = await next(204);
  expect(requested.payload).toMatchObject({
    type: "approval.requested",
    data: {
      authorizationId: id,
      tool: "refund_order",
      url: `${gateway.url}/console/#/inbox/${id}`,
    },
  });
  expect(requested.body).not.toContain("orderId");

  await me.answer(id, { allow: false });
  expect((await next(204)).payload).toMatchObject({
    type: "approval.settled",
    data: { authorizationId: id, allowed: false, code: "denied_by_person" },
  });
});

test("a receiver that hangs delays no decision, and is tried again under the same id, also after a crash", async () => {
  const { call, id, me } = await askForRefund(gateway, 240);
  const hanging = await next();
  await me.answer(id);
  expect((await call.ask()).status).toBe("allowed");

  await gateway.restart();
  expect([(await next(500)).id, (await next(200)).id]).toEqual([hanging.id, hanging.id]);
  expect((await next(200)).payload).toMatchObject({
    type: "approval.settled",
    data: { allowed: true },
  });
});
