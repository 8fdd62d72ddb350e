// Input that is within the limits on size, and costs much time or memory.
import { equal, match, ok } from "node:assert/strict";
import { EventEmitter, on } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import { close, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { BACKTRACKING, costlyRules, largeRules, manyTools } from "../../test/support/costly.ts";
import { exchange, openSocket, type Socket, send } from "./client.ts";
import { publishTenantPolicy, type Server, tokenOf } from "./stage.ts";

export interface SlowBackend extends AsyncDisposable {
  url: string;
  /** The response to the next request that has arrived whole. It stays open until it is ended. */
  nextTurn(): Promise<ServerResponse>;
}

/** Sends the input once, checks the answer, and says how it ended. */
type Round = () => Promise<"served" | "refused">;
type Load = (gateway: Server, backend: SlowBackend) => Promise<Round[]>;

const TENANT = "costly";
const OVER_LIMIT = /limit .*steps/;

const times = <T>(count: number, make: (n: number) => T): T[] =>
  Array.from({ length: count }, (_, n) => make(n));

export async function startSlowBackend(): Promise<SlowBackend> {
  const arrivals = new EventEmitter();
  const turns = on(arrivals, "turn");
  const server = createServer((request, response) => {
    response.writeHead(200, { "Content-Type": "text/event-stream" });
    request.resume().on("end", () => arrivals.emit("turn", response));
  });
  return {
    url: loopbackUrl(await listen(server)),
    nextTurn: async () => (await turns.next()).value?.[0],
    [Symbol.asyncDispose]: () => close(server),
  };
}

export function costlyBundle(backendUrl: string): object {
  const { pattern } = BACKTRACKING;
  const toolWith = (name: string, source: string): object => ({
    name,
    effect: "read",
    inputSchema: { properties: { title: { type: "string", pattern: source } } },
  });
  const tools = [
    ...manyTools(97),
    toolWith("nested", pattern),
    toolWith("lookahead", `^(?! )${pattern.slice(1)}`),
    { name: "search", effect: "read", runsAt: "provider" },
  ];
  const permissions = ["conversation", "tool"].map((resourceType) => ({
    action: "*",
    resourceType,
  }));
  return {
    version: 1,
    agents: { assistant: { backend: { url: backendUrl, protocol: "frames" }, tools } },
    roles: { member: { permissions } },
  };
}

export function canExecute(tenantId: string, id: string, input?: object): object {
  const resource = { type: "tool", tenantId, id, attributes: { agent: "assistant" } };
  return { action: "execute", resource, input };
}

function patternLoad(tool: string, roles: string[], reason: RegExp): Load {
  return async ({ url }) => {
    const token = await tokenOf("user", roles, TENANT);
    const question = canExecute(TENANT, tool, { title: BACKTRACKING.text });
    return times(100, () => async () => {
      match((await send("POST", `${url}/v1/can`, token, question)).reason, reason);
      return reason === OVER_LIMIT ? "refused" : "served";
    });
  };
}

const costlyDiscovery: Load = async (gateway) => {
  await publishTenantPolicy(gateway, TENANT, costlyRules(100));
  const token = await tokenOf("user", ["member"], TENANT);
  return times(100, () => async () => {
    const body = '{"agent":"assistant"}';
    match((await exchange("POST", `${gateway.url}/v1/filter-tools`, token, body)).text, OVER_LIMIT);
    return "refused";
  });
};

const largePolicies: Load = async (gateway) => {
  const tenants = times(24, (n) => `tenant-${n}`);
  for (const tenant of tenants) await publishTenantPolicy(gateway, tenant, largeRules(tenant));
  const users = times(7, () => tenants).flat();
  return Promise.all(
    users.map(async (tenant, n): Promise<Round> => {
      const token = await tokenOf(`user-${n}`, ["member"], tenant);
      const question = canExecute(tenant, "tool_0");
      return async () => {
        equal((await send("POST", `${gateway.url}/v1/can`, token, question)).allow, true);
        return "served";
      };
    }),
  );
};

const longHistories: Load = async ({ url }, backend) => {
  const events = times(35, (n) => [
    { type: "tool_call", tool: "search", toolCallId: `call_${n}`, input: {} },
    { type: "tool_result", toolCallId: `call_${n}`, output: "x".repeat(200_000) },
  ]).flat();
  const reply = [...events, { type: "done" }].map((it) => `data: ${JSON.stringify(it)}\n\n`);
  const sockets: Socket[] = [];
  for (let n = 0; n < 14; n++) {
    const token = await tokenOf(`user-${n}`, ["member"], TENANT);
    const socket = await openSocket(`${url}/chat?threadId=t`, token);
    const done = socket.until(({ type }) => type === "done");
    socket.send({ type: "message", text: "first" });
    (await backend.nextTurn()).end(reply.join(""));
    await done;
    sockets.push(socket);
  }
  return [
    async () => {
      for (const socket of sockets) socket.send({ type: "message", text: "second" });
      const turns = await Promise.all(sockets.map(() => backend.nextTurn()));
      for (const { req } of turns) ok(req.socket.bytesRead > 7e6, "the history was cut");
      for (const socket of sockets) socket.close();
      return "served";
    },
  ];
};

const emptyObjects: Load = async ({ url }) => {
  const token = await tokenOf("user", ["member"], TENANT);
  const body = Buffer.from(`{"threadId":"t","messages":[${"{},".repeat(1_390_000)}{}]}`);
  return times(10, () => async () => {
    const replies = await Promise.all(times(4, () => exchange("POST", `${url}/chat`, token, body)));
    for (const { status } of replies) equal(status, 413);
    return "refused";
  });
};

export const LOADS: Record<string, Load> = {
  "A pattern with nested repetition": patternLoad("nested", ["member"], /does not match/),
  "The same, from a principal with no role": patternLoad("nested", [], /no role/),
  "The same, behind a lookahead": patternLoad("lookahead", ["member"], OVER_LIMIT),
  "Discovery of 100 tools under 100 costly rules": costlyDiscovery,
  "168 users of 24 tenants with 50 KB of rules each": largePolicies,
  "14 threads with 7 MB of history start a slow turn at once": longHistories,
  "Four 4 MB chat bodies of empty objects at once": emptyObjects,
};
