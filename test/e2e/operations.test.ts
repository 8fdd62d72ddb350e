import { randomUUID } from "node:crypto";
import { describe, expect, onTestFinished, test } from "vitest";
import { createSecret } from "../../src/cli/dev/keys.ts";
import { askForRefund } from "../support/approvals.ts";
import { type GatewayOptions, startGateway } from "../support/gateway.ts";
import { startPuppetBackend } from "../support/puppet-backend.ts";
import { attachRun, runWith } from "../support/run.ts";
import { newChat, shopBundle } from "../support/shop.ts";

async function start(vars: GatewayOptions["vars"], bundle: object = shopBundle()) {
  const gateway = await startGateway({ bundle, vars });
  onTestFinished(gateway.stop);
  return gateway;
}

describe("RATE_LIMIT", () => {
  test("refuses one principal's flood with Retry-After, and nobody else", async () => {
    const gateway = await start({ RATE_LIMIT: "5" });
    const inbox = (token: string) => gateway.request("GET", "/v1/approvals", { token });
    const { token, who } = await newChat(gateway);
    for (let n = 0; n < 5; n++) expect((await inbox(token)).status).toBe(200);

    const refused = await inbox(token);
    expect([refused.status, refused.body.error.code]).toEqual([429, "rate_limited"]);
    expect(refused.body.error.message).toContain("RATE_LIMIT");
    expect(Number(refused.headers.get("Retry-After"))).toBeGreaterThanOrEqual(1);
    expect((await inbox(await gateway.token({ ...who, sub: "user-2" }))).status).toBe(200);
  });

  test("counts an agent apart from its user, who can still say no", async () => {
    const gateway = await start({ RATE_LIMIT: "5" });
    const { call, socket, id, run } = await askForRefund(gateway, 240);
    for (let n = 0; n < 3; n++) await call.ask();
    expect((await run.post("tools", { agent: "assistant" })).status).toBe(429);

    socket.send({ type: "answer", authorizationId: id, allow: false });
    expect(await socket.next("signal")).toMatchObject({ code: "denied_by_person" });
    for (let n = 0; n < 3; n++) socket.send({ type: "stop" });
    expect(await socket.next("error")).toMatchObject({ code: "rate_limited" });
  });
});

test("secrets are changed without ending an open run, and the old ones then stop working", async () => {
  const old = { RUN_TOKEN_SECRET: createSecret(), BACKEND_KEY: createSecret() };
  const gateway = await start(old);
  const { chat, call, id, run } = await askForRefund(gateway, 240);
  const withKey = (backendKey: string) => attachRun({ url: gateway.url, backendKey }, chat);

  const newKey = createSecret();
  await gateway.restart({
    RUN_TOKEN_SECRET: createSecret(),
    RUN_TOKEN_SECRET_PREVIOUS: old.RUN_TOKEN_SECRET,
    BACKEND_KEY: newKey,
    BACKEND_KEY_PREVIOUS: old.BACKEND_KEY,
  });
  await chat.answer(id);
  expect((await call.ask()).status).toBe("allowed");
  await withKey(old.BACKEND_KEY);
  const later = await withKey(newKey);

  await gateway.restart({ RUN_TOKEN_SECRET_PREVIOUS: undefined, BACKEND_KEY_PREVIOUS: undefined });
  expect((await later.attempt("lookup_order", {}).ask()).status).toBe("allowed");
  expect((await run.post("tools", { agent: "assistant" })).status).toBe(401);
  await expect(withKey(old.BACKEND_KEY)).rejects.toThrow("forbidden");
});

test("every request is logged with its id, and no planted secret reaches a log, an error or the audit log", async () => {
  const backend = await startPuppetBackend();
  onTestFinished(backend.stop);
  const plant = (name: string) => `${name}-${randomUUID()}`;
  const vars = {
    ADMIN_TOKEN: plant("admin"),
    RUN_TOKEN_SECRET: plant("signing"),
    BACKEND_KEY: plant("key"),
    BACKEND_HEADER: plant("header"),
    BACKEND_HOOK: plant("not-a-webhook-key"),
  };
  const [inUrl, inBody, inRow] = [plant("url"), plant("body"), plant("row")];
  const headers = { "X-Key": { secret: "BACKEND_HEADER" } };
  const assistant = {
    backend: { url: `${backend.url}?key=${inUrl}`, protocol: "frames", headers },
  };
  const webhook = { url: `${backend.url}?key=${inUrl}`, secret: { secret: "BACKEND_HOOK" } };
  const gateway = await start(
    { ...vars, LOG_REQUESTS: "all" },
    shopBundle({ assistant }, { webhook }),
  );

  const chat = await newChat(gateway);
  const socket = await chat.socket();
  socket.send({ type: "message", text: "hello" });
  const turn = await backend.nextTurn();
  const run = runWith(gateway, turn.runToken);
  await run.discover();
  await run.attempt("refund_order", { amount: 240 }).ask();
  turn.response.writeHead(500).end(`${inBody} ${turn.runToken} ${vars.BACKEND_HEADER}`);
  await socket.next("error");

  const admin = { token: vars.ADMIN_TOKEN };
  const member = "/v1/admin/tenants/acme/members/user-1";
  const replies = [
    await gateway.request("GET", `/v1/nowhere/${chat.token}?token=${chat.token}`),
    await gateway.request("GET", "/v1/approvals", { token: turn.runToken }),
    await gateway.request("GET", "/v1/approvals", admin),
    await gateway.request("GET", "/v1/admin/bundle", { token: `${vars.ADMIN_TOKEN}x` }),
    await gateway.request("POST", "/v1/run/tools", { token: chat.token, body: {} }),
    await gateway.request("POST", "/v1/runs", {
      token: chat.token,
      headers: { "Countersign-Backend-Key": `${vars.BACKEND_KEY}x` },
      body: { agent: "assistant", threadId: "t" },
    }),
  ];
  await expect.poll(chat.story).toContain("denied:run_ended");
  const events = await gateway.audit(chat.who.tenant);
  await gateway.db.exec("DROP TABLE pieces");
  const body = { roles: [], attributes: { note: inRow } };
  replies.push(await gateway.request("PUT", member, { ...admin, body }));
  expect(replies.map(({ status }) => status)).toEqual([404, 401, 401, 401, 401, 403, 503]);

  const lines = () => gateway.logs.map((line) => JSON.parse(line));
  for (const { headers, status } of replies) {
    const requestId = headers.get("Countersign-Request-Id");
    await expect.poll(lines).toContainEqual(expect.objectContaining({ requestId, status }));
  }
  const seen = JSON.stringify([gateway.logs, replies.map((it) => it.body), socket.frames, events]);
  for (const secret of [...Object.values(vars), inUrl, inBody, inRow, chat.token, turn.runToken]) {
    expect(seen).not.toContain(secret);
  }
  expect(seen).not.toMatch(/worker\.js:\d/);
});
