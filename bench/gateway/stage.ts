import { randomUUID } from "node:crypto";
import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { SignJWT } from "jose";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import type { WorkerBuild } from "../../scripts/lib/worker-build.ts";
import { createSecret, createSigningKey } from "../../src/cli/dev/keys.ts";
import { LOOPBACK } from "../../src/cli/dev/loopback.ts";
import { openSocket, type Reply, type Socket, send } from "./client.ts";

const ISSUER = {
  issuer: "https://issuer.test",
  audience: "countersign",
  rolesClaim: "roles",
  tenantClaim: "tenant",
};
const key = await createSigningKey();
export const SETTINGS = {
  AUTH_ISSUERS: JSON.stringify([{ ...ISSUER, jwks: { keys: [key.publicJwk] } }]),
  ADMIN_TOKEN: createSecret(),
  RUN_TOKEN_SECRET: createSecret(),
  BACKEND_KEY: createSecret(),
};

export function tokenOf(
  sub: string,
  roles: string[] = [],
  tenant = "default",
  lifetime = "1h",
): Promise<string> {
  return new SignJWT({ iss: ISSUER.issuer, aud: ISSUER.audience, sub, roles, tenant })
    .setProtectedHeader(key.header)
    .setExpirationTime(lifetime)
    .sign(key.privateKey);
}

export function shopBundle(backendUrl = "http://127.0.0.1/", settings: object = {}): object {
  const refund = {
    name: "refund_order",
    effect: "external-write",
    inputSchema: {
      type: "object",
      required: ["amount"],
      properties: { amount: { type: "number" } },
    },
    authorize: "!(input.amount >= 0.0 && input.amount <= 10.0)",
  };
  const backend = { url: backendUrl, protocol: "frames" };
  const permissions = ["conversation", "tool"].map((resourceType) => ({
    action: "*",
    resourceType,
  }));
  return {
    version: 1,
    agents: {
      assistant: { attach: { secret: "BACKEND_KEY" }, backend, tools: [refund], ...settings },
    },
    defaultRoles: ["member"],
    roles: { member: { permissions } },
  };
}

export function refundOf(amount: number, waitSeconds = 0): { attempt: string } & Reply {
  const attempt = randomUUID();
  const input = { orderId: "A-1001", amount };
  return { tool: "refund_order", toolCallId: `call_${attempt}`, input, attempt, waitSeconds };
}

export interface Server extends AsyncDisposable {
  url: string;
  miniflare: Miniflare;
}

async function serve(
  build: WorkerBuild,
  storage: string,
  modules: string[],
  options: object,
): Promise<Server> {
  const miniflare = new Miniflare(
    convertV4MiniflareOptions({
      name: "bench",
      host: LOOPBACK,
      port: 0,
      cf: false,
      compatibilityDate: build.compatibilityDate,
      modulesRoot: build.folder,
      modules: modules.map((name) => ({ type: "ESModule", path: join(build.folder, name) })),
      resourcePersistencePath: storage,
      ...options,
    }),
  );
  const { origin: url } = await miniflare.ready;
  return { url, miniflare, [Symbol.asyncDispose]: () => miniflare.dispose() };
}

export async function startFloor(build: WorkerBuild, backendUrl = ""): Promise<Server> {
  return serve(build, await mkdtemp(join(build.folder, "floor-")), ["floor.js"], {
    durableObjects: { FLOOR: { className: "Floor", useSQLite: true } },
    bindings: { BACKEND_URL: backendUrl },
  });
}

export interface GatewayOptions {
  /** Published to a new database. */
  bundle?: object;
  /** Of an earlier gateway, to start from. */
  storage?: string;
  /** Modules that wrap the Worker, outermost first. */
  wrappers?: string[];
  inspectorPort?: number;
  vars?: Record<string, string>;
}

export async function startGateway(
  build: WorkerBuild,
  { bundle, wrappers = [], inspectorPort, ...options }: GatewayOptions,
): Promise<Server & { storage: string }> {
  const storage = options.storage ?? (await mkdtemp(join(build.folder, "gateway-")));
  const server = await serve(build, storage, [...wrappers, "worker.js"], {
    durableObjects: build.durableObjects,
    d1Databases: ["DB"],
    bindings: { ...SETTINGS, ...options.vars },
    // Each refused request is logged, which would bury the figures.
    handleStructuredLogs({ message }: { message: string }) {
      if (!message.includes('"event":"request"')) console.error(message);
    },
    inspectorPort,
    unsafeInspectorProxy: inspectorPort !== undefined,
  });
  if (bundle) {
    const db = await server.miniflare.getD1Database("DB");
    for (const { queries } of build.migrations) await db.batch(queries.map((it) => db.prepare(it)));
    await send("PUT", `${server.url}/v1/admin/bundle`, SETTINGS.ADMIN_TOKEN, bundle);
  }
  return { ...server, storage };
}

export async function publishTenantPolicy(
  { url }: Server,
  tenant: string,
  restrictions: object[],
): Promise<void> {
  await send("PUT", `${url}/v1/admin/tenants/${tenant}/policy`, SETTINGS.ADMIN_TOKEN, {
    restrictions,
  });
}

export async function createKey({ url }: Server): Promise<string> {
  const request = { principalId: "program", agent: "assistant" };
  return (await send("POST", `${url}/v1/admin/tenants/default/keys`, SETTINGS.ADMIN_TOKEN, request))
    .key;
}

export interface Chat {
  socket: Socket;
  post(route: string, body: object): Promise<Reply>;
}

/** A new user's conversation, with a socket and an attached run. */
export async function openChat(server: Server): Promise<Chat> {
  const token = await tokenOf(randomUUID());
  const socket = await openSocket(`${server.url}/chat?threadId=t`, token);
  return { socket, post: (await attachRun(server, token)).post };
}

export async function attachRun(
  { url }: Server,
  token: string,
): Promise<Pick<Chat, "post"> & { end(): Promise<unknown> }> {
  const headers = { "Countersign-Backend-Key": SETTINGS.BACKEND_KEY };
  const run = await send(
    "POST",
    `${url}/v1/runs`,
    token,
    { agent: "assistant", threadId: "t" },
    headers,
  );
  const post: Chat["post"] = (route, body) =>
    send("POST", `${url}/v1/run/${route}`, run.runToken, body);
  await post("tools", { agent: "assistant" });
  return { post, end: () => send("DELETE", `${url}/v1/run`, run.runToken, {}) };
}
