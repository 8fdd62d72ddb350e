import { createServer } from "node:http";
import { connect } from "countersign";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { close, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { documentOf, LIBRARY, toolOf } from "../support/library.ts";
import { attachRun } from "../support/run.ts";

let gateway: Gateway;
let jwt: string;
beforeAll(async () => {
  gateway = await startGateway({ bundle: LIBRARY });
  jwt = await gateway.token({ email: "user-1@example.test" });
});
afterAll(() => gateway?.stop());

const post = (route: string, token: string | undefined, body: unknown) =>
  gateway.request("POST", `/v1/${route}`, { token, body });

const QUESTIONS = Object.entries({
  can: { action: "read", resource: documentOf("acme") },
  "filter-tools": { agent: "kiosk" },
  scope: { resourceType: "document" },
});

describe("the routes", () => {
  test.for(QUESTIONS)(
    "/v1/%s takes a user or an open run, and nobody else",
    async ([route, body]) => {
      const run = await attachRun(gateway, { token: jwt, threadId: route, agent: "kiosk" });
      const statusFor = async (token?: string) => (await post(route, token, body)).status;
      expect([await statusFor(jwt), await statusFor(run.token)]).toEqual([200, 200]);
      await run.end();
      for (const token of [run.token, gateway.adminToken, undefined]) {
        expect(await statusFor(token)).toBe(401);
      }
    },
  );

  test("a run token acts as its own agent and no other", async () => {
    const token = await gateway.token({ tenant: "runs" });
    const run = await attachRun(gateway, { token, threadId: "t", agent: "kiosk" });
    const read = { action: "read", resource: documentOf("runs") };
    expect((await post("can", token, read)).body.allow).toBe(true);
    expect((await post("can", run.token, read)).body.ruleId).toBe("public");
    const lookup = { action: "execute", resource: toolOf("runs", "lookup") };
    expect((await post("can", run.token, lookup)).body.code).toBe("no_permission");
    for (const [route, body] of QUESTIONS) {
      expect((await post(route, run.token, { ...body, agent: "assistant" })).status).toBe(403);
    }
    const event = { kind: "denied", agent: "kiosk", runId: run.runId };
    await expect.poll(() => gateway.audit("runs")).toMatchObject(Array(5).fill(event));
  });

  test("filter-tools lists the bundle's tools, and names an agent that it lacks", async () => {
    const listed = await post("filter-tools", jwt, { agent: "assistant" });
    expect(listed.body).toEqual({ tools: [{ name: "lookup", effect: "read" }] });
    expect((await post("filter-tools", jwt, { agent: "nobody" })).status).toBe(404);
  });

  test("scope gives SQL that picks the caller's rows of the caller's tenant", async () => {
    const { sql } = (await post("scope", jwt, { resourceType: "document", sql: "sqlite" })).body;
    const rows = `SELECT column1 AS id, column2 AS tenant_id, column3 AS owner, column4 AS sensitivity
      FROM (VALUES ('a', 'acme', 'user-1', 1), ('b', 'other', 'user-1', 1), ('c', 'acme', 'user-2', 1))`;
    const query = gateway.db.prepare(`SELECT id FROM (${rows}) WHERE ${sql.text}`);
    expect((await query.bind(...sql.params).all()).results).toEqual([{ id: "a" }]);
  });

  test("a body cannot add roles", async () => {
    const resource = toolOf("acme", "erase");
    const body = {
      action: "execute",
      resource,
      roleIds: ["support"],
      context: { roleIds: ["lead"] },
    };
    expect((await post("can", jwt, body)).body).toMatchObject({ code: "no_permission" });
  });
});

describe("connect", () => {
  test("gives the token's context, without its claims, and refuses any other", async () => {
    const policy = connect({ url: gateway.url, token: jwt });
    const context = await policy.context();
    expect(context).toEqual({ principalId: "user-1", tenantId: "acme", roleIds: ["member"] });
    expect((await policy.can({ ...context }, "read", documentOf("acme"))).allow).toBe(true);
    for (const change of [
      { principalId: "user-2" },
      { tenantId: "other" },
      { roleIds: ["support"] },
      { attributes: { level: 9 } },
    ]) {
      const other = { ...context, ...change };
      const refused = { code: "forbidden" };
      await expect(policy.can(other, "read", documentOf("acme"))).rejects.toMatchObject(refused);
      await expect(policy.filterTools(other, [])).rejects.toMatchObject(refused);
      await expect(policy.scope(other, "document")).rejects.toMatchObject(refused);
    }
  });

  test("follows a renewed token, but never one of another person", async () => {
    let token = jwt;
    const policy = connect({ url: gateway.url, token: async () => token });
    const context = await policy.context();
    token = await gateway.token({ roles: ["support"] });
    expect((await policy.can(context, "update", documentOf("acme"))).allow).toBe(true);
    token = await gateway.token({ sub: "user-2" });
    await expect(policy.scope(context, "document")).rejects.toMatchObject({ code: "forbidden" });
  });

  const context = { principalId: "user-1", tenantId: "acme", roleIds: ["member"] };

  async function connectTo(handler: Parameters<typeof createServer>[1]) {
    const server = createServer(handler);
    const url = loopbackUrl(await listen(server));
    onTestFinished(() => close(server));
    return connect({ url, token: jwt });
  }

  test("allows nothing while the gateway cannot be reached", async () => {
    const policy = await connectTo((request) => request.socket.destroy());
    const failure = { code: "unavailable" };
    await Promise.all([
      expect(policy.can(context, "read", documentOf("acme"))).resolves.toMatchObject({
        allow: false,
        ...failure,
      }),
      expect(policy.filterTools(context, [{ name: "lookup" }])).rejects.toMatchObject(failure),
      expect(policy.scope(context, "document")).rejects.toMatchObject(failure),
    ]);
  });

  test("does not take another server's 200 for a decision", async () => {
    const policy = await connectTo((_, response) => response.end('{"allow":true}'));
    await expect(policy.can(context, "read", documentOf("acme"))).rejects.toMatchObject({
      code: "capability_unavailable",
    });
  });
});
