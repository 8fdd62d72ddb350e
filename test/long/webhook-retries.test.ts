import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";
import { afterAll, beforeAll, beforeEach, expect, test, vi } from "vitest";
import { close, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { askForRefund, officeBundle, onRefunds, refundWith } from "../support/approvals.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { newWebhookSecret } from "../support/webhook-receiver.ts";

const secret = newWebhookSecret();
const deliveries = [];
let respond;
const receiver = createServer(async (request, response) => {
  const notice = new Webhook(secret).verify(await text(request), request.headers);
  deliveries.push({ ...notice, id: request.headers["webhook-id"], at: Date.now() });
  response.writeHead(...respond(notice)).end();
});
const about = (id, type = "") =>
  deliveries.filter((it) => it.data.authorizationId === id && it.type.endsWith(type));

let gateway: Gateway;
beforeAll(async () => {
  const webhook = {
    url: loopbackUrl(await listen(receiver)),
    secret: { secret: "BACKEND_HOOK" },
    details: true,
  };
  const approvers = {
    roles: ["manager"],
    principals: '["named"]',
    count: 2,
    escalate: [{ after: "2s", roles: ["finance"] }],
    remindEvery: "1500ms",
  };
  const restrictions = [
    onRefunds("large", "input.amount > 1000.0", {
      obligations: [{ kind: "requires-approval", approvers }],
    }),
  ];
  const tools = refundWith({
    summary: '"Refund " + string(input.amount)',
    authorize: "input.amount < 1000.0",
  });
  gateway = await startGateway({
    bundle: officeBundle({ assistant: { tools } }, { webhook, restrictions }),
    vars: { BACKEND_HOOK: secret },
  });
});
beforeEach(() => {
  respond = () => [204];
});
afterAll(() => Promise.all([gateway.stop(), close(receiver)]));

test("escalations and reminders each have an id of their own, and name those who are still to answer", async () => {
  const { chat, id, person, me } = await askForRefund(gateway, 2000);
  const until = (hours) => new Date(Date.now() + hours * 3_600_000).toISOString();
  const members = {
    "user-1": { roles: ["manager"] },
    answered: { roles: ["manager"] },
    heir: { roles: ["director"], identities: { mail: "heir@example.com" } },
    cover: { roles: [], temporaryRoles: [{ role: "manager", until: until(1) }] },
    former: { roles: ["support"], temporaryRoles: [{ role: "manager", until: until(-1) }] },
    treasurer: { roles: ["finance"] },
  };
  for (const [name, body] of Object.entries(members)) {
    await gateway.request("PUT", `/v1/admin/tenants/${chat.who.tenant}/members/${name}`, {
      token: gateway.adminToken,
      body,
    });
  }
  await (await person("answered")).answer(id);
  const last = () => about(id, "reminder").at(-1)?.data;
  await expect.poll(last).toMatchObject({
    summary: "Refund 2000",
    recipients: ["named", "cover", "heir", "treasurer"],
    identities: { heir: { mail: "heir@example.com" } },
  });
  await vi.waitUntil(() => about(id, "reminder").length >= 2, 15_000);
  await me.answer(id, { allow: false });
  await expect
    .poll(() => about(id, "settled"))
    .toMatchObject([{ data: { summary: "Refund 2000" } }]);

  expect(about(id, "requested")[0].data.recipients).not.toContain("treasurer");
  expect(about(id, "escalated")).toHaveLength(1);
  expect(new Set(about(id).map((it) => it.id)).size).toBe(about(id).length);
});

test("a notice that is answered with 410 is not sent again", async () => {
  respond = ({ type }) => [type === "approval.requested" ? 410 : 204];
  const { id, me } = await askForRefund(gateway, 240);
  await me.answer(id, { allow: false });
  await expect
    .poll(() => about(id).map(({ type }) => type))
    .toEqual(["approval.requested", "approval.settled"]);
});

test("nothing is sent before a Retry-After, and the order is kept", async () => {
  respond = () => [429, { "Retry-After": "3" }];
  const { id, me } = await askForRefund(gateway, 240);
  const refused = await vi.waitUntil(() => about(id)[0], 15_000);
  respond = () => [204];
  await me.answer(id, { allow: false });
  await expect.poll(() => about(id)).toHaveLength(3);
  expect(about(id)[1].id).toBe(refused.id);
  expect(about(id)[1].at - refused.at).toBeGreaterThanOrEqual(3000);
});

test.for([[400], [503, { "Retry-After": "1" }]])(
  "a notice that keeps getting %i lets later ones pass, and is still delivered in the end",
  async (refusal) => {
    respond = ({ type }) => (type === "approval.requested" ? refusal : [204]);
    const { id, me } = await askForRefund(gateway, 240);
    await me.answer(id, { allow: false });
    await expect.poll(() => about(id, "settled")).toHaveLength(1);
    respond = () => [204];
    const tries = about(id, "requested").length;
    await expect.poll(() => about(id, "requested")).toHaveLength(tries + 1);
  },
);
