import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { countersign, folderWith } from "../../support/cli.ts";
import { startGateway } from "../../support/gateway.ts";
import {
  connectMcp,
  jsonResult,
  serve,
  startMcpServer,
  startReferenceServer,
} from "../../support/mcp.ts";
import { newChat } from "../../support/shop.ts";

const KEY = "sk-0123456789abcdef";

function stoppedLater<T extends { stop(): unknown }>(server: T): T {
  onTestFinished(async () => void (await server.stop()));
  return server;
}

async function importFrom(url: string, flags: string[] = [], env = {}) {
  const cwd = await folderWith();
  const ran = await countersign(["import", url, ...flags], { cwd, env });
  const text = await readFile(join(cwd, "countersign.yaml"), "utf8").catch(() => "");
  expect(ran.stdout + ran.stderr + text).not.toContain(KEY);
  return { ...ran, text };
}

test("every page is imported, and once published a call waits for a person", async () => {
  const names = ["a", "b", "c", "d", "e"];
  const listing = { annotations: { readOnlyHint: true } };
  const server = stoppedLater(await startMcpServer(names, () => jsonResult({}), listing));
  const flags = ["-H", `Authorization: Bearer ${KEY}`, "-H", "X-Team", "--json"];
  const { stdout, text } = await importFrom(server.url, flags, { BACKEND_MCP_X_TEAM: "blue" });
  const secrets = { BACKEND_MCP_AUTHORIZATION: `Bearer ${KEY}`, BACKEND_MCP_X_TEAM: "blue" };
  expect(JSON.parse(stdout)).toMatchObject({
    gated: names,
    secrets: ["BACKEND_KEY", ...Object.keys(secrets)],
  });
  const sent = { authorization: `Bearer ${KEY}`, "x-team": "blue" };
  expect(server.requests.at(-1)).toMatchObject(sent);

  const gateway = stoppedLater(await startGateway({ bundle: text, vars: secrets }));
  const chat = await newChat(gateway);
  const [socket, run] = [await chat.socket(), await chat.attach()];
  const client = await connectMcp("stateless", gateway.url, "assistant", run.token);
  expect(await client.names()).toEqual(names);
  const result = client.call("e");
  const { authorizationId } = await socket.next("tool_authorization");
  expect(server.calls).toEqual([]);
  await chat.answer(authorizationId);
  await result;
  expect(server.calls).toMatchObject([{ tool: "e" }]);
  expect(server.requests.at(-1)).toMatchObject(sent);
  await Promise.all([client.close(), socket.close()]);
});

test("the reference server imports whole, and its session is ended", async () => {
  const server = stoppedLater(await startReferenceServer());
  const { stdout, text } = await importFrom(server.url, ["--json"]);
  expect(JSON.parse(stdout)).toMatchObject({
    gated: expect.arrayContaining(["get-env"]),
    warnings: [],
  });
  expect(text).toMatch(/name: get-env\n\s+effect: destructive # the server calls it read-only/);
  expect(server.sessions.size).toBe(0);
});

test("a key in the query, or one that the server repeats, is left out", async () => {
  const server = stoppedLater(
    await startMcpServer(["a"], undefined, { description: `Uses ${KEY}` }),
  );
  const { code, stdout } = await importFrom(`${server.url}?key=${KEY}`);
  expect(code).toBe(0);
  expect(stdout.match(/^warning: /gm)).toHaveLength(2);
});

test.each([
  ["refuses server/discover with 401", 401, { type: "object" }],
  ["lists a tool with anyOf at its root", 404, { anyOf: [{ type: "object" }] }],
])("a server that %s is imported", async (_, status, inputSchema) => {
  const server = await serve(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method } = await json(request);
    const result = {
      initialize: {
        ...{ protocolVersion: "2025-06-18", capabilities: { tools: {} } },
        serverInfo: { name: "test", version: "1" },
      },
      "tools/list": {
        tools: [
          { name: "plain", inputSchema: { type: "object" } },
          { name: "other", inputSchema },
        ],
      },
    }[method];
    if (!result) return response.writeHead(id === undefined ? 202 : status).end();
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ jsonrpc: "2.0", id, result }));
  });
  const { stdout, stderr } = await importFrom(stoppedLater(server).url, ["--json"]);
  expect(JSON.parse(stdout || stderr)).toMatchObject({ gated: ["plain", "other"] });
});

test.each([
  [401, "send its key with --header"],
  [307, "redirects are not followed"],
  [200, "did not speak Streamable HTTP"],
])("a server that answers %i gets a plain error", async (status, cause) => {
  const paths = new Set();
  const server = await serve((request, response) => {
    paths.add(request.url);
    response.writeHead(status, { Location: "/elsewhere" }).end(request.headers.authorization);
  });
  const ran = await importFrom(stoppedLater(server).url, ["-H", `Authorization: ${KEY}`]);
  expect(ran).toMatchObject({ code: 2, text: "", stderr: expect.stringContaining(cause) });
  expect([...paths]).toEqual(["/mcp"]);
});

test("a token given in place of a header is refused, unprinted", async () => {
  const server = stoppedLater(await startMcpServer([], undefined));
  expect((await importFrom(server.url, ["-H", KEY])).stderr).toContain('"Name: value"');
  expect(await importFrom(server.url)).toMatchObject({ code: 1, text: "" });
});
