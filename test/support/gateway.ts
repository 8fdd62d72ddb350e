import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { convertV4MiniflareOptions, type Json, Miniflare, type Request, Response } from "miniflare";
import { inject } from "vitest";
import type { WorkerBuild } from "../../scripts/lib/worker-build.ts";
import { createSecret } from "../../src/cli/dev/keys.ts";
import { LOOPBACK, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import type { AuditEvent } from "../../src/core/audit/event.ts";
import { type Issuer, startIssuer } from "./issuer.ts";
import { type Reply, type RequestOptions, readReply, send } from "./request.ts";

export interface GatewayOptions {
  /** Published before the gateway is handed over. */
  bundle?: object | string;
  /** Laid over working settings. `undefined` removes a setting. */
  vars?: Record<string, Json | undefined>;
  /** `false` leaves the database empty. */
  migrate?: boolean;
  /** An issuer that the test starts and stops. By default the gateway has its own. */
  issuer?: Issuer;
  /** A folder of static assets, to bind as ASSETS. By default there is no such binding. */
  assets?: string;
  /** Bind AUDIT_ARCHIVE and AUDIT_QUEUE. */
  archive?: boolean;
  queue?: boolean;
  /** Service bindings, each answered by a function. */
  services?: Record<string, (request: Request) => Response | Promise<Response>>;
  /** Attaches a Tail Worker, which hands over each batch of events as JSON text. */
  onTail?(events: string): void;
}

const TAIL_WORKER = `export default {
  tail: (events, env) => env.TEST.fetch("http://test/", { method: "POST", body: JSON.stringify(events) }),
}`;

export type Gateway = Awaited<ReturnType<typeof startGateway>>;

function tailWorker({ compatibilityDate }: WorkerBuild, onTail: (events: string) => void) {
  async function TEST(request: { text(): Promise<string> }) {
    onTail(await request.text());
    return new Response();
  }
  return {
    name: "tail",
    compatibilityDate,
    modules: true,
    script: TAIL_WORKER,
    serviceBindings: { TEST },
  };
}

async function startWorkerd(
  build: WorkerBuild,
  vars: object,
  storage: string,
  port: number,
  { assets, onTail, archive, queue, services }: GatewayOptions,
) {
  const logs: string[] = [];
  const worker = {
    name: "countersign",
    modulesRoot: build.folder,
    modules: ["entry.js", "production-limits.js", "worker.js"].map((name) => ({
      type: "ESModule" as const,
      path: join(build.folder, name),
    })),
    compatibilityDate: build.compatibilityDate,
    compatibilityFlags: build.compatibilityFlags,
    durableObjects: build.durableObjects,
    d1Databases: ["DB"],
    serviceBindings: services,
    ...(archive && { r2Buckets: ["AUDIT_ARCHIVE"] }),
    ...(queue && {
      queueProducers: { AUDIT_QUEUE: "audit" },
      queueConsumers: { audit: { maxBatchSize: 100, maxBatchTimeout: 1, maxRetries: 100 } },
    }),
    bindings: Object.fromEntries(Object.entries(vars).filter(([, value]) => value !== undefined)),
    ...(assets && {
      assets: {
        directory: assets,
        binding: "ASSETS",
        routerConfig: { has_user_worker: true, invoke_user_worker_ahead_of_assets: true },
      },
    }),
  };
  const miniflare = new Miniflare(
    convertV4MiniflareOptions({
      host: LOOPBACK,
      port,
      cf: false,
      workers: onTail ? [{ ...worker, tails: ["tail"] }, tailWorker(build, onTail)] : [worker],
      resourcePersistencePath: storage,
      handleStructuredLogs({ level, message }: { level: string; message: string }) {
        logs.push(message);
        console.log(`[gateway ${level}] ${message}`);
      },
    }),
  );
  const address = await miniflare.ready;
  return { miniflare, logs, port: Number(address.port), db: await miniflare.getD1Database("DB") };
}

/** Runs the minified bundle that `wrangler deploy` would upload, in a workerd of its own. */
export async function startGateway(options: GatewayOptions = {}) {
  const build = inject("worker");
  if ("failure" in build) throw new Error(`the Worker does not build: ${build.failure}`);

  const issuer = options.issuer ?? (await startIssuer());
  const vars = {
    AUTH_ISSUERS: JSON.stringify([issuer.settings]),
    ADMIN_TOKEN: createSecret(),
    RUN_TOKEN_SECRET: createSecret(),
    BACKEND_KEY: createSecret(),
    ...options.vars,
  };
  const storage = await mkdtemp(join(tmpdir(), "countersign-storage-"));
  let workerd = await startWorkerd(build, vars, storage, 0, options);
  const url = loopbackUrl(workerd.port);

  async function request(method: string, path: string, init?: RequestOptions): Promise<Reply> {
    return readReply(await send(method, url + path, init));
  }

  /** The helpers below set a test up, so they throw when refused. Test a refusal with `request`. */
  async function administer(method: string, path: string, body?: unknown) {
    const reply = await request(method, `/v1/admin${path}`, { token: vars.ADMIN_TOKEN, body });
    if (reply.status === 200) return reply.body;
    throw new Error(`${method} ${path} answered ${reply.status}: ${JSON.stringify(reply.body)}`);
  }

  const tenantPath = (tenant: string): string => `/tenants/${encodeURIComponent(tenant)}`;

  const gateway = {
    url,
    issuer,
    adminToken: vars.ADMIN_TOKEN,
    backendKey: vars.BACKEND_KEY,
    token: issuer.token,
    request,

    /** A restart replaces it, so read it afresh after one. */
    get db() {
      return workerd.db;
    },

    /** What the Worker has logged since it last started. */
    get logs(): string[] {
      return workerd.logs;
    },

    publish(bundle: object | string): Promise<{ policyVersion: number }> {
      return administer("PUT", "/bundle", bundle);
    },

    setMember(tenant: string, id: string, roles: string[]): Promise<{ policyVersion: number }> {
      const path = `${tenantPath(tenant)}/members/${encodeURIComponent(id)}`;
      return administer("PUT", path, { roles });
    },

    /** One page of events. They arrive through an outbox, so use it with `expect.poll`. */
    async audit(tenant: string, query: Record<string, string | number> = {}) {
      const search = new URLSearchParams(query as Record<string, string>);
      const page = await administer("GET", `${tenantPath(tenant)}/audit?${search}`);
      return page.events as AuditEvent[];
    },

    seal: () => administer("POST", "/audit/seal"),
    bucket: () => workerd.miniflare.getR2Bucket("AUDIT_ARCHIVE"),

    /** A crash: Miniflare ends its workerd with SIGKILL. The port and the storage stay. */
    async restart(changedVars: GatewayOptions["vars"] = {}): Promise<void> {
      Object.assign(vars, changedVars);
      await workerd.miniflare.dispose();
      workerd = await startWorkerd(build, vars, storage, workerd.port, options);
    },

    async stop(): Promise<void> {
      await workerd.miniflare.dispose();
      if (!options.issuer) await issuer.stop();
      await rm(storage, { recursive: true, force: true });
    },
  };

  try {
    for (const { queries } of options.migrate === false ? [] : build.migrations) {
      await gateway.db.batch(queries.map((query) => gateway.db.prepare(query)));
    }
    if (options.bundle !== undefined) await gateway.publish(options.bundle);
  } catch (error) {
    await gateway.stop();
    throw error;
  }
  return gateway;
}
