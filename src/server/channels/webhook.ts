import type { Notice, NoticeContext } from "../../core/protocol/approvals.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { currentBundle } from "../db/policy-cache.ts";
import { logFailure } from "../log.ts";
import { retryAfterOf, sendRequest } from "../outbound.ts";
import { type Env, rotatingSecrets } from "../settings/settings.ts";
import { hmacSha256 } from "./hmac.ts";
import { consoleLink, findRecipients } from "./recipients.ts";

export interface PendingNotice extends NoticeContext {
  notice: Notice;
  /** Where the gateway was reached, unless the bundle says where its console is. */
  origin: string;
}

export type Delivery =
  /** It was accepted, or must not be sent again. */
  | { is: "done" }
  /** The receiver answered, and did not take this notice. It takes none until `busyUntil`. */
  | { is: "refused"; busyUntil: number | undefined };

const TIMEOUT_MS = 15_000;
const GONE = 410;
const GIVE_UP_AFTER_MS = 86_400_000;

/** Posts one notice in the Standard Webhooks format. It throws if nobody answers. */
export async function deliverNotice(env: Env, pending: PendingNotice): Promise<Delivery> {
  const { notice, origin, sequence } = pending;
  const { webhook } = await currentBundle(env);
  if (!webhook) return { is: "done" };
  if (Date.now() - Date.parse(notice.timestamp) > GIVE_UP_AFTER_MS) {
    logFailure("webhook_given_up", failure("failed for a day"));
    return { is: "done" };
  }

  const { authorizationId } = notice.data;
  const url = consoleLink(webhook.consoleUrl, origin, `/inbox/${authorizationId}`);
  const details = webhook.details && (await detailsOf(env, pending));
  const body = JSON.stringify({ ...notice, data: { ...notice.data, url, ...details } });
  // The same on every try, so that the receiver can tell a repeat.
  const id = `msg_${authorizationId}_${notice.type.replace(".", "_")}${sequence ? `_${sequence}` : ""}`;
  const sentAt = Math.floor(Date.now() / 1000);
  const keys = signingKeysOf(env, webhook.secret.secret);
  const signatures = await Promise.all(
    keys.map((key) => hmacSha256(key, `${id}.${sentAt}.${body}`)),
  );
  const headers = {
    "Content-Type": "application/json",
    "webhook-id": id,
    "webhook-timestamp": String(sentAt),
    "webhook-signature": signatures.map((mac) => `v1,${mac.toBase64()}`).join(" "),
  };
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const request = { method: "POST", headers, body, signal };
  const response = await sendRequest(webhook.url, request).catch(() => {
    throw failure("did not answer");
  });
  await response.body?.cancel();
  if (response.ok) return { is: "done" };
  logFailure("delivery_failed", failure(`answered ${response.status}`), { from: "to_webhook" });
  if (response.status === GONE) return { is: "done" };
  return { is: "refused", busyUntil: retryAfterOf(response, Date.now()) };
}

async function detailsOf(env: Env, { notice, summary, awaited }: PendingNotice): Promise<object> {
  if (!awaited) return { summary };
  const found = await findRecipients(env, notice.data.tenantId, awaited);
  return {
    summary,
    recipients: found.map(({ principalId }) => principalId),
    identities: Object.fromEntries(found.map((it) => [it.principalId, it.identities ?? {}])),
  };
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
