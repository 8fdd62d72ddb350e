import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parseDocument } from "yaml";
import * as z from "zod";
import { sendBundle } from "../../src/cli/commands/publish.ts";
import type { LocalGateway } from "../../src/cli/dev/local-gateway.ts";
import { LOOPBACK } from "../../src/cli/dev/loopback.ts";
import { callGateway, GatewayError, tenantPath } from "../../src/cli/gateway.ts";
import { ROOT } from "../lib/wrangler.ts";
import { DEMO_ACCOUNTS, DEMO_AGENT, DEMO_TENANT } from "./accounts.ts";

const FILE = "countersign.yaml";

export interface DemoBundle {
  /** The port at which the file expects the example backend, unless it names one elsewhere. */
  backendPort: number | undefined;
  /** The file's text, with that address changed. Comments and line numbers stay. */
  textFor(backendUrl: string): string;
}

/** Finds the backend's address and checks nothing else: the gateway says what is wrong. */
export async function readBundle(): Promise<DemoBundle> {
  const text = await readFile(join(ROOT, FILE), "utf8");
  const url = URL.parse(
    String(parseDocument(text).getIn(["agents", DEMO_AGENT, "backend", "url"])),
  );
  if (url?.hostname !== LOOPBACK || !url.port) {
    return { backendPort: undefined, textFor: () => text };
  }
  return {
    backendPort: Number(url.port),
    textFor: (backendUrl) => text.replaceAll(`${url.origin}/`, `${backendUrl}/`),
  };
}

export async function publish({ url, adminToken }: LocalGateway, text: string): Promise<void> {
  await sendBundle({ path: FILE, text }, { url, token: adminToken }).catch((error: unknown) => {
    if (!(error instanceof GatewayError)) throw error;
    const details = error.details.map(({ path, message }) => `\n  ${path}: ${message}`);
    throw new Error(`publishing ${FILE} failed: ${error.message}${details.join("")}`);
  });
}

export async function addMembers({ url, adminToken }: LocalGateway): Promise<void> {
  for (const { id, roles } of DEMO_ACCOUNTS) {
    const path = `${tenantPath(DEMO_TENANT)}/members/${id}`;
    const request = { method: "PUT", path, body: JSON.stringify({ roles }) };
    await callGateway({ ...request, to: { url, token: adminToken } }, z.unknown());
  }
}
