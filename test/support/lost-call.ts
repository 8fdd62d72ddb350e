import { expect } from "vitest";
import type { Gateway } from "./gateway.ts";
import { newChat } from "./shop.ts";

/** A released refund whose result never came. An erasure gives up on that without the minute's wait. */
export async function loseRefund(gateway: Gateway) {
  const chat = await newChat(gateway);
  const { callId } = await (await chat.attach()).attempt("refund_order", { amount: 5 }).ask();
  const path = `/v1/admin/tenants/${chat.who.tenant}/members/${chat.who.sub}/conversations`;
  const erase = async () =>
    (await gateway.request("DELETE", path, { token: gateway.adminToken })).body.erased;
  await expect.poll(erase).toBe(1);
  return { chat, callId: callId as string, tenant: chat.who.tenant };
}
