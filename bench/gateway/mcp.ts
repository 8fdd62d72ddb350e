import { match } from "node:assert/strict";
import { createServer } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, Server } from "@modelcontextprotocol/server";
import type { WorkerBuild } from "../../scripts/lib/worker-build.ts";
import { close, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { interleave, judge, median, millisecondsOf, report } from "../measure.ts";
import { exchange } from "./client.ts";
import { startGateway, tokenOf } from "./stage.ts";

const TOOLS_PER_SERVER = 20;

/** Each path is a server of its own, with tools named after it. */
function serverAt(url: string): Server {
  const server = new Server({ name: "bench", version: "1" }, { capabilities: { tools: {} } });
  const tools = Array.from({ length: TOOLS_PER_SERVER }, (_, n) => ({
    name: `${new URL(url).pathname.slice(1)}_tool${n}`,
    inputSchema: { type: "object" as const },
  }));
  server.setRequestHandler("tools/list", () => ({ tools }));
  server.setRequestHandler("tools/call", () => ({ content: [{ type: "text", text: "it ran" }] }));
  return server;
}

export async function benchMcp(build: WorkerBuild): Promise<void> {
  const handler = toNodeHandler(
    createMcpHandler(({ requestInfo }) => serverAt(requestInfo?.url ?? "")),
  );
  const servers = createServer((request, response) => void handler(request, response));
  const base = loopbackUrl(await listen(servers));
  await using _servers = { [Symbol.asyncDispose]: () => close(servers) };
  const routerOf = (count: number): object => ({
    type: "mcp-router",
    mcp: Array.from({ length: count }, (_, n) => ({
      name: `server${n}`,
      url: `${base}/server${n}`,
    })),
    tools: [{ name: "any", match: "*", effect: "read" }],
  });
  const bundle = {
    version: 1,
    agents: { one: routerOf(1), sixteen: routerOf(16) },
    defaultRoles: ["member"],
    roles: { member: { permissions: [{ action: "execute", resourceType: "tool" }] } },
  };
  await using gateway = await startGateway(build, { bundle });

  const token = await tokenOf("user");
  const body = JSON.stringify({
    jsonrpc: "2.0",
    id: 1,
    method: "tools/call",
    params: { name: "server0_tool0" },
  });
  const accept = { Accept: "application/json, text/event-stream" };
  const call = (agent: string) => (): Promise<number> =>
    millisecondsOf(async () => {
      const { text } = await exchange(
        "POST",
        `${gateway.url}/v1/agents/${agent}/mcp`,
        token,
        body,
        accept,
      );
      match(text, /it ran/);
    });
  const times = await interleave(
    { "1 server": call("one"), "16 servers": call("sixteen") },
    { rounds: 300, warmUps: 100 },
  );
  report("A call through an MCP router (ms)", times);
  judge(
    "with 16 servers beside 1",
    median(times["16 servers"]) / median(times["1 server"]),
    "at most",
    1.1,
  );
}
