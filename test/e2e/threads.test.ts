import { attach } from "countersign/guard";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { serve } from "../support/mcp.ts";
import { shopBundle } from "../support/shop.ts";

let gateway: Gateway;
let server;

beforeAll(async () => {
  server = await serve((_request, response) => {
    response
      .writeHead(200, { "Content-Type": "text/event-stream" })
      .end('data: {"type":"done"}\n\n');
  });
  const agent = { backend: { url: server.url, protocol: "frames" } };
  gateway = await startGateway({ bundle: shopBundle({ assistant: agent, other: agent }) });
});

afterAll(() => Promise.all([gateway?.stop(), server?.stop()]));

async function userOf(tenant: string, sub: string) {
  const token = await gateway.token({ tenant, sub, roles: ["support"] });
  const list = async (query = "") =>
    (await gateway.request("GET", `/v1/agents/assistant/threads${query}`, { token })).body;
  return {
    token,
    list,
    ids: async () => (await list()).threads.map(({ threadId }) => threadId),
    say: (threadId: string, message: string, agent = "assistant") =>
      gateway.request("POST", `/v1/agents/${agent}/chat`, { token, body: { threadId, message } }),
  };
}

test("a user's threads come newest first, a page at a time, each titled by its first message", async () => {
  const { token, list, ids, say } = await userOf("paged", "user-1");
  await say("a", "First of a");
  await say("b", "b".repeat(500));
  const options = { url: gateway.url, key: gateway.backendKey, agent: "assistant", token };
  await (await attach({ ...options, threadId: "c" })).end();
  const before = Date.now();
  await say("a", "Second of a");
  await expect.poll(ids).toEqual(["a", "c", "b"]);

  const first = await list("?limit=2");
  expect(first.threads.map(({ title }) => title)).toEqual(["First of a", null]);
  expect(Date.parse(first.threads[0].updatedAt)).toBeGreaterThanOrEqual(before);
  expect(await list(`?limit=2&after=${first.next}`)).toMatchObject({
    threads: [{ threadId: "b", title: expect.stringMatching(/^b{79,80}…$/) }],
    next: null,
  });
  expect((await list("?after=nonsense")).error.code).toBe("invalid_input");
});

test("the list has nothing of another user, tenant or agent, and an erasure empties it", async () => {
  const user = await userOf("acme", "user-1");
  await (await userOf("acme", "user-2")).say("theirs", "Hello");
  await (await userOf("globex", "user-1")).say("foreign", "Hello");
  await user.say("elsewhere", "Hello", "other");
  await user.say("mine", "Hello");
  await expect.poll(user.ids).toEqual(["mine"]);
  expect((await gateway.request("GET", "/v1/agents/assistant/threads")).status).toBe(401);

  const path = "/v1/admin/tenants/acme/members/user-1/conversations";
  await gateway.request("DELETE", path, { token: gateway.adminToken });
  expect(await user.ids()).toEqual([]);
});
