import { afterAll, beforeAll, expect, test } from "vitest";
import { askForRefund, officeBundle } from "../support/approvals.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { attachRun } from "../support/run.ts";
import { openSocket } from "../support/socket.ts";

let gateway: Gateway;
beforeAll(async () => {
  const bundle = officeBundle({ assistant: {}, staff: {} }, {});
  const open = { action: "open", resourceType: "conversation" };
  bundle.roles.member.permissions[0] = { ...open, ids: ["assistant"] };
  bundle.roles.support.permissions.push({ ...open, ids: ["staff"] });
  gateway = await startGateway({ bundle });
});
afterAll(() => gateway.stop());

const demoted = (chat) =>
  gateway.token({ ...chat.who, roles: [], iat: Math.floor(Date.now() / 1000) + 1 });

/** Frames are taken in order, so the refusal of the second shows that the first is done. */
async function renew(socket, token) {
  socket.send({ type: "auth", token });
  socket.send({ type: "unknown", id: "after" });
  await expect.poll(() => socket.frames.some(({ id }) => id === "after")).toBe(true);
}

const WAYS = {
  "renews its socket": ({ socket }, token) => renew(socket, token),
  "opens another socket": ({ chat }, token) => openSocket(gateway, { ...chat, token }),
  "opens another run": ({ chat }, token) => attachRun(gateway, { ...chat, token }),
  "answers in the chat": ({ chat, id }, token) => chat.answer(id, "allow", token),
};

test.for(Object.entries(WAYS))(
  "a run under way loses a role when the user %s with a token that lacks it",
  async ([, present]) => {
    const asked = await askForRefund(gateway, 240);
    await present(asked, await demoted(asked.chat));
    // With the first token, which is still valid and must not bring the role back.
    await asked.chat.answer(asked.id);

    expect(await asked.call.ask()).toMatchObject({ code: "no_permission" });
    const free = asked.run.attempt("refund_order", { amount: 5 });
    expect(await free.ask()).toMatchObject({ code: "no_permission" });
  },
);

test("a token that may no longer open the conversation still takes its role away", async () => {
  const { chat, socket, run } = await askForRefund(gateway, 240, "staff");
  await renew(socket, await demoted(chat));
  const free = run.attempt("refund_order", { amount: 5 });
  expect(await free.ask()).toMatchObject({ code: "no_permission" });
});
