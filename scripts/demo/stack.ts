import { existsSync } from "node:fs";
import { copyFile, mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { generateKeys } from "../../src/cli/audit/keys.ts";
import {
  bundleWorker,
  migrate,
  settingsFile,
  startWranglerDev,
  writeSettings,
} from "../lib/dev-gateway.ts";
import { createSecret } from "../lib/keys.ts";
import { freePort, LOOPBACK, loopbackUrl } from "../lib/loopback.ts";
import { buildConsole } from "../lib/pages.ts";
import { firstReply, type Service, startService } from "../lib/processes.ts";
import { ROOT } from "../lib/wrangler.ts";
import { expectOk, publish, readBundle } from "./bundle.ts";
import { startDemoIssuer } from "./issuer.ts";
import { buildPage } from "./page.ts";

export interface StackOptions {
  /** The gateway's. With 0, every port is a free one and the state is thrown away afterwards. */
  port: number;
  /** Gives up starting. */
  signal?: AbortSignal;
}

export interface Stack {
  /** The gateway, with the chat page at `/` and the console at `/console/`. */
  url: string;
  backendUrl: string;
  issuerUrl: string;
  adminToken: string;
  auditPublicKey: string;
  /** Holds the generated settings, ADMIN_TOKEN among them. */
  settingsFile: string;
  token(account: string): Promise<string>;
  /** Aborts, with an error that says which, when the gateway or the backend has ended. */
  ended: AbortSignal;
  stop(): Promise<void>;
}

const SEAL_EVERY_MS = 20_000;

/** The log outlasts a restart, so its keys must too. */
async function auditKeysIn(folder: string): Promise<ReturnType<typeof generateKeys>> {
  const path = join(folder, "audit-keys.json");
  if (!existsSync(path)) await writeFile(path, JSON.stringify(generateKeys()), { mode: 0o600 });
  return JSON.parse(await readFile(path, "utf8"));
}

async function claimPort(port: number): Promise<number> {
  return freePort(port).catch(({ code }: NodeJS.ErrnoException) => {
    const cause = code === "EADDRINUSE" ? "is already in use" : `cannot be used (${code})`;
    throw new Error(`port ${port} ${cause} on ${LOOPBACK}; set PORT to another one`);
  });
}

function startBackend(port: number, gatewayUrl: string): Service {
  return startService({
    name: "the example backend",
    args: ["--conditions=countersign-source", "examples/ai-sdk/server.ts"],
    env: { PORT: String(port), COUNTERSIGN_URL: gatewayUrl },
  });
}

/** Starts the demo: an issuer, the gateway under wrangler with the chat page, and a backend. */
export async function startStack(options: StackOptions): Promise<Stack> {
  const signal = options.signal ?? new AbortController().signal;
  const isThrowaway = options.port === 0;
  // First, so that a second start on a busy port leaves the first one's folder alone.
  const port = await claimPort(options.port);
  const url = loopbackUrl(port);

  const undo: (() => Promise<void>)[] = [];
  async function stop(): Promise<void> {
    for (const step of undo.splice(0).reverse()) await step();
  }

  try {
    const bundle = await readBundle();
    const folder = isThrowaway
      ? await mkdtemp(join(tmpdir(), "countersign-demo-"))
      : join(ROOT, ".wrangler", "demo", String(port));
    await mkdir(folder, { recursive: true });
    if (isThrowaway) undo.push(() => rm(folder, { recursive: true, force: true }));

    const issuer = await startDemoIssuer([url, `http://localhost:${port}`]);
    undo.push(issuer.stop);
    const adminToken = createSecret();
    const { privateKey, publicKey } = await auditKeysIn(folder);
    await writeSettings(folder, {
      AUDIT_SIGNING_KEY: privateKey,
      AUTH_ISSUERS: JSON.stringify([issuer.settings]),
      ADMIN_TOKEN: adminToken,
      RUN_TOKEN_SECRET: createSecret(),
      BACKEND_KEY: createSecret(),
    });

    const assets = join(folder, "assets");
    await buildPage(assets, issuer.url, signal);
    // After the page, whose build empties the folder.
    await buildConsole(assets, signal);
    await copyFile(join(ROOT, "public/openapi.json"), join(assets, "openapi.json"));
    // Built beforehand: when its own build fails, `wrangler dev` waits for an edit and never exits.
    const worker = await bundleWorker(join(folder, "worker"), signal);
    await migrate(folder, signal);

    const gateway = startWranglerDev(folder, port, [
      worker,
      "--no-bundle",
      // Or wrangler prints a curl command for the cron trigger, above the two that the demo prints.
      "--test-scheduled",
      "--config",
      "wrangler.toml",
      "--assets",
      assets,
    ]);
    undo.push(gateway.stop);
    await expectOk("the health check", await firstReply(gateway, `${url}/health`, signal));

    // `wrangler dev` runs no cron trigger.
    const seal = { method: "POST", headers: { Authorization: `Bearer ${adminToken}` } };
    const sealing = setInterval(
      () =>
        fetch(`${url}/v1/admin/audit/seal`, seal).then(
          (it) => it.text(),
          () => {},
        ),
      SEAL_EVERY_MS,
    );
    undo.push(async () => clearInterval(sealing));

    // Chosen once the gateway listens, so that the two never pick the same port.
    const preferredPort = isThrowaway ? 0 : bundle.backendPort;
    const backendPort = await freePort(preferredPort).catch(() => freePort());
    const backendUrl = loopbackUrl(backendPort);
    const backend = startBackend(backendPort, url);
    undo.push(backend.stop);
    await publish(url, adminToken, bundle.textFor(backendUrl));
    await firstReply(backend, `${backendUrl}/orders`, signal);

    return {
      url,
      backendUrl,
      issuerUrl: issuer.url,
      adminToken,
      auditPublicKey: publicKey,
      settingsFile: settingsFile(folder),
      token: issuer.token,
      ended: AbortSignal.any([gateway.ended, backend.ended]),
      stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
