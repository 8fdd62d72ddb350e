import type { Notice } from "../../core/protocol/approvals.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { currentBundle } from "../db/policy-cache.ts";
import { logFailure } from "../log.ts";
import { sendRequest } from "../outbound.ts";
import { type Env, rotatingSecrets } from "../settings/settings.ts";

export interface PendingNotice {
  notice: Notice;
  /** Where the gateway was reached, unless the bundle says where its console is. */
  origin: string;
}

const TIMEOUT_MS = 15_000;
const GIVE_UP_AFTER_MS = 86_400_000;

/** Posts one notice in the Standard Webhooks format. It throws if it should be tried again. */
export async function deliverNotice(env: Env, { notice, origin }: PendingNotice): Promise<void> {
  const { webhook } = await currentBundle(env);
  if (!webhook) return;
  if (Date.now() - Date.parse(notice.timestamp) > GIVE_UP_AFTER_MS) {
    logFailure("webhook_given_up", failure("failed for a day"));
    return;
  }

  const { authorizationId } = notice.data;
  const link = new URL(webhook.consoleUrl ?? `${origin}/console/`);
  link.hash = `/inbox/${authorizationId}`;
  const body = JSON.stringify({ ...notice, data: { ...notice.data, url: link.href } });
  // The same on every try, so that the receiver can tell a repeat.
  const id = `msg_${authorizationId}_${notice.type.replace(".", "_")}`;
  const sentAt = Math.floor(Date.now() / 1000);
  const keys = signingKeysOf(env, webhook.secret.secret);
  const signatures = await Promise.all(keys.map((key) => sign(key, `${id}.${sentAt}.${body}`)));
  const headers = {
    "Content-Type": "application/json",
    "webhook-id": id,
    "webhook-timestamp": String(sentAt),
    "webhook-signature": signatures.join(" "),
  };
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const request = { method: "POST", headers, body, signal };
  const response = await sendRequest(webhook.url, request).catch(() => {
    throw failure("did not answer");
  });
  await response.body?.cancel();
  if (!response.ok) throw failure(`answered ${response.status}`);
}

async function sign(secret: Uint8Array, content: string): Promise<string> {
  const hmac = { name: "HMAC", hash: "SHA-256" };
  const key = await crypto.subtle.importKey("raw", secret, hmac, false, ["sign"]);
  const signature = await crypto.subtle.sign(hmac, key, new TextEncoder().encode(content));
  return `v1,${new Uint8Array(signature).toBase64()}`;
}

export function signingKeysOf(env: Env, name: string): Uint8Array[] {
  const secrets = rotatingSecrets(env, name);
  try {
    return secrets.map((secret) => Uint8Array.fromBase64(secret.replace(/^whsec_(?=.)/, "")));
  } catch {
    const message = `the secret ${name} must be "whsec_" followed by base64`;
    throw new CountersignError("capability_unavailable", message);
  }
}

function failure(cause: string): CountersignError {
  return new CountersignError("backend_unavailable", `the address in webhook.url ${cause}`);
}
