import { existsSync } from "node:fs";
import { copyFile, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { claimPort, openLocalGateway } from "../../src/cli/dev/local-gateway.ts";
import { freePort, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { firstReply, type Service, startService } from "../../src/cli/dev/processes.ts";
import { settingsFile } from "../../src/cli/dev/wrangler.ts";
import { buildConsole } from "../lib/pages.ts";
import { OWN_WRANGLER, ROOT } from "../lib/wrangler.ts";
import { DEMO_SIGN_IN } from "./accounts.ts";
import { addMembers, publish, readBundle } from "./bundle.ts";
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
  backendKey: string;
  auditPublicKey: string;
  /** Holds the generated settings, ADMIN_TOKEN among them. */
  settingsFile: string;
  token(account: string): Promise<string>;
  /** Aborts, with an error that says which, when the gateway or the backend has ended. */
  ended: AbortSignal;
  stop(): Promise<void>;
}

function startBackend(port: number, gatewayUrl: string): Service {
  return startService({
    name: "the example backend",
    args: ["--conditions=countersign-source", "examples/ai-sdk/server.ts"],
    env: { PORT: String(port), COUNTERSIGN_URL: gatewayUrl },
  });
}

/** Starts the demo: a local gateway with the chat page, and a backend. */
export async function startStack(options: StackOptions): Promise<Stack> {
  const signal = options.signal ?? new AbortController().signal;
  const isThrowaway = options.port === 0;
  // First, so that a second start on a busy port leaves the first one's folder alone.
  const port = await claimPort(options.port, "set PORT to another one");

  const undo: (() => Promise<void>)[] = [];
  async function stop(): Promise<void> {
    for (const step of undo.splice(0).reverse()) await step();
  }

  try {
    const bundle = await readBundle();
    const folder = isThrowaway
      ? await mkdtemp(join(tmpdir(), "countersign-demo-"))
      : join(ROOT, ".wrangler", "demo", String(port));
    if (isThrowaway) undo.push(() => rm(folder, { recursive: true, force: true }));

    const assets = join(folder, "assets");
    const gateway = await openLocalGateway({
      folder,
      port,
      wranglerCli: OWN_WRANGLER.cli,
      assets,
      accounts: DEMO_SIGN_IN,
      secretNames: ["BACKEND_KEY"],
      signal,
    });
    undo.push(gateway.stop);
    const { url, issuer, adminToken, auditPublicKey } = gateway;
    await buildPage(assets, issuer.url, signal);
    // After the page, whose build empties the folder.
    await buildConsole(assets, signal);
    await copyFile(join(ROOT, "public/openapi.json"), join(assets, "openapi.json"));
    await gateway.serve({});

    // Chosen once the gateway listens, so that the two never pick the same port.
    const preferredPort = isThrowaway ? 0 : bundle.backendPort;
    const backendPort = await freePort(preferredPort).catch(() => freePort());
    const backendUrl = loopbackUrl(backendPort);
    const backend = startBackend(backendPort, url);
    undo.push(backend.stop);
    await publish(gateway, bundle.textFor(backendUrl));
    // Only once, so that a role that was removed in the console stays removed.
    const marker = join(folder, "members-added");
    if (!existsSync(marker)) await addMembers(gateway).then(() => writeFile(marker, ""));
    await firstReply(backend, `${backendUrl}/orders`, signal);

    return {
      url,
      backendUrl,
      issuerUrl: issuer.url,
      adminToken,
      backendKey: gateway.secret("BACKEND_KEY"),
      auditPublicKey,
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
