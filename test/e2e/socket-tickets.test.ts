import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { openConversation } from "countersign/client";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { startPuppetBackend } from "../support/puppet-backend.ts";
import { newChat, shopBundle } from "../support/shop.ts";

let gateway: Gateway;
let puppet: Awaited<ReturnType<typeof startPuppetBackend>>;
const tailed = [];

beforeAll(async () => {
  puppet = await startPuppetBackend();
  const backend = { url: puppet.url, protocol: "frames", forwardAuthorization: true };
  gateway = await startGateway({
    bundle: shopBundle({ assistant: { backend } }),
    onTail: (events) => tailed.push(...JSON.parse(events)),
  });
});

afterAll(async () => {
  await gateway?.stop();
  puppet?.stop();
});

/** The headers of the last upgrade, as the Worker got them and as the object did. */
async function tailedUpgrade() {
  const upgrades = () => tailed.filter(({ event }) => event?.request?.headers.upgrade);
  await expect.poll(() => upgrades().length).toBe(2);
  const headersAt = (isObject: boolean) =>
    upgrades().find(({ event }) => event.request.url.includes(".invalid") === isObject).event
      .request.headers;
  const all = JSON.stringify(tailed);
  const headers = { worker: headersAt(false), object: headersAt(true), all };
  tailed.length = 0;
  return headers;
}

function opens(protocols: string): Promise<boolean> {
  const socket = new WebSocket(`${gateway.url.replace("http", "ws")}/chat`, protocols.split(/, */));
  onTestFinished(() => socket.close());
  return new Promise((resolve) => {
    socket.onmessage = () => resolve(true);
    socket.onerror = () => resolve(false);
  });
}

const signatureOf = (token: string) => token.split(".")[2];

test("an older client connects, and the Worker repeats its token in no logged header", async () => {
  const chat = await newChat(gateway);
  const socket = await chat.socket();
  socket.send({ type: "message", text: "hello" });
  const turn = await puppet.nextTurn();
  expect(turn.headers.authorization).toBe(`Bearer ${chat.token}`);
  await socket.close();

  const { worker, object } = await tailedUpgrade();
  expect(JSON.stringify(worker)).toContain(signatureOf(chat.token));
  expect(JSON.stringify(object)).not.toContain(signatureOf(chat.token));
  expect(JSON.stringify(object)).not.toContain(chat.who.tenant);
});

test("a Tail Worker learns nothing from our client that opens a socket", async () => {
  const token = await gateway.token();
  const client = openConversation({ url: gateway.url, threadId: randomUUID(), token });
  onTestFinished(client.close);
  client.send("hello");
  expect((await puppet.nextTurn()).headers.authorization).toBe(`Bearer ${token}`);
  client.close();

  const { worker, all } = await tailedUpgrade();
  expect(all).not.toContain(signatureOf(token));
  expect(await opens(worker["sec-websocket-protocol"])).toBe(false);
});

async function newTicket(): Promise<string> {
  const { token } = await newChat(gateway);
  return (await gateway.request("POST", "/tickets?threadId=t", { token })).body.ticket;
}

test("a ticket opens one socket, even when two race for it", async () => {
  const protocols = `countersign.v1, ticket.${await newTicket()}`;
  expect((await Promise.all([opens(protocols), opens(protocols)])).sort()).toEqual([false, true]);
});

test("a ticket is spent by an upgrade that fails, and is no token", async () => {
  const ticket = await newTicket();
  expect((await gateway.request("GET", "/transcript?threadId=t", { token: ticket })).status).toBe(
    401,
  );
  const headers = { "Sec-WebSocket-Protocol": `ticket.${ticket}` };
  expect((await gateway.request("GET", "/chat", { headers })).status).toBe(400);
  expect((await gateway.request("GET", "/chat", { headers })).status).toBe(401);
});

test("a ticket needs a token, and a changed one is refused", async () => {
  expect((await gateway.request("POST", "/tickets?threadId=t")).status).toBe(401);
  const ticket = await newTicket();
  const parts = ticket.split(".");
  const changed = parts.map((part, index) => parts.with(index, `${part}00`).join("."));
  for (const bad of [...changed, "", "x", "x.y.z.!"]) {
    const headers = { "Sec-WebSocket-Protocol": `ticket.${bad}` };
    expect((await gateway.request("GET", "/chat", { headers })).status).toBe(401);
  }
  expect(await opens(`countersign.v1, ticket.${ticket}`)).toBe(true);
});

test("a gateway that has no tickets is named as too old, and is not sent the token instead", async () => {
  let upgrades = 0;
  const old = createServer(({ url }, response) => {
    const isKnown = url.startsWith("/transcript");
    const error = { code: "not_found", message: "no such route" };
    response.statusCode = isKnown ? 200 : 404;
    response.end(JSON.stringify(isKnown ? { messages: [], runs: [], seq: 0 } : { error }));
  }).on("upgrade", (_, socket) => {
    upgrades += 1;
    socket.destroy();
  });
  const url = loopbackUrl(await listen(old));
  const client = openConversation({ url, threadId: "t", token: await gateway.token() });
  onTestFinished(() => {
    client.close();
    old.close();
  });
  await expect.poll(() => client.getSnapshot().error?.message).toContain("upgrade the gateway");
  expect(upgrades).toBe(0);
});
