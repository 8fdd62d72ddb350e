import { afterAll, beforeAll, expect, test } from "vitest";
import { askForRefund, needs, officeBundle, onRefunds, refundWith } from "../support/approvals.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";

let gateway: Gateway;
beforeAll(async () => {
  const agents = {
    assistant: { tools: refundWith({ editable: true }) },
    hasty: { authorizeTimeout: "1s" },
  };
  const restrictions = [onRefunds("large", "input.amount > 1000.0", needs(["manager"]))];
  gateway = await startGateway({ bundle: officeBundle(agents, { restrictions }) });
});
afterAll(() => gateway.stop());

async function read({ who }, id: string, claims: object = {}) {
  const token = await gateway.token({
    tenant: who.tenant,
    sub: "m",
    roles: ["manager"],
    ...claims,
  });
  return gateway.request("GET", `/v1/approvals/${id}/status`, { token });
}
const expectStatus = (chat, id: string, status: object) =>
  expect.poll(async () => (await read(chat, id)).body, { timeout: 10_000 }).toEqual(status);
const edit = (amount: number) => ({ allow: true, input: { orderId: "A-1", amount } });

test("a request is pending, then approved, then released", async () => {
  const { chat, call, id, me, person } = await askForRefund(gateway, 2000);
  await expectStatus(chat, id, { status: "pending", approvedBy: [] });
  await me.answer(id);
  await expectStatus(chat, id, { status: "pending", approvedBy: ["user-1"] });
  await (await person("ann", "manager")).answer(id);
  await expectStatus(chat, id, { status: "approved" });
  await call.ask();
  await expectStatus(chat, id, { status: "released" });
  expect((await me.read(id)).status).toBe(409);
});

test("a denial names the person, and keeps their note for the agent", async () => {
  const { chat, id, person } = await askForRefund(gateway, 2000);
  await (await person("ann", "manager")).answer(id, { allow: false, note: "private" });
  await expectStatus(chat, id, { status: "denied", code: "denied_by_person", deniedBy: "ann" });
});

test("a request that expires, or whose run ends after every yes, is denied with that code", async () => {
  const hasty = await askForRefund(gateway, 2000, "hasty");
  const { chat, run, id, me, person } = await askForRefund(gateway, 2000);
  await me.answer(id);
  await (await person("ann", "manager")).answer(id);
  await run.end();
  await expectStatus(chat, id, { status: "denied", code: "run_ended" });
  await expectStatus(hasty.chat, hasty.id, { status: "denied", code: "timeout" });
});

test("an edit that still needs others replaces the request, and one that does not is marked", async () => {
  const { chat, call, id, me } = await askForRefund(gateway, 2000);
  await me.answer(id, edit(3000));
  const { authorizationId } = await call.ask();
  await expectStatus(chat, id, { status: "replaced", replacedBy: authorizationId });

  const small = await askForRefund(gateway, 2000);
  await small.me.answer(small.id, edit(20));
  await small.call.ask();
  await expectStatus(small.chat, small.id, { status: "released", edited: true });
});

test("only those who could see the request learn how it ended", async () => {
  const { chat, id, me } = await askForRefund(gateway, 2000);
  await me.answer(id, { allow: false });
  const readers = [{}, { sub: "user-1", roles: [] }, { roles: ["finance"] }, { tenant: "other" }];
  const replies = await Promise.all(readers.map((claims) => read(chat, id, claims)));
  expect(replies.map(({ status }) => status)).toEqual([200, 200, 404, 404]);
});
