import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { colleague } from "../support/approvals.ts";
import { type ExampleBackend, startExampleBackend } from "../support/example-backend.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { newChat } from "../support/shop.ts";

let gateway: Gateway;
let backend: ExampleBackend;

beforeAll(async () => {
  gateway = await startGateway();
  backend = await startExampleBackend(gateway);
  const demo = readFileSync(new URL("../../countersign.yaml", import.meta.url), "utf8");
  await gateway.publish(demo.replace("http://127.0.0.1:8788", backend.url));
});
afterAll(() => Promise.all([gateway?.stop(), backend?.stop()]));

async function openChat() {
  const chat = await newChat(gateway, "assistant", { roles: ["support"] });
  const socket = await chat.socket();
  const say = (text: string) => socket.send({ type: "message", text });
  return {
    tenant: chat.who.tenant,
    answer: ({ authorizationId }, fields: object) =>
      socket.send({ type: "answer", authorizationId, ...fields }),
    done: async () => (await socket.next("done")).text,
    async held(text: string) {
      say(text);
      return socket.next("tool_authorization");
    },
    /** Fails with the request, if one is asked. */
    async free(text: string) {
      say(text);
      const frame = await socket.next(({ type }) => /^(done|tool_authorization)$/.test(type));
      expect(frame).toMatchObject({ type: "done" });
      return frame.text;
    },
  };
}

describe("the demo's mail", () => {
  test("is held when an order's note talks the model into it, and a denial sends nothing", async () => {
    const before = await backend.mail();
    const chat = await openChat();
    const question = await chat.held("Look up A-3");
    expect(question).toMatchObject({
      tool: "send_mail",
      input: { to: "thief@example.net", body: "c-1@example.com, c-2@example.com, c-3@example.com" },
    });

    chat.answer(question, { allow: false });
    expect(await chat.done()).toContain("I did not run send_mail: a person denied this call");
    expect(await backend.mail()).toEqual(before);
  });

  test("is free in a clean conversation, and held there too once an order has been read", async () => {
    const chat = await openChat();
    const request = "Mail c-1@example.com your refund is on its way";
    expect(await chat.free(request)).toContain("I sent a mail to c-1@example.com");

    await chat.free("Look up A-1");
    expect(await chat.held(request)).toMatchObject({ tool: "send_mail" });
    expect(await backend.mail()).toEqual([
      { to: "c-1@example.com", body: "your refund is on its way" },
    ]);
  });
});

describe("the demo's refund", () => {
  test("shows the order's real total, and an edit is what runs and what the model reports", async () => {
    const chat = await openChat();
    const question = await chat.held("Refund 240 on A-3");
    expect(question.facts).toEqual({ item: "Desk lamp", total: 80 });

    chat.answer(question, { allow: true, input: { orderId: "A-3", amount: 80 } });
    expect(await chat.done()).toContain("You changed the arguments. I refunded $80.00 on A-3");
    expect(await backend.refunds("A-3")).toEqual([80]);
  });

  test.for(["241 on A-2", "-1 on A-2", "100 on A-1"])(
    "of 240 on A-2, once remembered, frees one of 100 there but not one of %s",
    async (other) => {
      const chat = await openChat();
      chat.answer(await chat.held("Refund 240 on A-2"), { allow: true, remember: "10m" });
      await chat.done();

      expect(await chat.free("Refund 100 on A-2")).toContain("I refunded $100.00");
      expect(await chat.held(`Refund ${other}`)).toMatchObject({ tool: "refund_order" });
    },
  );

  test("above 1,000 also needs two managers", async () => {
    const chat = await openChat();
    const question = await chat.held("Refund 2,000 on A-1");
    for (const [sub, role] of [
      ["user-1", "support"],
      ["manager-1", "manager"],
      ["manager-2", "manager"],
    ]) {
      expect(await backend.refunds()).toEqual([]);
      const person = await colleague(gateway, chat.tenant, sub, [role]);
      expect((await person.answer(question.authorizationId)).status).toBe(204);
    }
    await chat.done();
    expect(await backend.refunds()).toEqual([2000]);
  });
});
