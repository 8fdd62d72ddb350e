import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parseDocument } from "yaml";
import type { ErrorBody } from "../../src/core/protocol/errors.ts";
import { LOOPBACK } from "../lib/loopback.ts";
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

export async function expectOk(action: string, reply: Response): Promise<void> {
  const text = await reply.text();
  if (reply.ok) return;
  const isJson = reply.headers.get("content-type")?.includes("json");
  const error: Partial<ErrorBody> = isJson ? JSON.parse(text).error : {};
  const details = (error.details ?? []).map(({ path, message }) => `\n  ${path}: ${message}`);
  throw new Error(`${action} failed: ${error.message ?? reply.status}${details.join("")}`);
}

/** Publishes the bundle, then gives the demo accounts their roles. */
export async function publish(gatewayUrl: string, adminToken: string, text: string): Promise<void> {
  const put = (path: string, body: string): Promise<Response> =>
    fetch(`${gatewayUrl}/v1/admin${path}`, {
      method: "PUT",
      headers: { authorization: `Bearer ${adminToken}` },
      body,
    });
  await expectOk(`publishing ${FILE}`, await put("/bundle", text));
  for (const { id, roles } of DEMO_ACCOUNTS) {
    const reply = await put(`/tenants/${DEMO_TENANT}/members/${id}`, JSON.stringify({ roles }));
    await expectOk(`setting the roles of ${id}`, reply);
  }
}
