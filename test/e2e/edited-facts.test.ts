import { afterAll, beforeAll, expect, test } from "vitest";
import { askForRefund, needs, officeBundle, onRefunds, refundWith } from "../support/approvals.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";

let gateway: Gateway;
beforeAll(async () => {
  const restrictions = [onRefunds("large", "input.amount > 1000.0", needs(["manager"]))];
  const assistant = { tools: refundWith({ editable: true }) };
  gateway = await startGateway({ bundle: officeBundle({ assistant }, { restrictions }) });
});
afterAll(() => gateway.stop());

const facts = { total: 2000 };
const input = { orderId: "B-2", amount: 1500 };

async function edited(fields) {
  const asked = await askForRefund(gateway, 2000, "assistant", { facts, ...fields });
  const answer = await asked.me.answer(asked.id, { allow: true, input });
  const { ask, report, cancel, ...request } = asked.call;
  const send = async (edited) =>
    (await asked.run.post("calls", { ...request, edited, waitSeconds: 0 })).body;
  return { ...asked, answer, send, manager: await asked.person("manager-1", "manager") };
}

test("after an edit nobody is asked until the guard has sent the facts of the new input", async () => {
  const { call, send, me, manager } = await edited({ refreshesFacts: true });
  expect(await call.ask(20)).toMatchObject({ status: "parked", edited: { input } });
  expect((await send({ input: call.input, facts })).edited).toEqual({ input });
  expect((await manager.inbox()).approvals).toEqual([]);

  const fresh = { input, facts: { total: 80 } };
  const { authorizationId } = await send(fresh);
  expect((await manager.inbox()).approvals).toMatchObject([{ ...fresh, approvedBy: [] }]);
  await manager.answer(authorizationId);
  expect((await send(fresh)).status).toBe("parked");
  await me.answer(authorizationId);
  expect(await send(fresh)).toMatchObject({ status: "allowed", input });
});

test("where the facts are the same, the requester's yes stands", async () => {
  const { send, manager } = await edited({ refreshesFacts: true });
  await manager.answer((await send({ input, facts })).authorizationId);
  expect(await send({ input, facts })).toMatchObject({ status: "allowed", input });
});

test("with a guard that cannot look them up, an edit that others must approve is refused", async () => {
  const { answer, manager, call } = await edited({});
  expect(answer.status).toBe(403);
  expect((await manager.inbox()).approvals).toMatchObject([{ input: call.input, facts }]);
});
