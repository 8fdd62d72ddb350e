/** A gateway on this machine with an issuer beside it, for `countersign dev` and `npm start`. */
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { CliError } from "../command.ts";
import { remark } from "../output/output.ts";
import { warningLine } from "../output/text.ts";
import type { Accounts } from "./accounts.ts";
import { type DemoIssuer, startDemoIssuer } from "./issuer.ts";
import { freePort, LOOPBACK, loopbackUrl } from "./loopback.ts";
import { firstReply, type Service } from "./processes.ts";
import { readSaved, save } from "./saved.ts";
import {
  bundleWorker,
  migrate,
  settingsFile,
  startWranglerDev,
  writeConfig,
  writeEnvFile,
} from "./wrangler.ts";

export interface LocalGatewayOptions {
  /** Holds its keys, settings and storage. */
  folder: string;
  port: number;
  wranglerCli: string;
  /** The folder of static assets. It need not be filled until `serve`. */
  assets: string;
  accounts: Accounts;
  /** More secrets to generate into its settings file. */
  secretNames?: string[];
  /** Gives up starting. */
  signal: AbortSignal;
}

export interface LocalGateway {
  url: string;
  issuer: DemoIssuer;
  adminToken: string;
  auditPublicKey: string;
  /** The generated value of a secret. It is the same after a restart. */
  secret(name: string): string;
  /** Starts the Worker with these `BACKEND_*` secrets, or starts it again if they have changed. */
  serve(secrets: Record<string, string>): Promise<void>;
  /** Aborts, with an error that says how, if the Worker ends by itself. */
  ended: AbortSignal;
  stop(): Promise<void>;
}

const SEAL_EVERY_MS = 20_000;

/** The port, or a free one for 0. `advice` says how to choose another. */
export function claimPort(port: number, advice: string): Promise<number> {
  return freePort(port).catch(({ code }: NodeJS.ErrnoException) => {
    const cause = code === "EADDRINUSE" ? "is already in use" : `cannot be used (${code})`;
    throw new CliError("port", `port ${port} ${cause} on ${LOOPBACK}; ${advice}`);
  });
}

export async function openLocalGateway(options: LocalGatewayOptions): Promise<LocalGateway> {
  const { folder, port, assets, accounts, signal } = options;
  const url = loopbackUrl(port);
  const wrangler = { cli: options.wranglerCli, folder, config: join(folder, "wrangler.toml") };
  await mkdir(folder, { recursive: true });
  const saved = await readSaved(folder);
  const secret = (name: string): string =>
    createHmac("sha256", saved.seed).update(name).digest("hex");
  const adminToken = secret("ADMIN_TOKEN");

  const issuerPort = await freePort(saved.issuerPort).catch(() => {
    const effect = "so it takes another, and earlier tokens no longer work; sign in again";
    remark(warningLine(`the issuer's port ${saved.issuerPort} is in use, ${effect}`));
    return 0;
  });
  const issuer = await startDemoIssuer({
    accounts,
    pageOrigins: [url, `http://localhost:${port}`],
    key: saved.issuerKey,
    port: issuerPort,
  });

  async function prepare(): Promise<string> {
    await save(folder, { ...saved, issuerPort: Number(new URL(issuer.url).port) });
    const names = ["ADMIN_TOKEN", "RUN_TOKEN_SECRET", ...(options.secretNames ?? [])];
    await writeEnvFile(settingsFile(folder), {
      AUTH_ISSUERS: JSON.stringify([issuer.settings]),
      ...Object.fromEntries(names.map((name) => [name, secret(name)])),
      AUDIT_SIGNING_KEY: saved.auditKeys.privateKey,
    });
    // Built beforehand: when its own build fails, `wrangler dev` waits for an edit and never exits.
    const built = await bundleWorker(wrangler, join(folder, "worker"), signal);
    await migrate(wrangler, signal);
    return built;
  }

  const ended = new AbortController();
  let script: string | undefined;
  let running: { service: Service; secrets: string } | undefined;

  async function stopWorker(): Promise<void> {
    const service = running?.service;
    running = undefined;
    await service?.stop();
  }

  async function serve(secrets: Record<string, string>): Promise<void> {
    if (running?.secrets === JSON.stringify(secrets)) return;
    await stopWorker();
    await writeConfig(wrangler, assets, secrets);
    script ??= await prepare();
    // Without the last flag, wrangler prints a curl command for the cron trigger.
    const service = startWranglerDev(wrangler, port, [script, "--no-bundle", "--test-scheduled"]);
    running = { service, secrets: JSON.stringify(secrets) };
    service.ended.addEventListener("abort", () => {
      if (running?.service === service) ended.abort(service.ended.reason);
    });
    const health = await firstReply(service, `${url}/health`, signal);
    const text = await health.text();
    if (!health.ok) throw new CliError("unavailable", `the gateway is not healthy: ${text}`);
  }

  // `wrangler dev` runs no cron trigger.
  const seal = { method: "POST", headers: { Authorization: `Bearer ${adminToken}` } };
  const sealing = setInterval(async () => {
    if (!running) return;
    await fetch(`${url}/v1/admin/audit/seal`, seal)
      .then((reply) => reply.text())
      .catch(() => {});
  }, SEAL_EVERY_MS);

  return {
    url,
    issuer,
    adminToken,
    auditPublicKey: saved.auditKeys.publicKey,
    secret,
    serve,
    ended: ended.signal,
    async stop(): Promise<void> {
      clearInterval(sealing);
      await Promise.all([stopWorker(), issuer.stop()]);
    },
  };
}

/** Aborts on Ctrl-C, which arrives several times: from the terminal, and from each parent that forwards it. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => controller.abort());
  return controller.signal;
}

/** Resolves on the interruption, and rejects if something ends before it. */
export async function untilInterrupted(
  interrupted: AbortSignal,
  ended: AbortSignal,
): Promise<void> {
  const over = AbortSignal.any([interrupted, ended]);
  if (!over.aborted) await once(over, "abort");
  if (!interrupted.aborted) throw ended.reason;
}
